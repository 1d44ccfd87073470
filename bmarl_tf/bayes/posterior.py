"""Bayesian linear regression in closed form, for each network and action."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from bmarl_tf import memory
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.state import Stateful

_NOISE_MEMORY = 0.9
_LEAST_NOISE = 1e-6
_LEAST_PRIOR = 1e-4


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


class Posterior(Stateful):
    """N(μ, Cov) over weights [networks, actions, width]. `actions` gives each network's count."""

    def __init__(self, settings: PosteriorSettings, actions: Sequence[int], width: int) -> None:
        self._settings, shape = settings, [len(actions), max(actions), width]
        self._real = np.arange(max(actions)) < np.array(actions)[:, None]
        # The factor, the evidence, a checkpoint's copy, and the float64 systems of a refit.
        self._bytes = int(np.prod(shape)) * width * (56 if settings.forgetting else 40)
        memory.require(self.memory_needs())
        self.mean, self.drawn = tf.Variable(tf.zeros(shape)), tf.Variable(tf.zeros(shape))
        identity = tf.eye(width, batch_shape=shape[:2])
        self.scale = tf.Variable(settings.prior_variance**0.5 * identity)
        self.prior_variance, self.noise_variance = (
            tf.Variable(np.full([len(actions), 1], variance))
            for variance in (settings.prior_variance, settings.noise_variance)
        )
        self.draws = tf.Variable(tf.zeros(2, tf.float64))  # see `count_draws`
        # FᵀF and FᵀY, where they outlive a refit.
        self.evidence = {
            name: tf.Variable(tf.zeros(size, tf.float64))
            for name, size in {"gram": [*shape, width], "moment": shape}.items()
            if settings.forgetting
        }

    def memory_needs(self) -> dict[str, int]:
        return {"the posterior; lower hidden_size or the number of actions": self._bytes}

    def distribution(self) -> tfp.distributions.MultivariateNormalTriL:
        """Batch shape [networks, actions], event shape [width]. It does not follow refits."""
        return tfp.distributions.MultivariateNormalTriL(self.mean.value(), self.scale.value())

    def deviations(self, features: tf.Tensor, network: int) -> tf.Tensor:
        """That of each action's value. features [rows, width] -> [rows, actions]."""
        return tf.norm(tf.einsum("ri,aij->raj", features, self.scale[network]), axis=-1)

    def refit(
        self,
        features: tf.Tensor,
        targets: tf.Tensor,
        network: tf.Tensor,
        action: tf.Tensor,
        held: tf.Tensor,
    ) -> None:
        """Fits to new rows, and to what `forgetting` keeps of earlier ones.

        features [..., width]; targets, network and action [...], where action -1 leaves a row
        out. They are `refit_size` draws from the `held` transitions of replay.
        """
        settings, (networks, actions, width) = self._settings, self.mean.shape
        group = tf.where(action >= 0, network * actions + action, networks * actions)
        gram, moment = sufficient_statistics(
            tf.reshape(features, [-1, width]),
            tf.reshape(targets, [-1]),
            tf.reshape(group, [-1]),
            networks * actions,
        )
        gram, moment = tf.reshape(gram, self.scale.shape), tf.reshape(moment, self.mean.shape)
        if self.evidence:
            gram, moment = (
                kept.assign(settings.forgetting * kept + new)
                for kept, new in zip(self.evidence.values(), (gram, moment), strict=True)
            )
        if settings.count_once:
            draws = count_draws(self.draws, settings.forgetting, settings.refit_size, held)
            worth = tf.minimum(draws[0] / draws[1], 1.0)
            self.draws.assign(draws)
            gram, moment = worth * gram, worth * moment
        mean, scale = solve(gram, moment, self.prior_variance, self.noise_variance)
        if settings.tune_prior:
            self.prior_variance.assign(likeliest_prior(mean, scale, self.prior_variance))
        self.mean.assign(tf.cast(mean, tf.float32))
        self.scale.assign(tf.cast(scale, tf.float32))

    def tune_noise(self, squared_error: tf.Tensor) -> None:
        """Moves σε² towards each network's mean squared residual, [networks]."""
        seen = tf.cast(squared_error, tf.float64)[:, None]
        moved = _NOISE_MEMORY * self.noise_variance + (1 - _NOISE_MEMORY) * seen
        self.noise_variance.assign(tf.maximum(moved, _LEAST_NOISE))

    def draw(self, seed: tf.Tensor) -> tf.Tensor:
        """Draws w, and returns the weights' typical standard deviation.

        A failed Cholesky raises nothing, so the result is NaN unless the draw is finite.
        """
        drawn = self.drawn.assign(self.distribution().sample(seed=seed))
        return tf.where(tf.reduce_all(tf.math.is_finite(drawn)), self.spread(), np.nan)

    def spread(self) -> tf.Tensor:
        """The weights' typical standard deviation."""
        deviation = tf.sqrt(tf.reduce_mean(tf.reduce_sum(tf.square(self.scale), -1), -1))
        return tf.reduce_sum(tf.where(self._real, deviation, 0.0)) / self._real.sum()
