"""The baselines' scores in docs/results.md: seeds 0 to 2, at the paper's lengths.

python -m benchmarks.baselines [communication] [rover]
"""

from collections.abc import Iterator

from benchmarks import machine, records
from bmarl_tf.report import paper

SEEDS = range(3)
BASELINES = ("maac", "maddpg", "mad3pg", "iql", "vdn", "qmix", "mmd_mix")


def _compare(targets: machine.Targets, preset: str, env: str) -> None:
    def rows() -> Iterator[list[str]]:
        for algorithm in BASELINES:
            scores = records.scores(f"--flagfile={preset} --algorithm={algorithm}", SEEDS)
            _, (theirs, _) = max(paper.figures(env)[algorithm].items())
            targets.at_least(f"{algorithm} on {env}", scores.mean(), theirs)
            yield [*records.row(f"`{algorithm}`", scores), f"{theirs:.2f}"]

    machine.table([f"`{preset}`", *(f"seed {seed}" for seed in SEEDS), "mean", "paper"], rows())


def communication(targets: machine.Targets) -> None:
    _compare(targets, "communication.flags", "cooperative_communication")


def rover(targets: machine.Targets) -> None:
    _compare(targets, "rover.flags", "rover_tower")


if __name__ == "__main__":
    machine.main(__doc__, communication, rover)
