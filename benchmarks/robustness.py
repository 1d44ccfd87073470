"""BMARL+ under bad rewards and after a change of physics, beside its rivals: seeds 0 to 4.

python -m benchmarks.robustness [faults] [prior] [transfer] [cost]
"""

from collections.abc import Iterator

import numpy as np

from benchmarks import machine, records
from benchmarks.scores import COMMUNICATION, HEADER, ROVER, SEEDS, UNGUARDED
from benchmarks.train import measured
from bmarl_tf.report.statistics import across_seeds

TASKS = {"Rover Tower": ROVER, "Communication": COMMUNICATION}
# The deviation of a clean run's rewards, rounded up.
SPREAD = {ROVER: 5.5, COMMUNICATION: 0.75}
SPIKES = "--reward_spikes=0.01 --reward_outliers=two_sided"
# The heads keep our reward scaling. MAAC did better on the tuning seed with its own.
RIVALS = {
    "squared-error point head": "--head=point",
    "MAAC": "--algorithm=maac --reward_outliers=none",
    "Huber point head": "--head=point --huber_delta=2",
    "ensemble": "--head=ensemble",
}
TURNED = '--env_kwargs={"turn":60}'
WINDOW = 200  # episodes whose mean must reach the score


def _random_score(preset: str) -> float:
    name = {ROVER: "rover_tower", COMMUNICATION: "cooperative_communication"}[preset]
    return np.mean(list(machine.isolated("benchmarks.scores:random_scores", name).values()))


def faults(targets: machine.Targets) -> None:
    def rows(task: str, preset: str) -> Iterator[list[str]]:
        conditions = {"clean": "", "noise": f"--reward_noise={SPREAD[preset]}", "spikes": SPIKES}
        conditions |= {f"spikes, {name}": f"{SPIKES} {flags}" for name, flags in RIVALS.items()}
        scores = {name: records.scores(f"{preset} {x}", SEEDS) for name, x in conditions.items()}
        random, ends = _random_score(preset), {}
        for name, own in scores.items():
            _, mean, _, reach = across_seeds(own)
            kept = (mean - random) / (scores["clean"].mean() - random)
            ends[name] = mean - reach, mean + reach
            if name in ("noise", "spikes"):
                targets.at_least(f"{task}: gain kept under {name}", kept, 0.9)
            yield [*records.row(name, own), f"{reach:.3f}", f"{kept:.0%}"]
        for name in RIVALS:
            gap = ends["spikes"][0] - ends[f"spikes, {name}"][1]
            targets.at_least(f"{task}: gap between intervals, over {name}", gap, 0)

    for task, preset in TASKS.items():
        machine.table([task, *HEADER, "±", "gain kept"], rows(task, preset))


def prior(_: machine.Targets) -> None:
    narrow = f"{COMMUNICATION} --episodes=2500 --prior_variance=0.0001"
    rows = {"learned from there": narrow, "fixed": f"{narrow} --tune_prior=false"}
    machine.table(
        ["σ² = 0.0001", *HEADER],
        (records.row(name, records.scores(flags, SEEDS)) for name, flags in rows.items()),
    )


def transfer(targets: machine.Targets) -> None:
    def rows(task: str, preset: str) -> Iterator[list[str]]:
        random = _random_score(preset)
        score = random + 0.9 * (records.scores(preset, SEEDS).mean() - random)
        earlier = records.folder_of(records.seeded(preset, 0)).relative_to(machine.ROOT)
        source = str(earlier).removesuffix("0") + "SEED"
        means = {}
        for name, flags in {
            "from scratch": f"--episodes={2500 if preset == ROVER else 2000}",
            "`--weights_from`": f"--episodes=1000 --weights_from={source}",
            "`--prior_from`": f"--episodes=1000 --prior_from={source}",
        }.items():
            flags = f"{preset} {TURNED} {flags}"
            episodes = records.episodes_to(score, flags, SEEDS, WINDOW)
            means[name] = episodes.mean()
            yield [f"{task}, to {score:.2f}", *records.row(name, episodes, 0)]
        ratio = means["from scratch"] / means["`--prior_from`"]
        targets.at_least(f"{task}: episodes from scratch over with a prior", ratio, 2)

    machine.table(["episodes", "", *HEADER], (row for t in TASKS.items() for row in rows(*t)))


def cost(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for task, preset in TASKS.items():
            short = f"{preset} --episodes={800 if preset == ROVER else 2200}"
            plain, guarded = (
                measured(flags)["episodes_per_second"]
                for flags in (f"{short} {UNGUARDED}", f"{short} {SPIKES}")
            )
            targets.under(f"{task}: time with the guards over without", plain / guarded, 1.15)
            yield [task, f"{plain:.1f}", f"{guarded:.1f}"]

    machine.table(["episodes/s", "unguarded", "guarded, under spikes"], rows())


if __name__ == "__main__":
    machine.main(__doc__, faults, prior, transfer, cost)
