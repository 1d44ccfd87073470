"""A critic's head in one file: quantile regression, for any actor-critic.

python -m launch.train --flagfile=communication_fast.flags \\
    --head=examples.quantile_head:QuantileHead --quantiles=16
"""

import tensorflow as tf

import bmarl_tf


class QuantileHead(bmarl_tf.Head):
    """Each action's outputs are quantiles of its return, and their mean is its value."""

    class Settings(bmarl_tf.Settings):
        quantiles = bmarl_tf.setting(8, "Quantiles of the return, for each action.", 1, 256)

    @property
    def size(self) -> int:
        return self.settings.quantiles

    def loss(self, taken: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """The pinball loss. Both [batch, agents, quantiles] -> [batch, agents]."""
        levels = (tf.range(self.size, dtype=tf.float32)[:, None] + 0.5) / self.size
        error = target[..., None, :] - taken[..., None]
        return tf.reduce_mean(tf.maximum(levels * error, (levels - 1) * error), [-2, -1])
