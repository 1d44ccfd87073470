"""How the agents' values become the team's. N counts agents."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf import settings
from bmarl_tf.networks.encoders import dense
from bmarl_tf.ops import losses


class Mixer:
    """VDN's sum. To make another mixer, subclass this and override `mix`, and perhaps `loss`."""

    Settings: type[settings.Settings] = settings.Settings

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def mix(self, values: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """values [batch, N] and the scaled state [batch, size] -> [batch, outputs].

        They are Keras' symbolic tensors, so call new layers and `keras.ops` on them.
        """
        return ops.sum(values, 1, keepdims=True)

    def loss(self, mixed: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Both [..., outputs] -> [...]."""
        return tf.reduce_mean(tf.square(mixed - target), -1)

    def model(self, agents: int, state_size: int) -> keras.Model:
        inputs = [keras.Input((agents,), name="values"), keras.Input((state_size,), name="state")]
        return keras.Model(inputs, self.mix(*inputs), name="mixer")


class MonotonicMixer(Mixer):
    """QMIX: two layers whose weights hypernetworks make from the state, never negative."""

    @property
    def outputs(self) -> int:
        return 1

    def mix(self, values: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        width, outputs = self.settings.mixer_size, self.outputs
        # The first layers of all four hypernetworks, as one product.
        encoded = dense(6 * width, "encoder")(state)
        first, second, last, bias = ops.split(encoded, [2 * width, 4 * width, 5 * width], axis=1)

        def weights(name: str, rows: int, encoded: tf.Tensor) -> tf.Tensor:
            made = ops.abs(dense(rows * width, name)(ops.relu(encoded)))
            return ops.reshape(made, (-1, rows, width))

        weighted = weights("first_weights", values.shape[1], first) * ops.expand_dims(values, -1)
        hidden = ops.expand_dims(ops.elu(ops.sum(weighted, 1) + bias), 1)
        mixed = ops.sum(weights("second_weights", outputs, second) * hidden, -1)
        return mixed + dense(outputs, "state_value")(ops.relu(last))


class ParticleMixer(MonotonicMixer):
    """MMD-MIX: a set of such values, fitted by their discrepancy from the target's."""

    @property
    def outputs(self) -> int:
        return self.settings.particles

    def loss(self, mixed: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return losses.discrepancy(mixed, target)
