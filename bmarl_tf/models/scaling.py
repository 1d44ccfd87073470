"""Running statistics that bring observations and rewards to a standard scale."""

import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.envs.team import Team
from bmarl_tf.models.layers import prefixed
from bmarl_tf.models.outliers import Outliers
from bmarl_tf.models.sharing import Sharing

_LIMIT = 10.0


class Moments:
    """The mean and variance of everything seen so far, per agent and component.

    Agents that share a network share these too.
    """

    def __init__(self, sharing: Sharing, size: int) -> None:
        self._sharing = sharing
        self.count, self.mean, self.variance = (
            tf.Variable(tf.zeros([sharing.agents, width], tf.float64)) for width in (1, size, size)
        )

    def variables(self) -> dict[str, tf.Variable]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}

    def add(self, values: tf.Tensor, counted: tf.Tensor) -> None:
        """Takes in `values` [E, T, N, size] where `counted` [E, T, N] is true."""

        def total(terms: tf.Tensor) -> tf.Tensor:
            return self._sharing.pool(tf.reduce_sum(terms, [0, 1]))

        weight = tf.cast(counted, tf.float64)[..., None]
        values = tf.cast(values, tf.float64)
        count = self.count + total(weight)
        share = weight / tf.maximum(count, 1.0)
        mean = self.mean + total(share * (values - self.mean))
        kept = self.count / tf.maximum(count, 1.0) * (self.variance + (self.mean - mean) ** 2)
        self.variance.assign(kept + total(share * tf.square(values - mean)))
        self.mean.assign(mean)
        self.count.assign(count)


def _divisor(variance: tf.Tensor, mean: tf.Tensor) -> tf.Tensor:
    """The deviation in float32, or 1 for what never varied."""
    varies = variance > 1e-12 * mean**2
    return tf.cast(tf.where(varies, tf.sqrt(variance), tf.ones_like(mean)), tf.float32)


def input_size(config: Config, team: Team) -> int:
    """The size of what networks take: the scaled observation, then any identity."""
    places = Sharing(team, config.share_roles).identities().shape[1]
    return team.obs_dim + (places if config.agent_ids else 0)


def standardise(observation: tf.Tensor, mean: tf.Tensor, deviation: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value((observation - mean) / deviation, -_LIMIT, _LIMIT)


class ObservationScaler(Moments):
    """Standardises each component of each agent's observation."""

    def __init__(self, config: Config, team: Team) -> None:
        sharing = Sharing(team, config.share_roles)
        super().__init__(sharing, team.obs_dim)
        self.identities = sharing.identities()[:, : input_size(config, team) - team.obs_dim]

    def standardiser(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean and a divisor, float32 [N, obs_dim]."""
        return tf.cast(self.mean, tf.float32), _divisor(self.variance, self.mean)

    def __call__(self, observation: tf.Tensor) -> tf.Tensor:
        """[N, obs_dim, K] -> [N, input_size, K]."""
        mean, deviation = self.standardiser()
        scaled = standardise(observation, mean[..., None], deviation[..., None])
        if not self.identities.size:
            return scaled
        identities = tf.tile(self.identities[..., None], [1, 1, tf.shape(observation)[-1]])
        return tf.concat([scaled, identities], axis=1)


class ValueScaler(Moments):
    """Lets the critic learn (Q - offset) / deviation in place of Q.

    The offset is the value of earning the mean reward until termination, at the mean rate
    of termination. Unlike subtracting the mean reward alone, this never changes which policy
    is best. The deviation is that of the reward and of the offset that a termination loses.
    """

    def __init__(self, sharing: Sharing, gamma: float, outliers: str = "none") -> None:
        super().__init__(sharing, 2)
        self._gamma = gamma
        self.outliers = None if outliers == "none" else Outliers(sharing, outliers == "two_sided")

    def variables(self) -> dict[str, tf.Variable]:
        outliers = self.outliers.variables() if self.outliers else {}
        return super().variables() | prefixed(outliers=outliers)

    def observe(self, episodes: Episodes) -> None:
        ended = tf.cast(episodes.terminated, tf.float32)
        self.add(tf.stack([episodes.reward, ended], axis=-1), episodes.acted)
        if self.outliers:
            self.outliers.observe(episodes)

    def reward(self, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        """The reward whose discounted sum is the scaled value. Both [N, K] -> [N, K]."""
        offset, deviation = self._offset_and_deviation()
        return (reward - (1 - discount) * offset) / deviation

    def value(self, scaled: tf.Tensor) -> tf.Tensor:
        """Scaled values [N, actions, K] -> values in the environment's own units."""
        offset, deviation = self._offset_and_deviation()
        return offset[..., None] + deviation[..., None] * scaled

    def distance(self, scaled: tf.Tensor) -> tf.Tensor:
        """The same for differences between values, which have no offset."""
        return self._offset_and_deviation()[1][..., None] * scaled

    def _offset_and_deviation(self) -> tuple[tf.Tensor, tf.Tensor]:
        mean, variance = self.mean[:, :1], self.variance[:, :1]
        if self.outliers:
            mean, variance = (
                tf.gather(ordinary.value(), self._sharing.owner)[:, None]
                for ordinary in (self.outliers.mean, self.outliers.variance)
            )
        ending = tf.cast(self.mean[:, 1:], tf.float32)
        offset = tf.cast(mean, tf.float32) / (1 - self._gamma * (1 - ending))
        lost = tf.square(self._gamma * tf.cast(offset, tf.float64)) * self.variance[:, 1:]
        return offset, _divisor(variance + lost, mean)
