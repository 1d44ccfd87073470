"""Double Q-learning of recurrent agents: IQL, and with a mixer VDN, QMIX and MMD-MIX.

L counts a window's steps and N agents.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.algorithms.off_policy import OffPolicy
from bmarl_tf.algorithms.settings import MixingSettings, QSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.actors import make_policy
from bmarl_tf.networks.encoders import Scaler
from bmarl_tf.networks.mixers import Mixer
from bmarl_tf.networks.policy import Policy
from bmarl_tf.ops import distributions, losses
from bmarl_tf.training.trajectory import Trajectory
from bmarl_tf.training.windows import Batch, Windows

_GRADIENT_NORM = 10.0


def unroll(
    policy: Policy, observation: tf.Tensor, acted: tf.Tensor, memory: tf.Tensor
) -> tf.Tensor:
    """Q [L, batch, N, actions]. An agent's memory stands still where it has not `acted`."""

    def step(carry: tuple, now: tuple) -> tuple:
        values, memory = policy.logits(now[0], carry[1])
        memory = tf.where(now[1][..., None], memory, carry[1])
        return tf.ensure_shape(values, carry[0].shape), tf.ensure_shape(memory, carry[1].shape)

    blank = tf.zeros([*acted.shape[1:], policy.team.actions])
    return tf.scan(step, (observation, acted), (blank, memory))[0]


class QLearning(OffPolicy):
    """Acts ε-greedily, and fits each agent's value to its own rewards."""

    Settings = QSettings

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        self.epsilon, width = tf.Variable(1.0), settings.hidden_size
        self.policy = make_policy(self.encoders, width, recurrent=True, epsilon=self.epsilon)
        self.target_policy = make_policy(self.encoders, width, recurrent=True)
        self.windows = Windows(team, settings.num_envs, settings.window, width)
        self.mixers = self.make_mixers()
        self.optimise(
            [self.policy, *self.mixers[:1]], [self.target_policy, *self.mixers[1:]], _GRADIENT_NORM
        )

    def make_mixers(self) -> list[Any]:
        """The live mixer and its target copy, if there are any."""
        return []

    def fitted(
        self, values: tf.Tensor, present: tf.Tensor, batch: Batch, target: bool
    ) -> tf.Tensor:
        """The agents' values [L + 1, batch, N] -> what is fitted, [L + 1, batch, N or 1, size]."""
        return values[..., None]

    def loss(self, fitted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return tf.square(fitted - target)[..., 0]

    def learn(self, trajectory: Trajectory) -> dict[str, float]:
        self.windows.add(self.replay.end, trajectory.step, trajectory.final, trajectory.memory)
        return super().learn(trajectory)

    def refresh(self, before: int) -> dict[str, float]:
        settings = self.settings
        done = min((self.clock - settings.warmup) / settings.epsilon_episodes, 1)
        self.epsilon.assign(1 + done * (settings.epsilon - 1))
        return {}

    def sample(self, rng: np.random.Generator, batches: int) -> Batch:
        own = self.settings
        shape = batches, own.batch_episodes
        batch = self.windows.sample(self.replay, rng, shape, gamma=own.gamma, n_step=own.n_step)
        return batch._replace(reward=self.value_scaler.reward(batch.reward, batch.discount))

    def gradient_step(self, batch: Batch, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        acted = batch.action >= 0
        with tf.GradientTape() as tape:
            values = unroll(self.policy, batch.observation, acted, batch.memory)
            with tape.stop_recording():
                targets = unroll(self.target_policy, batch.observation, acted, batch.memory)
                best = losses.double_q(values, targets, batch.legal)
                ahead = tf.transpose(self.fitted(best, batch.present, batch, True), [1, 2, 0, 3])
                ahead = tf.gather(ahead, tf.transpose(batch.end, [1, 2, 0]), batch_dims=2)
                ahead = tf.transpose(ahead, [2, 0, 1, 3])
                td_target = batch.reward[..., None] + batch.discount[..., None] * ahead
            taken = distributions.taken(values, batch.action)
            error = self.loss(self.fitted(taken, acted, batch, False)[:-1], td_target)
            rows = (tf.reshape(x, [-1, x.shape[-1]]) for x in (error, batch.counted))
            loss = tf.reduce_mean(self.network_means(*rows))
        self.descend(tape.gradient(loss, self.live_weights))
        return {"critic_loss": loss}

    def batch_rows(self) -> int:
        return self.settings.batch_episodes * (self.windows.limit + 1)


class MixingQLearning(QLearning):
    """Fits a mix of the agents' values to the team's reward.

    The mixer sees the environment's global state, or else all observations side by side.
    """

    Settings = MixingSettings
    as_team = True

    def make_mixers(self) -> list[Any]:
        team = self.team
        self.mixer: Mixer = self.settings.mixer()
        self.state_scaler = (
            Scaler(team.state_size, "state_scaling", self.settings.linear_range)
            if team.state_size
            else None
        )
        size = team.state_size or team.size * team.obs_dim
        return [self.mixer.model(team.size, size) for _ in range(2)]

    def learn(self, trajectory: Trajectory) -> dict[str, float]:
        if self.state_scaler:
            self.state_scaler.observe(trajectory.global_state.reshape(-1, self.team.state_size))
        return super().learn(trajectory)

    def fitted(
        self, values: tf.Tensor, present: tf.Tensor, batch: Batch, target: bool
    ) -> tf.Tensor:
        team, (steps, windows, _) = self.team, present.shape
        present = tf.reshape(present, [-1, team.size])
        if self.state_scaler:
            state = self.state_scaler(tf.reshape(batch.global_state, [-1, team.state_size]))
        else:
            rows = tf.reshape(batch.observation, [-1, team.size, team.obs_dim])
            scaled = self.encoders.sharing.join(self.encoders.scaled(rows))
            state = tf.reshape(tf.where(present[..., None], scaled, 0.0), [steps * windows, -1])
        values = tf.where(present, tf.reshape(values, present.shape), 0.0)
        mixed = self.mixers[target]([values, state])
        return tf.reshape(mixed, [steps, windows, 1, mixed.shape[-1]])

    def loss(self, fitted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return self.mixer.loss(fitted, target)
