"""How agents' values become the value that is fitted.

Each takes values [N, K] and the state [1, N * obs_dim, K], and gives [fitted, outputs, K].
"""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models import losses
from bmarl_tf.models.layers import StackedDense
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.seeds import Purpose


class Mixer(keras.Model):
    """IQL: no mixing, so each agent's own value is fitted, [N, 1, K]."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__()
        self.built = True

    def call(self, values: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        return values[:, None]

    def error(self, mixed: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Both [fitted, outputs, K] -> [fitted, K]."""
        return tf.square(mixed - target)[:, 0]


class SumMixer(Mixer):
    """VDN: the sum, [1, 1, K]."""

    def call(self, values: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values, 0)[None, None]


class MonotonicMixer(Mixer):
    """QMIX: two layers whose weights hypernetworks make from the state, never negative."""

    def __init__(self, config: Config, team: Team, outputs: int = 1) -> None:
        super().__init__(config, team)
        self._width = width = config.mixer_size
        rng = np.random.default_rng([config.seed, Purpose.MIXER_WEIGHTS])

        def dense(inputs: int, size: int, name: str) -> StackedDense:
            return StackedDense(Sharing.single(), inputs, size, rng, name)

        # The first layers of all four hypernetworks, as one product.
        self.encoder = dense(team.size * team.obs_dim, 6 * width, "encoder")
        self.first_weights = dense(2 * width, team.size * width, "first_weights")
        self.second_weights = dense(2 * width, outputs * width, "second_weights")
        self.state_value = dense(width, outputs, "state_value")

    def call(self, values: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        width = self._width
        first, second, last, bias = tf.split(self.encoder(state), np.array([2, 2, 1, 1]) * width, 1)

        def weights(layer: StackedDense, encoded: tf.Tensor) -> tf.Tensor:
            return tf.reshape(tf.abs(layer(tf.nn.relu(encoded))), [-1, width, values.shape[-1]])

        hidden = tf.reduce_sum(weights(self.first_weights, first) * values[:, None], 0) + bias[0]
        mixed = tf.reduce_sum(weights(self.second_weights, second) * tf.nn.elu(hidden), 1)
        return mixed + self.state_value(tf.nn.relu(last))


class ParticleMixer(MonotonicMixer):
    """MMD-MIX: a set of such values, [1, particles, K], fitted by their discrepancy."""

    def __init__(self, config: Config, team: Team) -> None:
        super().__init__(config, team, config.particles)

    def error(self, mixed: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return losses.discrepancy(mixed, target)


MIXERS: dict[str, type[Mixer]] = {
    "": Mixer,
    "sum": SumMixer,
    "monotonic": MonotonicMixer,
    "particles": ParticleMixer,
}
