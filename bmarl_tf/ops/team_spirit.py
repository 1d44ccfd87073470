"""Lets the agents of a role answer for each other's returns. N counts agents."""

import numpy as np
import tensorflow as tf

from bmarl_tf.ops.return_scaler import RunningMoments
from bmarl_tf.state import Stateful


class TeamSpirit(Stateful):
    """Mixes each agent's advantage with the mean one of its role. `roles` is bool [N, roles].

    Agents that each seek their own reward race for the same prize, and leave the team less. But
    rivals may share a role too, so the mix is only as strong as their rewards do not cancel out.
    """

    def __init__(self, roles: np.ndarray) -> None:
        self._roles, self._role = roles.astype(np.float32), roles.argmax(1)
        self.own, self.summed = (RunningMoments(self._roles.T, np.inf) for _ in range(2))

    def observe(self, reward: tf.Tensor) -> None:
        """Takes in [batch, N]."""
        every = tf.ones_like(reward, tf.bool)
        self.own.add(reward, every)
        self.summed.add(self._totals(reward), every)

    def accord(self) -> tf.Tensor:
        """[N]: 0 where a role's rewards sum to a constant, and 1 where they are not opposed."""
        apart = self._roles.sum(0) * self.own.variance
        return tf.gather(
            tf.minimum(tf.math.divide_no_nan(self.summed.variance, apart), 1.0), self._role
        )

    def mixed(self, advantage: tf.Tensor, counted: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """`advantage` [batch, N], moved up to `weight` of the way to the mean of those `counted`."""
        count = tf.cast(counted, tf.float32)
        mean = self._totals(count * advantage) / tf.maximum(self._totals(count), 1.0)
        return advantage + weight * self.accord() * (mean - advantage)

    def _totals(self, values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values @ self._roles, self._role, axis=1)
