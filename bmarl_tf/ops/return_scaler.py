"""Brings an on-policy learner's values and advantages to a standard scale. N counts agents."""

import numpy as np
import tensorflow as tf

from bmarl_tf.ops import losses
from bmarl_tf.state import Stateful

_ROUNDS = 100  # that the returns' moments remember
_FLOOR = 0.3  # under the advantages' deviation, in deviations of the reward


class RunningMoments(Stateful):
    """Each group's mean and variance over about the last `rounds` batches, inside a graph."""

    def __init__(self, membership: np.ndarray, rounds: float) -> None:
        self._membership, self._kept = membership, 1 - 1 / rounds
        self.count, self.mean, self.variance = (
            tf.Variable(tf.zeros(len(membership))) for _ in range(3)
        )

    def add(self, values: tf.Tensor, counted: tf.Tensor) -> None:
        """Both [batch, N]."""
        mean, variance = losses.group_moments(values, counted, self._membership)
        new = tf.linalg.matvec(self._membership, tf.reduce_sum(tf.cast(counted, tf.float32), 0))
        count = self.count.assign(self._kept * self.count + new)
        share, gap = tf.math.divide_no_nan(new, count), mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * gap**2) + share * variance)
        self.mean.assign_add(share * gap)

    def per_agent(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean and the deviation, [N]. What never varied has its size as that, or 1."""
        varies = self.variance > 1e-10 * tf.square(self.mean)
        size = tf.where(self.mean == 0, 1.0, tf.abs(self.mean))
        figures = self.mean, tf.where(varies, tf.sqrt(self.variance), size)
        mean, deviation = (tf.gather(x, self._membership.argmax(0)) for x in figures)
        return mean, deviation


class ReturnScaler(Stateful):
    """Lets a critic learn (V - offset) / deviation, by the moments of its recent targets.

    The agents of a network share these figures. `membership` is [networks, N].
    """

    def __init__(self, membership: np.ndarray) -> None:
        self._membership = membership
        self.returns = RunningMoments(membership, _ROUNDS)
        self.rewards = RunningMoments(membership, np.inf)

    @property
    def offset(self) -> tf.Tensor:
        return self.returns.per_agent()[0]

    @property
    def deviation(self) -> tf.Tensor:
        return self.returns.per_agent()[1]

    def advantages(self, advantage: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        """Centred, and divided by more than their deviation. Both [batch, N].

        In a round without rewards they are the critic's noise, which at unit deviation would make
        a confident policy.
        """
        moments = losses.group_moments(advantage, counted, self._membership)
        mean, variance = (tf.gather(x, self._membership.argmax(0)) for x in moments)
        centred = advantage - tf.where(variance > 0, mean, 0.0)  # A lone one would vanish.
        return centred / (tf.sqrt(variance) + _FLOOR * self.rewards.per_agent()[1])
