"""Faults to train under: noisy and spiky rewards, noisy observations and dropped actions.

A fault that is off draws nothing, and leaves its argument as it is.
"""

import numpy as np
import tensorflow as tf

from bmarl_tf import seeds
from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.envs.team import Team

SPIKE = 100.0


class Stress:
    """The faults of the episodes that `seed` starts. C counts those episodes and N agents."""

    def __init__(self, config: Config, team: Team, seed: tf.Tensor) -> None:
        self._config, self._seed = config, seed
        self._real = np.arange(team.obs_dim) < np.array(team.obs_dims)[:, None]

    def observed(self, observation: tf.Tensor, step: tf.Tensor | int) -> tf.Tensor:
        """What agents see of `observation` [C, N, obs_dim], and what replay keeps."""
        if not (deviation := self._config.observation_noise):
            return observation
        noise = tf.random.stateless_normal(observation.shape, self._stream(0, step))
        return observation + noise * np.float32(deviation * self._real)

    def executed(self, action: tf.Tensor, legal: tf.Tensor, step: tf.Tensor | int) -> tf.Tensor:
        """What the environment gets of `action` [C, N]. Replay keeps what was chosen."""
        if not (share := self._config.action_drop):
            return action
        dropped = tf.random.stateless_uniform(action.shape, self._stream(1, step)) < share
        first_legal = tf.argmax(legal, axis=-1, output_type=tf.int32)
        return tf.where(dropped & (action >= 0), first_legal, action)

    def rewarded(self, episodes: Episodes) -> Episodes:
        """The episodes as the learner gets them. Each agent's reward has faults of its own."""
        reward = episodes.reward
        if deviation := self._config.reward_noise:
            reward = reward + deviation * tf.random.stateless_normal(reward.shape, self._stream(2))
        if share := self._config.reward_spikes:
            draw = tf.random.stateless_uniform(reward.shape, self._stream(3))
            reward = tf.where(draw < share, tf.where(draw < share / 2, SPIKE, -SPIKE), reward)
        return episodes._replace(reward=reward)

    def _stream(self, fault: int, step: tf.Tensor | int = 0) -> tf.Tensor:
        # The inverse keeps these apart from the seeds that starts and actions are split from.
        return tf.random.fold_in(seeds.split(~self._seed, 4)[fault], step)
