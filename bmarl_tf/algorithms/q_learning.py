"""Double Q(λ)-learning: IQL, and with a mixer VDN, QMIX and MMD-MIX.

L counts a window's steps and N agents.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.algorithms.off_policy import OffPolicy
from bmarl_tf.algorithms.settings import MixingSettings, QSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.mixers import Mixer
from bmarl_tf.ops import distributions, losses
from bmarl_tf.ops.graphs import merged
from bmarl_tf.ops.turns import lambda_returns
from bmarl_tf.training.windows import Batch, Windows

_GRADIENT_NORM = 10.0


class QLearning(OffPolicy):
    """Acts ε-greedily, and fits each agent's value to its own rewards."""

    Settings = QSettings
    windows: Windows
    always_windows = True

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        self.epsilon = tf.Variable(1.0)
        self.make_policies(epsilon=self.epsilon, last_action=bool(settings.last_action))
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

    def refresh(self, before: int) -> dict[str, float]:
        settings = self.settings
        done = min((self.clock - settings.warmup) / settings.epsilon_episodes, 1)
        self.epsilon.assign(1 + done * (settings.epsilon - 1))
        return {}

    def draw(self, rng: np.random.Generator, batches: int, steps: int) -> np.ndarray:
        return self.windows.draw(self.replay, rng, batches, self.settings.batch_episodes)

    def n_step(self, rows: np.ndarray) -> int:
        return 1

    def td_target(self, batch: Batch, best: tf.Tensor) -> tf.Tensor:
        """Peng's Q(λ) along the turns, from the fitted values of the `best` actions.

        `best` is [L + 1, batch, N or 1, size], and the result is the same for L rows.
        """
        acted = batch.action >= 0
        acted = tf.reduce_any(acted, -1, keepdims=True) if self.as_team else acted
        waiting, counted = ~acted & ~batch.final[..., None], batch.counted
        goes_on = tf.pad(tf.cast(counted[1:], tf.float32), [[0, 1], [0, 0], [0, 0]])
        return lambda_returns(
            tf.where(counted, batch.reward, 0.0)[..., None],
            tf.where(counted, batch.discount, 1.0)[..., None],
            tf.where(waiting[1:], 1.0, self.settings.td_lambda * goes_on)[..., None],
            best[1:],
        )

    def gradient_step(self, batch: Batch, seed: tf.Tensor) -> dict[str, tf.Tensor]:
        acted, window = batch.action >= 0, (batch.observation, batch.action, batch.memory)
        with tf.GradientTape() as tape:
            values, _ = self.policy.unroll(*window)
            with tape.stop_recording():
                best = losses.double_q(values, self.target_policy.unroll(*window)[0], batch.legal)
                td_target = self.td_target(batch, self.fitted(best, batch.present, batch, True))
            taken = distributions.taken(values, batch.action)
            error = self.loss(self.fitted(taken, acted, batch, False)[:-1], td_target)
            loss = tf.reduce_mean(self.network_means(merged(error), merged(batch.counted)))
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

    @classmethod
    def require_fit(cls, team: Team) -> None:
        super().require_fit(team)
        if team.zero_sum:
            raise UserError(
                "a mixer learns one value for the whole team, and this game's rewards cancel; "
                "use iql, or an actor-critic"
            )

    def make_mixers(self) -> list[Any]:
        team = self.team
        self.mixer: Mixer = self.settings.mixer()
        size = team.state_size or team.size * team.obs_dim
        return [self.mixer.model(team.size, size) for _ in range(2)]

    def fitted(
        self, values: tf.Tensor, present: tf.Tensor, batch: Batch, target: bool
    ) -> tf.Tensor:
        encoders, (steps, windows, _), present = self.encoders, present.shape, merged(present)
        if encoders.state_scaler:
            state = encoders.state_scaler(merged(batch.global_state))
        else:
            state = encoders.side_by_side(merged(batch.observation), present)
        values = tf.where(present, merged(values), 0.0)
        mixed = self.mixers[target]([values, state])
        return tf.reshape(mixed, [steps, windows, 1, mixed.shape[-1]])

    def loss(self, fitted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return self.mixer.loss(fitted, target)
