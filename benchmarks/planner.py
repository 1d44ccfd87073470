"""Estimates the best possible score of the two scenarios in which one agent guides another.

python -m benchmarks.planner

The moving agent is told its goal after the first step, which is as soon as a message can reach
it. From there a beam search over the scenario's own steps picks its moves.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from scipy import stats

import mpe_envs
from benchmarks import machine
from mpe_envs.scenario import MOVES
from mpe_envs.world import World

BATCHES, EPISODES, WIDTH = 40, 500, 100
# Pairs do not meet, so one stands for all four.
SCENARIOS: dict[str, dict[str, Any]] = {
    "cooperative_communication": {},
    "rover_tower": {"pairs": 1},
}
_DIRECTIONS = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])


def _worlds(state: World, index: np.ndarray) -> World:
    return tf.nest.map_structure(lambda x: tf.gather(x, index.ravel(), axis=-1), state)


def best_return(env: Any, state: World, mover: int, first: np.ndarray) -> np.ndarray:
    """The best return found in each of `state`'s worlds, after its `first` move: [episodes].

    `env` has `MOVES` worlds for each plan that is kept of each episode.
    """
    episodes = len(first)
    width, rows = env.batch_size // (episodes * MOVES), np.arange(episodes)[:, None]
    state = _worlds(state, rows.repeat(width * MOVES, 1))
    actions = np.zeros((episodes, width * MOVES, len(env.agents)), np.int32)
    actions[..., mover] = first[:, None]
    earned = np.full((episodes, width * MOVES), -np.inf)
    earned[:, 0] = 0  # The rest are copies, which would fill the beam.
    for _ in range(env.episode_length):
        state, timestep = env.step(state, actions.reshape(env.batch_size, -1))
        earned += timestep.reward.numpy()[:, mover].reshape(earned.shape)
        kept = np.argpartition(-earned, width)[:, :width].repeat(MOVES, 1)
        state, earned = _worlds(state, rows * width * MOVES + kept), earned[rows, kept]
        actions[..., mover] = np.arange(width * MOVES) % MOVES
    return earned.max(1)


def scores(name: str) -> np.ndarray:
    """Each episode's reward per step."""
    starts, env = (
        mpe_envs.make(name, EPISODES * plans, **SCENARIOS[name]) for plans in (1, WIDTH * MOVES)
    )
    blind = name == "rover_tower"
    mover, returns = env.roles.index("rover" if blind else "listener"), []
    for seed in range(BATCHES):
        state, _ = starts.reset(seed)
        likely = 0 if blind else np.mean(state.landmarks, 0)  # where the goal is on average
        first = np.argmax(_DIRECTIONS @ (likely - state.position[mover].numpy()), 0)
        returns.append(best_return(env, state, mover, first))
    return np.concatenate(returns) / env.episode_length


if __name__ == "__main__":
    found = {name: scores(name) for name in SCENARIOS}
    rows = [(name, f"{x.mean():.3f}", f"{stats.sem(x):.3f}") for name, x in found.items()]
    machine.table(["scenario", "reward per step", "standard error"], rows)
