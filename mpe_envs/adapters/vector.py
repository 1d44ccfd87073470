"""Gymnasium's vector API: one compiled call steps every copy."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mpe_envs.adapters.team import team_spaces
from mpe_envs.adapters.worlds import METADATA, Worlds
from mpe_envs.catalog import build
from mpe_envs.task import Task


class TeamVectorEnv(VectorEnv):
    """`num_envs` copies of `TeamEnv`, under any of Gymnasium's three autoreset modes."""

    metadata = METADATA | {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        scenario: str | Task,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        **parameters: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"a vector's render_mode must be 'rgb_array', not {render_mode!r}")
        self._worlds = Worlds(build(scenario, **parameters), num_envs, render_mode)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.agents = list(self._worlds.agents)
        self.single_observation_space, self.single_action_space = team_spaces(self._worlds)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict]:
        """One `seed` serves all copies. `options` may hold `reset_mask` and `start`."""
        mask = (options or {}).get("reset_mask")
        if mask is not None:
            mask = np.asarray(mask)
            if mask.dtype != bool or mask.shape != (self.num_envs,):
                raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        super().reset(seed=seed)
        return self._worlds.reset(self.np_random, options, mask), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        worlds = self._worlds
        if self.autoreset_mode is AutoresetMode.DISABLED:
            worlds.require_running()
        # Only in next-step mode can a world be over here. This step is then its reset.
        over = worlds.terminated | worlds.truncated
        observation, rewards = worlds.step(
            worlds.checked(actions, (self.num_envs, len(self.agents)))
        )
        if over.any():
            observation = worlds.reset(self.np_random, mask=over)
            rewards = np.where(over[:, None], 0, rewards)
        terminated, truncated = worlds.terminated.copy(), worlds.truncated.copy()
        ended = terminated | truncated
        info: dict[str, Any] = {"rewards": rewards, "_rewards": ~over}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            final = np.full(self.num_envs, None)
            for index in np.flatnonzero(ended):
                final[index] = observation[index]
            info = {
                "final_obs": final,
                "_final_obs": ended.copy(),
                "final_info": {"rewards": rewards, "_rewards": ended.copy()},
                "_final_info": ended.copy(),
                "rewards": np.where(ended[:, None], 0, rewards),
                "_rewards": ~ended,
            }
            observation = worlds.reset(self.np_random, mask=ended)
        return observation, rewards.mean(1), terminated, truncated, info

    def render(self) -> Any:
        return tuple(self._worlds.frames()) if self.render_mode else None
