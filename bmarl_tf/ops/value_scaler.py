"""Brings a critic's values to a standard scale, without changing which policy is best."""

import numpy as np

from bmarl_tf.ops.moments import Moments, divisor
from bmarl_tf.ops.outliers import Outliers
from bmarl_tf.state import Stateful


class ValueScaler(Stateful):
    """Lets the critic learn (Q - offset) / deviation in place of Q.

    The offset is the value of earning the mean reward until termination, at the mean rate of
    termination; subtracting the mean reward alone would change the best policy. The deviation is
    that of the reward and of the offset that a termination loses. `owner` [N] gives each agent's
    network, whose agents share these figures.
    """

    def __init__(self, owner: np.ndarray, gamma: float, outliers: str = "none") -> None:
        self._owner, self._gamma, networks = owner, gamma, range(owner.max() + 1)
        self.moments = [Moments(2) for _ in networks]  # of the reward, and of termination
        self.outliers = [Outliers(outliers == "two_sided") for _ in networks if outliers != "none"]
        self.offset, self.deviation = np.zeros(len(owner), "f"), np.ones(len(owner), "f")
        self.outlier_share = np.zeros(len(networks))

    def observe(self, agent: np.ndarray, reward: np.ndarray, terminated: np.ndarray) -> None:
        """Takes in finished turns. Each argument is [turns]."""
        for network, moments in enumerate(self.moments):
            own = self._owner[agent] == network
            moments.add(np.stack([reward[own], terminated[own]], -1))
            if self.outliers:
                self.outliers[network].add(reward[own], terminated[own])
        self.refresh()

    def refresh(self) -> None:
        """Derives the offset and the deviation from the moments."""
        mean, ending = np.transpose([moments.mean for moments in self.moments])
        variance, ending_variance = np.transpose([moments.variance for moments in self.moments])
        if self.outliers:
            self.outlier_share, mean, variance = np.transpose([o.summary() for o in self.outliers])
        offset = mean / (1 - self._gamma * (1 - ending))
        deviation = divisor(variance + (self._gamma * offset) ** 2 * ending_variance, mean)
        self.offset, self.deviation = (x[self._owner].astype("f") for x in (offset, deviation))

    def reward(self, reward: np.ndarray, discount: np.ndarray) -> np.ndarray:
        """The reward whose discounted sum is the scaled value. Both [..., N] -> [..., N]."""
        return (reward - (1 - discount) * self.offset) / self.deviation
