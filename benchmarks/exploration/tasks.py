"""Two hard tasks that are not rooms. Each pays 1 when it is solved, and nothing before."""

import abc
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space
from pettingzoo import ParallelEnv


class Quest(ParallelEnv[str, np.ndarray, Any], abc.ABC):
    """Two agents who see the same, for up to `limit` steps."""

    limit: int
    sees: Space[Any]
    does: Space[Any]

    def __init__(self) -> None:
        self.metadata = {"name": type(self).__name__}
        self.possible_agents = ["agent_0", "agent_1"]

    @abc.abstractmethod
    def start(self) -> np.ndarray:
        """Returns the first observation."""

    @abc.abstractmethod
    def move(self, actions: list[Any]) -> tuple[np.ndarray, bool]:
        """Returns the observation, and whether the task is solved."""

    def observation_space(self, agent: str) -> Space[Any]:
        return self.sees

    def action_space(self, agent: str) -> Space[Any]:
        return self.does

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.agents, self._steps = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, self.start()), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> Any:
        agents, self._steps = self.agents, self._steps + 1
        seen, solved = self.move([actions[agent] for agent in agents])
        late = self._steps == self.limit and not solved
        self.agents = [] if solved or late else agents
        shared = (dict.fromkeys(agents, value) for value in (seen, float(solved), solved, late))
        return *shared, {agent: {} for agent in agents}


class Lock(Quest):
    """At each of ten stages both must press the right one of three keys, or the lock starts over.

    Random play gets through once in 9¹⁰ tries.
    """

    limit, sees, does = 50, Box(0, 1, (11,)), Discrete(3)
    _KEYS = np.random.default_rng(0).integers(3, size=(10, 2)).tolist()

    def start(self) -> np.ndarray:
        self._stage = 0
        return np.eye(11, dtype="f")[0]

    def move(self, actions: list[Any]) -> tuple[np.ndarray, bool]:
        self._stage = self._stage + 1 if actions == self._KEYS[self._stage] else 0
        return np.eye(11, dtype="f")[self._stage], self._stage == len(self._KEYS)


class Barge(Quest):
    """Two tugs pull a heavy barge along a canal of three straights, joined at opposite ends.

    Each action is a pull in the plane. They see the barge's place and speed, and a bank stops it.
    """

    limit, sees, does = 300, Box(-10, 10, (4,)), Box(-1, 1, (2,))
    _LENGTH, _STRAIGHTS = 6.0, 3  # Each straight is 1 wide.

    def start(self) -> np.ndarray:
        self._place, self._speed = np.array([0.5, 0.5]), np.zeros(2)
        return np.concatenate([self._place, self._speed], dtype="f")

    def move(self, actions: list[Any]) -> tuple[np.ndarray, bool]:
        self._speed = 0.7 * self._speed + 0.03 * (actions[0] + actions[1])
        for axis in range(2):
            moved = self._place + self._speed * np.eye(2)[axis]
            if self._is_open(self._place[1], *moved):
                self._place = moved
            else:
                self._speed[axis] = 0
        x, y = self._place
        solved = bool(x > self._LENGTH - 0.5 and y > self._STRAIGHTS - 1)
        return np.concatenate([self._place, self._speed], dtype="f"), solved

    def _is_open(self, before: float, x: float, y: float) -> bool:
        if not (0 < x < self._LENGTH and 0 < y < self._STRAIGHTS):
            return False
        at_bend = x < 1 if int(min(before, y)) % 2 else x > self._LENGTH - 1
        return int(before) == int(y) or at_bend
