"""A whole algorithm in one file: independent advantage actor-critic.

python -m launch.train --algorithm=examples.actor_critic:ActorCritic --entropy_weight=0.02
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

import bmarl_tf


class ActorCritic(bmarl_tf.Algorithm):
    class Settings(bmarl_tf.Algorithm.Settings):
        entropy_weight = bmarl_tf.setting(0.01, "Weight of the entropy bonus.", 0, 10)
        learning_rate = 3e-3  # another default for a setting that every algorithm has
        share_roles = True

    rollout_length = 16

    def __init__(self, settings: Any, team: Any) -> None:
        super().__init__(settings, team)
        width, dense = settings.hidden_size, keras.layers.Dense
        self.policy = bmarl_tf.make_policy(self.encoders, width)
        self.critics = [
            keras.Sequential([keras.Input((spaces.obs_dim,)), dense(width, "relu"), dense(1)])
            for spaces in self.encoders.spaces
        ]
        self.weights = [w for m in (self.policy, *self.critics) for w in m.trainable_weights]
        self.optimizer = keras.optimizers.Adam(settings.learning_rate, global_clipnorm=0.5)
        self.optimizer.build(self.weights)

    def learn(self, trajectory: bmarl_tf.Trajectory) -> dict[str, float]:
        seen = trajectory.through("observation")
        values = self.values(flat(seen)).numpy().reshape(seen.shape[:3])
        returns = bmarl_tf.discounted_returns(trajectory, values, self.settings.gamma)
        batch = trajectory.observation, trajectory.legal, trajectory.action, returns
        losses = self.update(*map(flat, batch))
        self.encoders.observe(trajectory.observation, trajectory.present)
        return {name: float(loss) for name, loss in losses.items()}

    @tf.function(jit_compile=True)
    def values(self, observation: tf.Tensor) -> tf.Tensor:
        """Raw [batch, agents, obs_dim] -> [batch, agents]."""
        pairs = zip(self.critics, self.encoders.scaled(observation), strict=True)
        return self.encoders.sharing.join([critic(rows) for critic, rows in pairs])[..., 0]

    @tf.function(jit_compile=True)
    def update(
        self, observation: tf.Tensor, legal: tf.Tensor, action: tf.Tensor, returns: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        acted = tf.cast(action >= 0, tf.float32)
        with tf.GradientTape() as tape:
            log_policy, _ = self.policy(observation, legal)
            log_prob = tf.gather(log_policy, tf.maximum(action, 0), batch_dims=2)
            entropy = -tf.reduce_sum(tf.exp(log_policy) * log_policy, -1)
            advantage = returns - self.values(observation)
            gain = tf.stop_gradient(advantage) * log_prob + self.settings.entropy_weight * entropy
            critic, actor = tf.reduce_mean(acted * advantage**2), -tf.reduce_mean(acted * gain)
            loss = critic + actor
        self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
        return {"critic_loss": critic, "actor_loss": actor}


def flat(values: np.ndarray) -> np.ndarray:
    """[rows, copies, ...] -> [rows * copies, ...]."""
    return values.reshape(-1, *values.shape[2:])
