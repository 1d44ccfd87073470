"""An environment of `mpe_envs`: a bundled task, or the user's own scenario."""

from typing import Any

import numpy as np
import tensorflow as tf

import mpe_envs
from bmarl_tf.envs.env import CompiledEnv, TimeStep
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError


class ScenarioEnv(CompiledEnv):
    batch_axis = -1

    def __init__(
        self, scenario: Any, parameters: dict[str, Any], copies: int, max_episode_steps: int | None
    ) -> None:
        try:
            self._env = env = mpe_envs.make(scenario, copies, **parameters)
        except (TypeError, ValueError) as error:
            raise UserError(f"env_kwargs: {error}") from None
        team = Team.plain(env.agents, env.roles, env.obs_dims, env.n_actions, env.episode_length)
        super().__init__(team, copies, max_episode_steps)

    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, first = self._env.reset(seed)
        return state, self.timestep(first.observation)

    def advance(self, state: Any, action: tf.Tensor, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, after = self._env.step(state, action)
        return state, self.timestep(
            after.observation,
            reward=after.reward,
            terminated=tf.broadcast_to(after.terminated[:, None], action.shape),
            final=after.terminated | after.truncated,
        )

    def frame(self, state: Any) -> np.ndarray:
        return self._env.frame(state)
