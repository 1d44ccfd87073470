"""The baselines' scores in docs/results.md: seeds 0 to 2, beside the paper's last figure.

python -m benchmarks.baselines [communication] [rover]
"""

from collections.abc import Iterator

from benchmarks import machine, records
from bmarl_tf.report import paper

SEEDS = range(3)
BASELINES = ("maac", "maddpg", "mad3pg", "iql", "vdn", "qmix", "mmd_mix")


def _compare(targets: machine.Targets, preset: str, env: str, episodes: dict[str, int]) -> None:
    def rows() -> Iterator[list[str]]:
        for algorithm in BASELINES:
            flags = f"--flagfile={preset} --algorithm={algorithm} --episodes={episodes[algorithm]}"
            scores = records.scores(flags, SEEDS)
            _, (theirs, _) = max(paper.figures(env)[algorithm].items())
            targets.at_least(f"{algorithm} on {env}", scores.mean(), theirs)
            yield [
                *records.row(f"`{algorithm}`, {episodes[algorithm]:,} episodes", scores),
                f"{theirs:.2f}",
            ]

    machine.table([f"`{preset}`", *(f"seed {seed}" for seed in SEEDS), "mean", "paper"], rows())


def communication(targets: machine.Targets) -> None:
    _compare(
        targets,
        "communication.flags",
        "cooperative_communication",
        dict.fromkeys(BASELINES, 15_000),
    )


def rover(targets: machine.Targets) -> None:
    # In the paper only MAAC learns here, and a fifth of its episodes shows that the others do.
    episodes = dict.fromkeys(BASELINES, 5000) | {"maac": 25_000}
    _compare(targets, "rover.flags", "rover_tower", episodes)


if __name__ == "__main__":
    machine.main(__doc__, communication, rover)
