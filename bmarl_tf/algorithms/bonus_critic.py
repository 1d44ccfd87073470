"""Turns an exploration bonus into advantages for PPO. T counts rows, C copies and N agents."""

from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.algorithms.optimizer import adam, descend
from bmarl_tf.envs.env import Action
from bmarl_tf.networks.critic_inputs import feed
from bmarl_tf.networks.encoders import Encoders, narrow_dense
from bmarl_tf.networks.state_critics import two_layers
from bmarl_tf.ops import losses
from bmarl_tf.ops.graphs import compiled, merged, summed
from bmarl_tf.ops.turns import Phase, lambda_returns, turns
from bmarl_tf.state import Stateful
from bmarl_tf.training.exploration import Exploration


class BonusCritic(Stateful):
    """A critic of the bonus alone, so that the run's own critic values nothing but real rewards."""

    def __init__(self, settings: Any, encoders: Encoders, exploration: Exploration) -> None:
        self._settings, self._sharing, self._exploration = settings, encoders.sharing, exploration
        width = settings.critic_size
        self.critic = two_layers(encoders, width, 0, central=False)
        self.heads = [narrow_dense(1, width) for _ in range(self._sharing.networks)]
        for head in self.heads:
            head.build((None, width))
        self._weights = [w for model in (self.critic, *self.heads) for w in model.trainable_weights]
        self.optimizer = adam(settings, self._weights, None)
        self._may_convolve = encoders.may_convolve
        self._assess, self._update = compiled(self._advantages), compiled(self._gradient_steps)

    def advantages(self, rows: dict[str, np.ndarray], between: Any, order: np.ndarray) -> tf.Tensor:
        """Standardised, [T, C, N]. It then learns from the minibatches `order` [steps, batch]."""
        advantage, samples = self._assess(rows, between)
        for steps in order[:, None] if self._may_convolve else [order]:
            self._update(samples, steps)
        return advantage

    def _values(self, observation: tf.Tensor, phase: tf.Tensor) -> tf.Tensor:
        features = feed(self.critic, observation=observation, phase=phase)
        return self._sharing.apply(self.heads, features)[..., 0]

    def _advantages(self, rows: dict[str, tf.Tensor], between: tf.Tensor) -> tuple:
        own, membership = self._settings, self._sharing.membership
        flags = (rows[name] for name in ("present", "final", "terminated"))
        course = turns(between, *flags, gamma=own.gamma, td_lambda=own.td_lambda)
        shape, acted = rows["action"].shape, merged(rows["action"] >= 0)
        seen, phase = merged(rows["observation"][:-1]), merged(course.phase[:-1])
        action = Action(merged(rows["action"]), merged(rows["components"]))
        bonus = tf.reshape(self._exploration.standardised(seen, action), shape)
        value = self._values(merged(rows["observation"]), merged(course.phase))
        value = tf.reshape(value, course.phase.shape)
        reward = 2 * (1 - own.gamma) * bonus  # Its values are then of about unit size.
        target = lambda_returns(reward, course.discount, course.trace, value[1:])
        valued = (phase != int(Phase.UNSTARTED)) & ~merged(rows["final"][:-1])[:, None]
        advantage = losses.standardised(merged(target - value[:-1]), acted, membership)
        return tf.reshape(advantage, shape), (seen, phase, merged(target), valued)

    def _gradient_steps(self, samples: tuple, order: tf.Tensor) -> tf.Tensor:
        membership = self._sharing.membership

        def step(index: tf.Tensor) -> tf.Tensor:
            *given, wanted, counted = (tf.gather(x, order[index]) for x in samples)
            with tf.GradientTape() as tape:
                loss = losses.group_means((self._values(*given) - wanted) ** 2, counted, membership)
            descend(self.optimizer, tape.gradient(loss, self._weights), self._weights)
            return loss

        return summed(step, count := order.shape[0], count, len(membership))
