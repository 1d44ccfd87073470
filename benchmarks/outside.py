"""BMARL+ with its defaults, on other people's environments and on the example: seeds 0 to 2.

python -m benchmarks.outside [libraries] [traffic]
"""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks import machine, records

SEEDS = range(3)
EPISODES = {
    "mpe2.simple_spread_v4:parallel_env": 3000,
    "mpe2.simple_speaker_listener_v4:parallel_env": 3000,
    "pettingzoo.sisl.pursuit_v6:parallel_env": 100,
}
TRAFFIC = "--algorithm=bmarl_plus --env=examples.traffic:Traffic --episodes=1000"


def libraries(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for env, episodes in EPISODES.items():
            runs = records.records(
                f"--algorithm=bmarl_plus --env={env} --episodes={episodes}", SEEDS
            )
            means, errors = (
                np.array([[run["random"][role][key] for run in runs] for role in ("", "all")])
                for key in ("reward_per_episode", "episode_standard_error")
            )
            name = env.split(":")[0].split(".")[-1]
            lead = (means[0] - means[1]) / np.hypot(*errors)
            targets.at_least(f"{name}: least lead over random, in standard errors", lead.min(), 3)
            _, *trained = records.row("", means[0], 1)
            yield [
                f"`{name}`",
                f"{episodes:,}",
                f"{means[1].mean():.1f}",
                *trained,
            ]

    seeds = (f"seed {seed}" for seed in SEEDS)
    machine.table(["environment", "episodes", "random", *seeds, "mean"], rows())


def traffic(_: machine.Targets) -> None:
    records.records(TRAFFIC, SEEDS)
    folders = (records.folder_of(records.seeded(TRAFFIC, seed)) for seed in SEEDS)
    subprocess.run(
        [sys.executable, "-m", "examples.traffic_rules", *folders], cwd=machine.ROOT, check=True
    )


if __name__ == "__main__":
    machine.main(__doc__, libraries, traffic)
