"""How little is known of an input: the deviation of a posterior on fixed random features.

A critic's own features would not do. Before any reward they have no reason to tell states apart.
"""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf import seeds
from bmarl_tf.bayes.posterior import Posterior
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.state import Stateful


class Novelty(Stateful):
    """A Gaussian process for each of `groups`, in `width` random Fourier features.

    `frequencies(rng, waves)` draws float32 [size, waves], which sets the kernel. Only inputs are
    needed, as a posterior's deviation does not depend on its targets. It starts at the prior's,
    and falls as 1 / √visits.
    """

    def __init__(
        self,
        settings: PosteriorSettings,
        groups: int,
        frequencies: Callable[[np.random.Generator, int], np.ndarray],
        width: int,
        seed: int,
    ) -> None:
        self.posterior = Posterior(settings, [1] * groups, width)
        self._frequencies, self._width, self._seed = frequencies, width, seed
        self._amplitude = (2 / width) ** 0.5

    def visit(self, rows: tf.Tensor, group: tf.Tensor, counted: tf.Tensor) -> None:
        """Adds evidence at the `rows` [..., size] that are `counted` [...]. It is not for XLA."""
        action, targets = tf.where(counted, 0, -1), tf.zeros_like(counted, tf.float32)
        self.posterior.refit(self._features(rows), targets, group, action, tf.zeros([], tf.int64))

    def deviation(self, rows: tf.Tensor, group: int) -> tf.Tensor:
        """[rows, size] -> [rows, 1]."""
        return self.posterior.deviations(self._features(rows), group)

    def frozen(self, rows: tf.Tensor, group: int) -> tf.Tensor:
        """`deviation` as it is now, for symbolic `rows`, in stock Keras layers."""
        factor = self._amplitude * self.posterior.distribution().scale_tril[group, 0]
        waves = ops.cos(_fixed_dense(*self._projection())(rows))
        whitened = _fixed_dense(factor, np.zeros(self._width))(waves)
        return ops.sqrt(ops.sum(ops.square(whitened), -1, keepdims=True))

    def _projection(self) -> tuple[np.ndarray, np.ndarray]:
        """A kernel [size, width] and phases. They are drawn on use, as a picture's are large.

        Each wave gives a cosine and a sine, so that the prior is equally unsure everywhere.
        """
        waves = self._width // 2
        kernel = self._frequencies(seeds.generator(self._seed, seeds.Purpose.NOVELTY), waves)
        return np.tile(kernel, 2), np.repeat([0, np.pi / 2], waves).astype("f")

    def _features(self, rows: tf.Tensor) -> tf.Tensor:
        kernel, phases = self._projection()
        return self._amplitude * tf.cos(tf.matmul(rows, kernel) + phases)


def _fixed_dense(kernel: np.ndarray, bias: np.ndarray) -> keras.Layer:
    layer = keras.layers.Dense(len(bias), kernel_initializer="zeros", trainable=False)
    layer.build((None, len(kernel)))
    layer.set_weights([kernel, bias])
    return layer
