"""The baselines beside the paper's last figure: Table 3's kept runs, and Rover Tower on seeds 0-2.

python -m benchmarks.baselines [communication] [rover]
"""

from collections.abc import Iterator

from benchmarks import machine, records
from benchmarks.scores import table_3
from bmarl_tf.report import paper

SEEDS = range(3)
# In the paper only MAAC learns here, and a fifth of its episodes shows that the others do.
EPISODES = {"maac": 25_000} | dict.fromkeys(
    ("maddpg", "mad3pg", "iql", "vdn", "qmix", "mmd_mix"), 5000
)


def _reported(env: str, algorithm: str) -> float:
    _, (score, _) = max(paper.figures(env)[algorithm].items())
    return score


def communication(targets: machine.Targets) -> None:
    env, scores = "cooperative_communication", table_3()
    for algorithm in EPISODES:
        targets.at_least(f"{algorithm} on {env}", scores[algorithm], _reported(env, algorithm))


def rover(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for algorithm, episodes in EPISODES.items():
            flags = f"--flagfile=rover.flags --algorithm={algorithm} --episodes={episodes}"
            scores = records.scores(flags, SEEDS)
            theirs = _reported("rover_tower", algorithm)
            targets.at_least(f"{algorithm} on rover_tower", scores.mean(), theirs)
            yield [*records.row(f"`{algorithm}`, {episodes:,} episodes", scores), f"{theirs:.2f}"]

    machine.table(["`rover.flags`", *(f"seed {seed}" for seed in SEEDS), "mean", "paper"], rows())


if __name__ == "__main__":
    machine.main(__doc__, communication, rover)
