"""Random network distillation (Burda et al. 2019), as a plug-in in the posterior's place.

python -m launch.train --env=pass --exploration=benchmarks.exploration.distillation:Distillation
"""

from typing import Any

import keras
import tensorflow as tf

from bmarl_tf import setting
from bmarl_tf.networks.encoders import Encoders
from bmarl_tf.ops.graphs import compiled
from bmarl_tf.training.exploration import Exploration
from bmarl_tf.training.settings import ExplorationSettings

_WIDTH, _OUTPUTS, _MINIBATCHES = 128, 32, 4


class DistillationSettings(ExplorationSettings):
    exploration_weight = 0.15
    distillation_rate: float = setting(1e-3, "The predictor's step size.", 0, 1)
    distillation_scale: float = setting(3.0, "What the inputs are multiplied by.", 0, 100)
    distillation_log: bool = setting(False, "The bonus is the error's logarithm.")


def _network(inputs: int, layers: int) -> keras.Model:
    spread = keras.initializers.RandomUniform(-1, 1)
    hidden = [keras.layers.Dense(_WIDTH, "relu", bias_initializer=spread) for _ in range(layers)]
    return keras.Sequential([keras.Input((None, inputs)), *hidden, keras.layers.Dense(_OUTPUTS)])


class Distillation(Exploration):
    """The bonus is a predictor's error on a fixed random network, which falls where it trains."""

    Settings = DistillationSettings

    def __init__(self, settings: Any, encoders: Encoders) -> None:
        super().__init__(settings, encoders)
        self.target, self.predictor = (_network(self.input_size, 2) for _ in range(2))
        self.optimizer = keras.optimizers.Adam(settings.distillation_rate)
        self.optimizer.build(self.predictor.trainable_weights)
        self._step = compiled(self._gradient_step)

    def bonus(self, inputs: tf.Tensor) -> tf.Tensor:
        error = self._error(inputs)
        return tf.math.log(error) if self.settings.distillation_log else error

    def visit(self, inputs: tf.Tensor, acted: tf.Tensor) -> None:
        for first in range(_MINIBATCHES):
            self._step(inputs[first::_MINIBATCHES], acted[first::_MINIBATCHES])

    def _error(self, inputs: tf.Tensor) -> tf.Tensor:
        inputs *= self.settings.distillation_scale
        return tf.reduce_mean(tf.square(self.predictor(inputs) - self.target(inputs)), -1)

    def _gradient_step(self, inputs: tf.Tensor, acted: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.where(acted, self._error(inputs), 0.0))
        self.optimizer.apply(tape.gradient(loss, self.predictor.trainable_weights))
