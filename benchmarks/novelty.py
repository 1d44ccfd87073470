"""How well `novelty` tells a shifted task from the trained one, beside two cheaper signals.

python -m benchmarks.novelty [shifts]
"""

import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import bmarl_tf
from benchmarks import machine

SEEDS, EPISODES = range(3), 200
SIGNALS = ("`novelty`", "Mahalanobis distance", "entropy")
_RIDGE = 1e-3  # on the correlations, as some readings never vary


class Shift(NamedTuple):
    env: str
    stuck: int | None = None  # a reading that keeps its first value
    pegged: bool = False  # whether that is instead the highest of training
    gain: float = 1.0  # of every reading


# For each training task, its budget and its shifts.
TASKS = {
    "rware-tiny-2ag-v2": (
        1e6,
        {
            "more players": Shift("rware-tiny-6ag-v2"),
            "a larger arena": Shift("rware-small-2ag-v2"),
            "x is stuck at its first value": Shift("rware-tiny-2ag-v2", stuck=0),
            "x is stuck at its highest": Shift("rware-tiny-2ag-v2", stuck=0, pegged=True),
        },
    ),
    "cooperative_navigation": (
        3e5,
        {
            "a reading is stuck at its first value": Shift("cooperative_navigation", stuck=4),
            "it is stuck at its highest": Shift("cooperative_navigation", stuck=4, pegged=True),
            "readings 1.5 times too large": Shift("cooperative_navigation", gain=1.5),
        },
    ),
}


def _signals(run: Any, shift: Shift, seed: int) -> np.ndarray:
    """The first agent's `SIGNALS` while everyone plays its policy, [signals, steps, episodes]."""
    import tensorflow as tf

    import mpe_envs
    from bmarl_tf.strangeness import sighted

    agents, env = run.team.agents, mpe_envs.make(shift.env, EPISODES)
    policies = [tf.function(run.policy(agent, novelty=True)) for agent in agents]
    usual, _ = sighted(run.state, run.team, np.arange(len(agents)))
    covariance = np.cov(usual.T)
    precision = np.linalg.inv(covariance + np.diag(_RIDGE * np.diag(covariance) + 1e-6))
    (state, now), rng, rows = env.reset(seed), np.random.default_rng(seed), []
    frozen = usual.max(0) if shift.pegged else now.observation.numpy()
    for _ in range(env.scenario.episode_length):
        seen = now.observation.numpy() * np.float32(shift.gain)
        if shift.stuck is not None:
            seen[..., shift.stuck] = frozen[..., shift.stuck]
        outputs = [
            policies[i % len(agents)]({"observation": seen[:, i]}) for i in range(seen.shape[1])
        ]
        chances = np.stack([own["probabilities"] for own in outputs], 1)
        gap = seen[:, 0] - usual.mean(0)
        distance = np.sqrt((gap @ precision * gap).sum(1))
        rows.append([outputs[0]["novelty"], distance, stats.entropy(chances[:, 0], axis=1)])
        actions = np.argmax(chances / rng.exponential(size=chances.shape), -1)
        state, now = env.step(state, actions.astype(np.int32))
    return np.swapaxes(rows, 0, 1)


def aurocs(run: Any) -> list[list[float]]:
    """For each shift, each signal's AUROC by an episode's mean, and then by a single step."""

    def auroc(shifted: np.ndarray, usual: np.ndarray) -> float:
        wins = stats.mannwhitneyu(shifted, usual, axis=None).statistic
        return wins / shifted.size / usual.size

    usual, found = _signals(run, Shift(run.config.env), 1), []
    for shift in TASKS[run.config.env][1].values():
        shifted = _signals(run, shift, 2)
        found.append([*map(auroc, shifted.mean(1), usual.mean(1)), *map(auroc, shifted, usual)])
    return found


def measure(env: str, seed: int) -> list[list[float]]:
    config = bmarl_tf.Config(env=env, steps=TASKS[env][0], seed=seed, threads=1)
    with tempfile.TemporaryDirectory() as folder:
        return aurocs(bmarl_tf.train(config, folder, progress=False))


def shifts(targets: machine.Targets) -> None:
    def rows() -> Iterator[list[str]]:
        for env, (_, named) in TASKS.items():
            found = [machine.isolated("benchmarks.novelty:measure", env, seed) for seed in SEEDS]
            for name, own in zip(named, np.mean(found, 0), strict=True):
                targets.at_least(f"{env}: {name}", own[0], 0.9)
                pairs = zip(*own.reshape(2, -1), strict=True)
                yield [f"`{env}`", name, *(f"{mean:.2f} ({step:.2f})" for mean, step in pairs)]

    machine.table(["trained on", "shift", *SIGNALS], rows())


if __name__ == "__main__":
    machine.main(__doc__, shifts)
