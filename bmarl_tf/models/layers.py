"""A dense layer for every agent at once, and stable names for weights."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.models.sharing import Sharing


class StackedDense(keras.layers.Layer):
    """Separate weights per network: [G, inputs, K'] -> [G, outputs, K'], as `Sharing` folds.

    The batch comes last, so that narrow inputs and outputs still fill the vector units.
    """

    def __init__(
        self, sharing: Sharing, inputs: int, outputs: int, rng: np.random.Generator, name: str
    ) -> None:
        super().__init__(name=name)
        self._sharing = sharing
        # Drawn here because Keras' initialisers would count the stacked axis into the fan.
        limit = inputs**-0.5
        self.kernel = self.add_weight((sharing.networks, outputs, inputs), "zeros", name="kernel")
        self.kernel.assign(rng.uniform(-limit, limit, self.kernel.shape))
        self.bias = self.add_weight((sharing.networks, outputs, 1), "zeros", name="bias")
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        kernel, bias = map(self._sharing.for_blocks, (self.kernel, self.bias))
        return tf.matmul(kernel, inputs) + bias


def named_weights(model: keras.Model) -> dict[str, keras.Variable]:
    """A model's weights as "layer/weight". Checkpoints store these names, not Keras' own."""
    return {f"{layer.name}/{w.name}": w for layer in model.layers for w in layer.weights}


def prefixed(**groups: dict[str, Any]) -> dict[str, Any]:
    """Merges dictionaries, putting each one's keyword and a slash before its keys."""
    return {f"{name}/{key}": v for name, group in groups.items() for key, v in group.items()}
