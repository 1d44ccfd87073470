"""How honest the posterior is, on the clean runs of the fast presets: seeds 0 to 4.

python -m benchmarks.uncertainty [honesty]
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

import bmarl_tf
from benchmarks import machine, records
from benchmarks.scores import HEADER, SEEDS
from bmarl_tf import runtime

PRESETS = ("rover_fast.flags", "communication_fast.flags")
STARTS = 1000
FAR = 3, 5  # distances from the centre; training starts are within ±1 on each axis


def separation(run: Any) -> float:
    """The AUROC with which the team's mean deviation tells far starts from ordinary ones."""
    import tensorflow as tf

    import mpe_envs

    env, rng, team = mpe_envs.make(run.config.env, STARTS), np.random.default_rng(0), run.team
    legal, everyone = np.tile(team.real_actions, (STARTS, 1, 1)), np.ones((STARTS, team.size), bool)

    def deviations(state: Any) -> np.ndarray:
        observation, memory = env.observe(state), tf.zeros([STARTS, team.size, 0])
        action = run.team_policy.act(observation, legal, everyone, memory, [0, 0]).action
        return (
            run.critic.values(
                {"observation": observation, "legal": legal, "action": action, "present": everyone}
            )
            .std.numpy()[:, team.real_actions]
            .mean(1)
        )

    angle, distance = rng.uniform([0, FAR[0]], [2 * np.pi, FAR[1]], (STARTS, team.size, 2)).T
    position = np.float32(distance[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1))
    far, ordinary = env.reset(1)[0]._replace(position=tf.constant(position)), env.reset(2)[0]
    return stats.mannwhitneyu(deviations(far), deviations(ordinary)).statistic / STARTS**2


def measure(folder: str) -> list[float]:
    runtime.silence()
    run = bmarl_tf.load(folder)
    calibration = bmarl_tf.calibrate(run)
    coverage = dict(zip(calibration["levels"], calibration["coverage"], strict=True))
    return [coverage[0.9], coverage[0.5], separation(run)]


def honesty(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for preset in PRESETS:
            records.records(flags := f"--flagfile={preset}", SEEDS)
            folders = (str(records.folder_of(records.seeded(flags, seed))) for seed in SEEDS)
            wide, narrow, auroc = np.transpose(list(map(measure, folders)))
            targets.at_least(f"{preset}: least coverage", wide.min(), 0.85)
            targets.under(f"{preset}: most coverage", wide.max(), 0.95)
            targets.at_least(f"{preset}: least AUROC", auroc.min(), 0.9)
            yield records.row(f"`{preset}`, within the 90% interval", wide)
            yield records.row("within the 50% interval", narrow)
            yield records.row("AUROC, far against ordinary starts", auroc)

    machine.table(["", *HEADER], rows())


if __name__ == "__main__":
    machine.main(__doc__, honesty)
