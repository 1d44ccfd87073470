"""Gymnasium's API, with the whole team as one agent."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from mpe_envs.adapters.worlds import METADATA, Worlds
from mpe_envs.catalog import build
from mpe_envs.task import Task


def team_spaces(worlds: Worlds) -> tuple[spaces.Box, spaces.Space]:
    """A zero-padded row of observation for each agent, and an action for each."""
    shape = (len(worlds.agents), max(worlds.obs_dims))
    weights = spaces.Box(0, 1, (len(worlds.agents), max(worlds.n_actions)))
    actions = weights if worlds.continuous else spaces.MultiDiscrete(worlds.n_actions)
    return worlds.observation_space(*shape), actions


class TeamEnv(gymnasium.Env):
    """The reward is the agents' mean; `info["rewards"]` has each one's own."""

    metadata = METADATA

    def __init__(
        self, scenario: str | Task, render_mode: str | None = None, **parameters: Any
    ) -> None:
        self._worlds = Worlds(build(scenario, **parameters), 1, render_mode)
        self.render_mode = render_mode
        self.agents = list(self._worlds.agents)
        self.observation_space, self.action_space = team_spaces(self._worlds)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        observation = self._worlds.reset(self.np_random, options)
        if self.render_mode == "human":
            self.render()
        return observation[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        worlds = self._worlds
        worlds.require_running()
        (observation,), (rewards,) = worlds.step(worlds.checked(action, (len(self.agents),)))
        if self.render_mode == "human":
            self.render()
        return (
            observation,
            float(rewards.mean()),
            worlds.terminated.item(),
            worlds.truncated.item(),
            {"rewards": rewards},
        )

    def render(self) -> Any:
        return self._worlds.render()

    def close(self) -> None:
        self._worlds.close()
