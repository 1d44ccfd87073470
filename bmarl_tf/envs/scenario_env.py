"""An environment of `mpe_envs`: a bundled task, or the user's own scenario."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from keras import ops

import mpe_envs
from bmarl_tf.envs.actions import Actions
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
        if env.continuous:
            boxes = (Actions.of(gymnasium.spaces.Box(0, 1, (size,))) for size in env.n_actions)
            pairs = zip(team.spaces, boxes, strict=True)
            spaces = tuple(dataclasses.replace(own, actions=box) for own, box in pairs)
            team = dataclasses.replace(team, spaces=spaces)
        super().__init__(team, copies, max_episode_steps)

    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, first = self._env.reset(seed)
        return state, self.timestep(first.observation)

    def advance(self, state: Any, action: tf.Tensor, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        if self._env.continuous:  # Every entry has the same bounds, so the widest serves for all.
            [part] = self.team.spaces[np.argmax(self.team.n_actions)].actions.parts
            action = tf.reshape(part.values(action, ops), action.shape)
        state, after = self._env.step(state, action)
        return state, self.timestep(
            after.observation,
            reward=after.reward,
            terminated=tf.broadcast_to(after.terminated[:, None], after.reward.shape),
            final=after.terminated | after.truncated,
        )

    def frame(self, state: Any) -> np.ndarray:
        return self._env.frame(state)
