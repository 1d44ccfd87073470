"""PettingZoo's parallel API."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces
from gymnasium.utils import seeding

from mpe_envs.adapters.worlds import METADATA, Worlds, checked_action, checked_weights
from mpe_envs.checks import unknown
from mpe_envs.task import Task


class ParallelEnv(pettingzoo.ParallelEnv):
    """One world. Each agent has spaces of its own true sizes."""

    def __init__(self, scenario: Task, render_mode: str | None = None) -> None:
        self._worlds = worlds = Worlds(scenario, 1, render_mode)
        self.metadata = METADATA | {"name": type(scenario).__name__, "is_parallelizable": True}
        self.render_mode = render_mode
        self.possible_agents = list(worlds.agents)
        self.agents: list[str] = []
        self._obs_dims = dict(zip(worlds.agents, worlds.obs_dims, strict=True))
        self._n_actions = dict(zip(worlds.agents, worlds.n_actions, strict=True))
        self.observation_spaces = {
            a: worlds.observation_space(n) for a, n in self._obs_dims.items()
        }
        self.action_spaces = {
            a: spaces.Box(0, 1, (n,)) if worlds.continuous else spaces.Discrete(n)
            for a, n in self._n_actions.items()
        }
        self.state_space = worlds.observation_space(sum(worlds.obs_dims))
        self.np_random, _ = seeding.np_random()

    def observation_space(self, agent: str) -> spaces.Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, dict]]:
        """`options={"start": ...}` begins from that state instead of a random one."""
        if seed is not None:
            self.np_random, _ = seeding.np_random(operator.index(seed))
        observation = self._worlds.reset(self.np_random, options)
        self.agents = list(self.possible_agents)
        if self.render_mode == "human":
            self.render()
        return self._by_agent(observation), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        worlds, agents = self._worlds, self.possible_agents
        worlds.require_running()
        if not isinstance(actions, Mapping) or actions.keys() != self._n_actions.keys():
            raise ValueError(self._mismatch(actions))
        observation, reward = worlds.step(self._checked(actions))
        terminated, truncated = worlds.terminated.item(), worlds.truncated.item()
        if terminated or truncated:
            self.agents = []
        if self.render_mode == "human":
            self.render()
        return (
            self._by_agent(observation),
            dict(zip(agents, reward[0].tolist(), strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            {agent: {} for agent in agents},
        )

    def state(self) -> np.ndarray:
        """Every agent's observation, end to end."""
        return np.concatenate(list(self._by_agent(self._worlds.observe()).values()))

    def render(self) -> np.ndarray | None:
        return self._worlds.render()

    def close(self) -> None:
        self._worlds.close()

    def _checked(self, actions: Mapping[str, Any]) -> np.ndarray:
        sizes = self._n_actions.items()
        if not self._worlds.continuous:
            return np.array([[checked_action(a, actions[a], n) for a, n in sizes]], np.int32)
        weights = np.zeros((1, len(sizes), max(self._worlds.n_actions)), np.float32)
        for row, (agent, size) in zip(weights[0], sizes, strict=True):
            row[:size] = checked_weights(f"{agent}'s action", actions[agent], (size,))
        return weights

    def _by_agent(self, observation: np.ndarray) -> dict[str, np.ndarray]:
        return {a: observation[0, i, :n] for i, (a, n) in enumerate(self._obs_dims.items())}

    def _mismatch(self, actions: Any) -> str:
        if not isinstance(actions, Mapping):
            return f"actions must be a dictionary by agent, not {type(actions).__name__}"
        for agent in actions:
            if agent not in self._n_actions:
                return unknown("agent", str(agent), self.possible_agents)
        return f"no action for {', '.join(a for a in self.possible_agents if a not in actions)}"
