"""The posterior as a critic's last layer. N counts agents."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.bayes.posterior import Posterior
from bmarl_tf.bayes.residuals import Residuals
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.networks.heads import Head, Layout
from bmarl_tf.ops import losses
from bmarl_tf.ops.graphs import compiled

# Student-t noise withstands a share of outliers up to about 1 / ν. A heavier tail than they
# need would also discount real surprises, which slows learning.
_TAIL_MARGIN = 3.0


class BayesianHead(Head):
    """Its live weights are the latest draw, w, and its target weights are the mean, w̄ = μ.

    The noise is Gaussian, or Student-t for a network whose `outlier_share` is above 0.
    """

    def __init__(self, settings: PosteriorSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self.posterior = Posterior(settings, layout.actions, layout.width)
        self.residuals = Residuals(len(layout.actions), settings.noise_variance)
        self.outlier_share = tf.Variable(tf.zeros(len(layout.actions), tf.float64))
        self.draw = compiled(self.posterior.draw)
        self._refit = compiled(self._weighted_refit, xla=False)

    def outputs(self, features: tf.Tensor, target: bool = False) -> tf.Tensor:
        weights = tf.unstack(self.posterior.mean if target else self.posterior.drawn)
        layers = [functools.partial(losses.action_values, weights=own) for own in weights]
        return self.layout.sharing.apply(layers, features)[..., None]

    def estimate(self, features: tf.Tensor) -> tf.Tensor:
        return self.outputs(features, target=True)

    def loss(self, taken: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        error = super().loss(taken, target)
        return self._weights(error) * error

    def deviations(self, features: tf.Tensor) -> tf.Tensor:
        """Q's standard deviation. features [batch, N, width] -> [batch, N, actions]."""
        sharing = self.layout.sharing
        by_network = enumerate(sharing.split(features))
        return sharing.join([self.posterior.deviations(own, i) for i, own in by_network])

    def refit(
        self,
        features: tf.Tensor,
        target: tf.Tensor,
        error: tf.Tensor,
        action: np.ndarray,
        recent: np.ndarray,
        held: int = 0,
    ) -> tf.Tensor:
        """Fits `features` [batch, N, width] to `target`, on which the mean now makes `error`.

        Those two and `action` are [batch, N]; action -1 leaves a row out. The errors of the rows
        that are `recent`, bool [batch, N or 1], count as those to expect. Replay has `held`
        transitions. Returns the weights' typical standard deviation.
        """
        rows, agents = np.nonzero((action >= 0) & recent)
        self.residuals.add(self.layout.sharing.owner[agents], np.asarray(error)[rows, agents])
        return self._refit(features, target, error, action, np.int64(held))

    def _weighted_refit(
        self,
        features: tf.Tensor,
        target: tf.Tensor,
        error: tf.Tensor,
        action: tf.Tensor,
        held: tf.Tensor,
    ) -> tf.Tensor:
        sharing, weight = self.layout.sharing, self._weights(error**2)
        if self.settings.tune_noise:
            weighted = losses.group_means(weight * error**2, action >= 0, sharing.membership)
            self.posterior.tune_noise(weighted)
        # Weighted least squares is plain least squares on rows scaled by the weights' roots.
        root, network = tf.sqrt(weight), sharing.owner.astype(np.int32)
        self.posterior.refit(features * root[..., None], target * root, network, action, held)
        return self.posterior.spread()

    def _weights(self, squared_error: tf.Tensor) -> tf.Tensor:
        """How much each row counts under the noise. Both [batch, N]."""
        noise = self.posterior.noise_variance[:, 0], _TAIL_MARGIN * self.outlier_share
        scale, tail = (tf.gather(tf.cast(x, tf.float32), self.layout.sharing.owner) for x in noise)
        return tf.stop_gradient(losses.student_weights(squared_error, scale, tail))

    def _layers(self) -> list[Any]:
        return []
