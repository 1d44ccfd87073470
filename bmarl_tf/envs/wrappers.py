"""Wrappers that change what an environment gives or gets. None touches `raw_reward`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.env import Action, Env, TimeStep
from bmarl_tf.envs.packing import packed, unpacked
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

    def executed(self, action: Action, legal: tf.Tensor, seed: tf.Tensor) -> Action:
        """What the environment gets of `action`."""
        return action

    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        state, first = self._env.reset(seed)
        return state, self.shown(first, tf.zeros_like(first.present), seed)

    def step(
        self, state: Any, timestep: TimeStep, action: Action, seed: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        executed = self.executed(action, timestep.legal, seed)
        state, after = self._env.step(state, timestep, executed, seed)
        return state, self.shown(after, action.number >= 0, seed)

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

    def has_still_pictures(self) -> bool:
        return self._env.has_still_pictures()

    def close(self) -> None:
        self._env.close()


class AsInRun(Wrapper):
    """Puts the agents in the order of a run's `team`, and stores observations as that run does."""

    def __init__(self, env: Env, team: Team) -> None:
        super().__init__(env)
        self.team, self._order = team, [env.team.index[agent] for agent in team.agents]

    def shown(self, timestep: TimeStep, acted: tf.Tensor, seed: tf.Tensor) -> TimeStep:
        timestep = timestep._replace(observation=unpacked(timestep.observation, self._env.team))
        by_agent = ("observation", "legal", "present", "reward", "raw_reward", "terminated")
        fields = {k: tf.gather(getattr(timestep, k), self._order, axis=1) for k in by_agent}
        fields["observation"] = packed(fields["observation"], self.team)
        return timestep._replace(**fields)

    def executed(self, action: Action, legal: tf.Tensor, seed: tf.Tensor) -> Action:
        return Action(*(tf.gather(x, np.argsort(self._order), axis=1) for x in action))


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
            values = unpacked(observation, team)
            noise = tf.random.stateless_normal(values.shape, tf.random.fold_in(seed, 1))
            observation = packed(values + noise * np.float32(deviation * real), team)
        if deviation := self._settings.reward_noise:
            noise = tf.random.stateless_normal(reward.shape, tf.random.fold_in(seed, 2))
            reward += tf.where(acted, deviation * noise, 0.0)
        if share := self._settings.reward_spikes:
            draw = tf.random.stateless_uniform(reward.shape, tf.random.fold_in(seed, 3))
            spike = tf.where(draw < share / 2, SPIKE, -SPIKE)
            reward = tf.where(acted & (draw < share), spike, reward)
        return timestep._replace(observation=observation, reward=reward)

    def executed(self, action: Action, legal: tf.Tensor, seed: tf.Tensor) -> Action:
        if not (share := self._settings.action_drop):
            return action
        number, components = action
        dropped = tf.random.stateless_uniform(number.shape, tf.random.fold_in(seed, 4)) < share
        if self.team.components:
            return Action(number, tf.where(dropped[..., None], self._idle(legal), components))
        first_legal = tf.argmax(legal, axis=-1, output_type=tf.int32)
        return Action(tf.where(dropped & (number >= 0), first_legal, number), components)

    def _idle(self, legal: tf.Tensor) -> tf.Tensor:
        """The components of each choice's first legal option, and of the middle of each range."""
        team = self.team
        options = np.zeros((team.size, team.components, team.actions), bool)
        for own, spaces in zip(options, team.spaces, strict=True):
            choice = np.repeat(range(len(spaces.actions.choices)), spaces.actions.choices)
            own[choice.astype(int), np.arange(len(choice))] = True
        first = tf.argmax(legal[:, :, None] & options, -1) - options.argmax(-1)
        return tf.cast(first, tf.float32)
