"""Time and memory of the default learner as a team grows.

python -m benchmarks.crowds [growth]
"""

import tempfile
import time
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import bmarl_tf
from benchmarks import machine

SIZES = (10, 100, 300, 1000)
_CHOICES, _LENGTH, _ROUNDS = 8, 20, 5


class Crowd(ParallelEnv[str, np.ndarray, int]):
    """Each agent is paid the number that it picks among those it sees. A step costs little."""

    _sees, _does = Box(0, 1, (_CHOICES,)), Discrete(_CHOICES)

    def __init__(self, agents: int) -> None:
        self.metadata = {"name": "crowd"}
        self.possible_agents = [f"walker_{i}" for i in range(agents)]
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> Box:
        return self._sees

    def action_space(self, agent: str) -> Discrete:
        return self._does

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self.agents, self._steps = list(self.possible_agents), 0
        return self._draw(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> Any:
        rewards = {agent: float(self._seen[agent][actions[agent]]) for agent in self.agents}
        self._steps += 1
        ends = (dict.fromkeys(rewards, over) for over in (False, self._steps == _LENGTH))
        self.agents = [] if self._steps == _LENGTH else self.agents
        return self._draw(), rewards, *ends, {agent: {} for agent in rewards}

    def _draw(self) -> dict[str, np.ndarray]:
        numbers = self._rng.random((len(self.possible_agents), _CHOICES), np.float32)
        self._seen = dict(zip(self.possible_agents, numbers, strict=True))
        return self._seen


def measure(agents: int) -> tuple[float, float]:
    """The processor's seconds per step, after the round that compiles, and the peak GiB."""
    times: list[float] = []

    def watch(_: bmarl_tf.Status) -> bool:
        times.append(time.process_time())
        return len(times) == _ROUNDS

    config = bmarl_tf.Config(
        env="benchmarks.crowds:Crowd", env_kwargs={"agents": agents}, threads=1
    )
    with tempfile.TemporaryDirectory() as folder:
        config = bmarl_tf.train(config, folder, [watch], progress=False).config
    return np.median(np.diff(times)) / config.num_envs / config.rollout_length, machine.peak_gib()


def growth(targets: machine.Targets) -> None:
    found = {size: machine.isolated("benchmarks.crowds:measure", size) for size in SIZES}
    machine.table(
        ["agents", "ms per step", "µs per agent and step", "GiB"],
        (
            [size, f"{1e3 * seconds:.2f}", f"{1e6 * seconds / size:.1f}", f"{gib:.2f}"]
            for size, (seconds, gib) in found.items()
        ),
    )
    for what, ratio in zip(("time", "memory"), np.divide(found[1000], found[100]), strict=True):
        targets.under(f"{what} of 1,000 agents over that of 100", ratio, 15)


if __name__ == "__main__":
    machine.main(__doc__, growth)
