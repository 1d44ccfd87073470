"""The baselines on Rover Tower in docs/results.md: seeds 0 to 2, beside the paper's last figure.

python -m benchmarks.baselines
"""

from collections.abc import Iterator

from benchmarks import machine, records
from bmarl_tf.report import paper

SEEDS = range(3)
# In the paper only MAAC learns here, and a fifth of its episodes shows that the others do.
EPISODES = {"maac": 25_000} | dict.fromkeys(
    ("maddpg", "mad3pg", "iql", "vdn", "qmix", "mmd_mix"), 5000
)


def rover(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for algorithm, episodes in EPISODES.items():
            flags = f"--flagfile=rover.flags --algorithm={algorithm} --episodes={episodes}"
            scores = records.scores(flags, SEEDS)
            _, (theirs, _) = max(paper.figures("rover_tower")[algorithm].items())
            targets.at_least(algorithm, scores.mean(), theirs)
            yield [*records.row(f"`{algorithm}`, {episodes:,} episodes", scores), f"{theirs:.2f}"]

    machine.table(["`rover.flags`", *(f"seed {seed}" for seed in SEEDS), "mean", "paper"], rows())


if __name__ == "__main__":
    machine.main(__doc__, rover)
