"""A Gaussian posterior over the critic's last layer, for each agent and action."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from bmarl_tf.config import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models import losses
from bmarl_tf.models.heads import Head
from bmarl_tf.models.outliers import Outliers
from bmarl_tf.models.residuals import Residuals
from bmarl_tf.models.sharing import Sharing

_NOISE_MEMORY = 0.9
_LEAST_NOISE = 1e-6
_LEAST_PRIOR = 1e-4
# Student-t noise withstands a share of outliers up to about 1 / ν. A heavier tail than they
# need would also discount real surprises, which slows learning.
_TAIL_MARGIN = 3.0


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
    gram: tf.Tensor, moment: tf.Tensor, prior_variance: tf.Tensor, noise_variance: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Eq. 16. FᵀF [..., width, width], FᵀY [..., width], σ² and σε² [...] -> μ, Cov's factor."""
    identity = tf.eye(gram.shape[-1], dtype=gram.dtype)
    precision = gram / noise_variance[..., None, None] + identity / prior_variance[..., None, None]
    # Inverting a Cholesky factor gives an upper factor of Cov, and TFP reads only the lower
    # triangle. Reversing both axes before and after turns one into the other.
    factor = tf.linalg.cholesky(tf.reverse(precision, [-2, -1]))
    inverse = tf.linalg.triangular_solve(factor, identity)
    scale = tf.reverse(tf.linalg.matrix_transpose(inverse), [-2, -1])
    whitened = tf.linalg.matvec(scale, moment / noise_variance[..., None], transpose_a=True)
    return tf.linalg.matvec(scale, whitened), scale


def likeliest_prior(mean: tf.Tensor, scale: tf.Tensor, prior_variance: tf.Tensor) -> tf.Tensor:
    """MacKay's step towards the σ² with the most evidence: |μ|² per well-determined weight.

    mean [networks, actions, width], Cov's factor, and σ² [networks, 1] -> [networks, 1].
    """
    unresolved = tf.reduce_sum(tf.square(scale), -1) / prior_variance[..., None]
    determined, size = (tf.reduce_sum(x, [1, 2])[:, None] for x in (1 - unresolved, mean**2))
    return tf.where(determined > 1e-6, tf.maximum(size / determined, _LEAST_PRIOR), prior_variance)


def count_draws(draws: tf.Tensor, forgetting: float, new: int, rows: tf.Tensor) -> tf.Tensor:
    """Σc and the expected Σc², for the weights c that transitions have in the kept evidence.

    `draws` [2] holds both before `new` more are drawn, with replacement, from `rows`.
    Evidence scaled by Σc / Σc² is worth (Σc)² / Σc² transitions, never more than there are.
    """
    kept, squares = forgetting * draws[0], forgetting**2 * draws[1]
    repeats = new * (2 * kept + new - 1) / tf.cast(rows, tf.float64)
    return tf.stack([kept + new, squares + new + repeats])


class Posterior(Head):
    """N(μ, Cov) over Eq. 9's weights, [networks, actions, width].

    `target` is the mean, w̄ = μ, and `live` is the latest draw, w. The noise is Gaussian,
    or Student-t while `outliers` finds some.
    """

    def __init__(self, config: Config, team: Team, outliers: Outliers | None = None) -> None:
        self._config, self._outliers = config, outliers
        super().__init__(sharing := Sharing(team, config.share_roles))
        width = config.hidden_size
        shape = [sharing.networks, team.actions, width]
        self._real = team.real_actions[np.unique(sharing.owner, return_index=True)[1]]
        self.target = tf.Variable(tf.zeros(shape))
        self.live = tf.Variable(tf.zeros(shape))
        self.scale = tf.Variable(config.prior_variance**0.5 * tf.eye(width, batch_shape=shape[:2]))
        self.prior_variance, self.noise_variance = (
            tf.Variable(np.full([sharing.networks, 1], variance))
            for variance in (config.prior_variance, config.noise_variance)
        )
        self.residuals = Residuals(sharing, config.noise_variance)
        self._draws = tf.Variable(tf.zeros(2, tf.float64))  # see `count_draws`
        # FᵀF and FᵀY, where they outlive a refit.
        self._evidence = {
            name: tf.Variable(tf.zeros(size, tf.float64))
            for name, size in {"gram": [*shape, width], "moment": shape}.items()
            if config.forgetting
        }

    def variables(self) -> dict[str, tf.Variable]:
        own = {"mean": self.target, "drawn": self.live, "scale": self.scale}
        own |= {"prior_variance": self.prior_variance} if self._config.tune_prior else {}
        own |= {"draws": self._draws} if self._config.count_once else {}
        own |= {"noise_variance": self.noise_variance, "residuals": self.residuals.counts}
        return own | self._evidence

    def distribution(self) -> tfp.distributions.MultivariateNormalTriL:
        """Batch shape [networks, actions], event shape [width]. It does not follow refits."""
        return tfp.distributions.MultivariateNormalTriL(self.target.value(), self.scale.value())

    def deviations(self, features: tf.Tensor) -> tf.Tensor:
        """Q's standard deviation. features [G, width, K'] -> [G, actions, K']."""
        scale = self._sharing.for_blocks(self.scale)
        return tf.sqrt(tf.reduce_sum(tf.einsum("gaij,gik->gajk", scale, features) ** 2, 2))

    def weights(self, squared_error: tf.Tensor) -> tf.Tensor:
        """How much each row counts under the noise. Both [G, K']."""
        if not self._outliers:
            return tf.ones_like(squared_error)
        noise = self.noise_variance, _TAIL_MARGIN * self._outliers.share[:, None]
        scale, tail = (self._sharing.for_blocks(tf.cast(x, tf.float32)) for x in noise)
        return tf.stop_gradient(losses.student_weights(squared_error, scale, tail))

    def loss(self, outputs: tf.Tensor, action: tf.Tensor, backup: tf.Tensor) -> tf.Tensor:
        error = super().loss(outputs, action, backup)
        return self.weights(error) * error

    def refit(
        self,
        features: tf.Tensor,
        targets: tf.Tensor,
        action: tf.Tensor,
        present: tf.Tensor,
        rows: tf.Tensor,
    ) -> None:
        """Fits to new rows, and to what `forgetting` keeps of earlier ones.

        features [G, K', width]; targets, action and present [G, K']. They are `refit_size`
        draws from the `rows` transitions of replay.
        """
        config, (networks, actions, width) = self._config, self.target.shape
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
                kept.assign(config.forgetting * kept + new)
                for kept, new in zip(self._evidence.values(), (gram, moment), strict=True)
            )
        if config.count_once:
            draws = count_draws(self._draws, config.forgetting, config.refit_size, rows)
            worth = tf.minimum(draws[0] / draws[1], 1.0)
            self._draws.assign(draws)
            gram, moment = worth * gram, worth * moment
        mean, scale = solve(gram, moment, self.prior_variance, self.noise_variance)
        if config.tune_prior:
            self.prior_variance.assign(likeliest_prior(mean, scale, self.prior_variance))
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
