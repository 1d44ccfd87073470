"""The table of other spaces in docs/benchmarks.md. A stopped command goes on where it was.

pip install -r benchmarks/spaces/requirements.txt && make peers
python -m benchmarks.spaces --records=NEW_FOLDER
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import app, flags

from benchmarks import machine
from benchmarks.spaces import race
from benchmarks.spaces.runs import TASKS, train
from benchmarks.standard.runs import remembered

SEEDS = range(3)
_RACE = "simple_spread"
_TASKS = flags.DEFINE_list(
    "tasks", [*TASKS, _RACE], "Train only these; 'none' just prints the table."
)
_SEEDS = flags.DEFINE_list("seeds", list(map(str, SEEDS)), "Train only these.")
_RECORDS = flags.DEFINE_string("records", "results/spaces", "Runs in it are not trained again.")
_RUNS = flags.DEFINE_string("runs", "build/spaces", "Where the runs are kept, to be filmed.")


def _wanted(name: str, seed: int) -> bool:
    return name in _TASKS.value and str(seed) in _SEEDS.value


def _record(name: str, seed: int) -> Path:
    return Path(_RECORDS.value, f"{name}-seed{seed}.json").resolve()


def rows(targets: machine.Targets) -> Iterator[list[str]]:
    for name, task in TASKS.items():
        for seed in SEEDS:
            wanted, record = _wanted(name, seed), _record(name, seed)
            folder = str(Path(_RUNS.value, record.stem).resolve())
            function = f"{train.__module__}:{train.__name__}"
            if not (run := remembered(record, wanted, function, name, seed, folder)):
                continue
            (score, error), (chance, chance_error) = run["score"], run["random"]
            gain, what = (score - chance) / (error**2 + chance_error**2) ** 0.5, f"{name}, {seed}"
            if task.target:
                targets.at_least(what, score, task.target)
            for seat, share in run["loss_rates"].items():
                targets.under(f"{what}: {seat}", share, 0.01)
            targets.at_least(f"{what}: standard errors above random", gain, 10)
            targets.under(f"{what}: GiB", run["gib"], 3)
            figures = f"{run['steps']:,}", f"{run['seconds']:.0f}", f"{run['gib']:.1f}"
            losses = ", ".join(
                f"{seat} loses {share:.1%}" for seat, share in run["loss_rates"].items()
            )
            if left := run.get("survivors"):
                losses = ", ".join(f"{side} has {count:.0f} left" for side, count in left.items())
                targets.under(f"{what}: rivals left", left[task.rivals], left[task.side])
            scores = (
                f"{mean:.4g} ± {spread:.3g}" for mean, spread in (run["score"], run["random"])
            )
            yield [f"`{name}`", str(seed), *figures, *scores, losses]


def race_rows(targets: machine.Targets) -> Iterator[list[str]]:
    for seed in SEEDS:
        wanted, rival = _wanted(_RACE, seed), "benchmarks.rivals.spread:curve"
        ours = remembered(_record(_RACE, seed), wanted, f"{race.__name__}:ours", seed)
        record = _record(f"{_RACE}-benchmarl", seed)
        curve = remembered(record, wanted, rival, race.THEIR_SECONDS, seed, peer=True)
        if ours and curve:
            steps, _, score = curve[-1]
            targets.at_least(f"{_RACE}, {seed}", ours[1], score)
            yield [str(seed), f"{ours[0]:,}", f"{ours[1]:.1f}", f"{steps:,}", f"{score:.1f}"]


def main(_: Sequence[str]) -> None:
    print(machine.describe())
    header = ["environment", "seed", "steps", "seconds", "GiB", "return", "at random", "outcome"]
    machine.table(header, rows(targets := machine.Targets()))
    header = ["seed", "our steps in 2 minutes", "return", "BenchMARL's steps in 10", "return"]
    machine.table(header, race_rows(targets))
    targets.finish()


if __name__ == "__main__":
    app.run(main)
