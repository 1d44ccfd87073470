"""A Gaussian posterior over the critic's last layer, for each agent and action."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models.heads import Head
from bmarl_tf.models.sharing import Sharing

_NOISE_MEMORY = 0.9
_LEAST_NOISE = 1e-6


def sufficient_statistics(
    features: tf.Tensor, targets: tf.Tensor, group: tf.Tensor, groups: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """FᵀF and FᵀY over the rows of each group, in float64.

    features [rows, width], targets [rows], group int32 [rows], where `groups` or more
    leaves a row out -> [groups, width, width] and [groups, width].
    """
    # Each row is multiplied once, where a mask would multiply it once per action. The
    # shapes then depend on the data, which is why this runs in a graph but not under XLA.
    order = tf.argsort(group, stable=True)
    bounds = tf.searchsorted(tf.gather(group, order), tf.range(groups + 1))

    def products(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = order[bounds[index] : bounds[index + 1]]
        f, y = (tf.cast(tf.gather(x, rows), tf.float64) for x in (features, targets))
        return tf.matmul(f, f, transpose_a=True), tf.linalg.matvec(f, y, transpose_a=True)

    return tf.map_fn(products, tf.range(groups), fn_output_signature=(tf.float64, tf.float64))


def solve(
    gram: tf.Tensor, moment: tf.Tensor, prior_variance: float, noise_variance: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Eq. 16. FᵀF [..., width, width], FᵀY [..., width], σε² [...] -> μ, a lower factor of Cov."""
    identity = tf.eye(gram.shape[-1], dtype=gram.dtype)
    precision = gram / noise_variance[..., None, None] + identity / prior_variance
    # Inverting a Cholesky factor gives an upper factor of Cov, and TFP reads only the lower
    # triangle. Reversing both axes before and after turns one into the other.
    factor = tf.linalg.cholesky(tf.reverse(precision, [-2, -1]))
    inverse = tf.linalg.triangular_solve(factor, identity)
    scale = tf.reverse(tf.linalg.matrix_transpose(inverse), [-2, -1])
    whitened = tf.linalg.matvec(scale, moment / noise_variance[..., None], transpose_a=True)
    return tf.linalg.matvec(scale, whitened), scale


class Posterior(Head):
    """N(μ, Cov) over Eq. 9's weights, [networks, actions, width].

    `target` is the mean, w̄ = μ, and `live` is the latest draw, w.
    """

    def __init__(self, config: Config, team: Team) -> None:
        self._config = config
        super().__init__(sharing := Sharing(team, config.share_roles))
        width = config.hidden_size
        shape = [sharing.networks, team.actions, width]
        self._real = team.real_actions[np.unique(sharing.owner, return_index=True)[1]]
        self.target = tf.Variable(tf.zeros(shape))
        self.live = tf.Variable(tf.zeros(shape))
        self.scale = tf.Variable(config.prior_variance**0.5 * tf.eye(width, batch_shape=shape[:2]))
        self.noise_variance = tf.Variable(np.full([sharing.networks, 1], config.noise_variance))
        # FᵀF and FᵀY, where they outlive a refit.
        self._evidence = {
            name: tf.Variable(tf.zeros(size, tf.float64))
            for name, size in {"gram": [*shape, width], "moment": shape}.items()
            if config.forgetting
        }

    def variables(self) -> dict[str, tf.Variable]:
        own = {"mean": self.target, "drawn": self.live, "scale": self.scale}
        return own | {"noise_variance": self.noise_variance} | self._evidence

    def distribution(self) -> tfp.distributions.MultivariateNormalTriL:
        """Batch shape [networks, actions], event shape [width]. It does not follow refits."""
        return tfp.distributions.MultivariateNormalTriL(self.target.value(), self.scale.value())

    def refit(
        self, features: tf.Tensor, targets: tf.Tensor, action: tf.Tensor, present: tf.Tensor
    ) -> None:
        """Fits to new rows, and to what `forgetting` keeps of earlier ones.

        features [G, rows, width]; targets, action and present [G, rows].
        """
        networks, actions, width = self.target.shape
        network = tf.constant(self._sharing.block_owner, tf.int32)[:, None]
        group = tf.where(present, network * actions + action, networks * actions)
        gram, moment = sufficient_statistics(
            tf.reshape(features, [-1, width]),
            tf.reshape(targets, [-1]),
            tf.reshape(group, [-1]),
            networks * actions,
        )
        gram, moment = tf.reshape(gram, self.scale.shape), tf.reshape(moment, self.target.shape)
        if self._evidence:
            gram, moment = (
                kept.assign(self._config.forgetting * kept + new)
                for kept, new in zip(self._evidence.values(), (gram, moment), strict=True)
            )
        mean, scale = solve(gram, moment, self._config.prior_variance, self.noise_variance)
        self.target.assign(tf.cast(mean, tf.float32))
        self.scale.assign(tf.cast(scale, tf.float32))

    def tune_noise(self, squared_error: tf.Tensor) -> None:
        """Moves σε² towards each network's mean squared residual, given per block, [G]."""
        owner, networks = self._sharing.block_owner, self._sharing.networks
        seen = tf.math.unsorted_segment_mean(tf.cast(squared_error, tf.float64), owner, networks)
        moved = _NOISE_MEMORY * self.noise_variance + (1 - _NOISE_MEMORY) * seen[:, None]
        self.noise_variance.assign(tf.maximum(moved, _LEAST_NOISE))

    def draw(self, seed: tf.Tensor) -> tf.Tensor:
        """Draws w, and returns the weights' typical standard deviation.

        A failed Cholesky raises nothing, so the result is NaN unless the draw is finite.
        """
        drawn = self.live.assign(self.distribution().sample(seed=seed))
        deviation = tf.sqrt(tf.reduce_mean(tf.reduce_sum(tf.square(self.scale), -1), -1))
        spread = tf.reduce_sum(tf.where(self._real, deviation, 0.0)) / self._real.sum()
        return tf.where(tf.reduce_all(tf.math.is_finite(drawn)), spread, np.nan)
