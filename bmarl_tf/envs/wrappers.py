"""Wrappers that change what an environment gives or gets. None touches `raw_reward`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.env import Env, TimeStep
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.team import Team

SPIKE = 100.0


class Wrapper(Env):
    """Passes everything through, but for `shown` and `executed`."""

    def __init__(self, env: Env) -> None:
        self._env, self.team, self.copies, self.compiled = env, env.team, env.copies, env.compiled
        self.info_names = env.info_names

    def shown(self, timestep: TimeStep, acted: tf.Tensor, seed: tf.Tensor) -> TimeStep:
        """What the agents get of `timestep`, which came after those in `acted` [C, N] acted."""
        return timestep

    def executed(self, action: tf.Tensor, legal: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """What the environment gets of `action` [C, N]."""
        return action

    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, first = self._env.reset(seed)
        return state, self.shown(first, tf.zeros_like(first.present), seed)

    def step(
        self, state: Any, timestep: TimeStep, action: tf.Tensor, seed: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        executed = self.executed(action, timestep.legal, seed)
        state, after = self._env.step(state, timestep, executed, seed)
        return state, self.shown(after, action >= 0, seed)

    def frame(self, state: Any) -> np.ndarray:
        return self._env.frame(state)

    def run(self, graph: Callable[..., Any], *arguments: Any) -> Any:
        return self._env.run(graph, *arguments)

    def save(self) -> dict[str, np.ndarray]:
        return self._env.save()

    def restore(self, saved: dict[str, np.ndarray]) -> np.ndarray:
        return self._env.restore(saved)

    def repeatable(self) -> bool:
        return self._env.repeatable()

    def close(self) -> None:
        self._env.close()


class Reordered(Wrapper):
    """Puts the agents in the order of a run's `team`, matching them by name."""

    def __init__(self, env: Env, team: Team) -> None:
        super().__init__(env)
        self.team, self._order = team, [env.team.index[agent] for agent in team.agents]

    def shown(self, timestep: TimeStep, acted: tf.Tensor, seed: tf.Tensor) -> TimeStep:
        by_agent = ("observation", "legal", "present", "reward", "raw_reward", "terminated")
        return timestep._replace(
            **{name: tf.gather(getattr(timestep, name), self._order, axis=1) for name in by_agent}
        )

    def executed(self, action: tf.Tensor, legal: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return tf.gather(action, np.argsort(self._order), axis=1)


class CommonReward(Wrapper):
    """Gives every agent the sum of the rewards."""

    def shown(self, timestep: TimeStep, acted: tf.Tensor, seed: tf.Tensor) -> TimeStep:
        total = tf.reduce_sum(timestep.reward, 1, keepdims=True)
        return timestep._replace(reward=tf.broadcast_to(total, timestep.reward.shape))


class Faults(Wrapper):
    """Noisy observations, noisy and spiky rewards, and dropped actions, for each agent apart.

    A fault that is off draws nothing.
    """

    def __init__(self, env: Env, settings: EnvSettings) -> None:
        super().__init__(env)
        self._settings = settings

    def shown(self, timestep: TimeStep, acted: tf.Tensor, seed: tf.Tensor) -> TimeStep:
        observation, reward, team = timestep.observation, timestep.reward, self.team
        if deviation := self._settings.observation_noise:
            real = np.arange(team.obs_dim) < np.array(team.obs_dims)[:, None]
            noise = tf.random.stateless_normal(observation.shape, tf.random.fold_in(seed, 1))
            observation += noise * np.float32(deviation * real)
        if deviation := self._settings.reward_noise:
            noise = tf.random.stateless_normal(reward.shape, tf.random.fold_in(seed, 2))
            reward += tf.where(acted, deviation * noise, 0.0)
        if share := self._settings.reward_spikes:
            draw = tf.random.stateless_uniform(reward.shape, tf.random.fold_in(seed, 3))
            spike = tf.where(draw < share / 2, SPIKE, -SPIKE)
            reward = tf.where(acted & (draw < share), spike, reward)
        return timestep._replace(observation=observation, reward=reward)

    def executed(self, action: tf.Tensor, legal: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        if not (share := self._settings.action_drop):
            return action
        dropped = tf.random.stateless_uniform(action.shape, tf.random.fold_in(seed, 4)) < share
        first_legal = tf.argmax(legal, axis=-1, output_type=tf.int32)
        return tf.where(dropped & (action >= 0), first_legal, action)
