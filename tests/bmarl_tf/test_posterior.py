"""Eq. 16 against NumPy, by a route that never forms FᵀF."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import optimize, stats

from bmarl_tf.bayes.head import BayesianHead
from bmarl_tf.bayes.posterior import Posterior, count_draws
from bmarl_tf.bayes.residuals import Residuals
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.networks.heads import Layout
from bmarl_tf.networks.sharing import Sharing

WIDTH, ROWS = 6, 90


def by_svd(features, targets, prior, noise):
    """Ridge regression as least squares on rows padded with the prior."""
    design = np.vstack([features.astype(float) / noise**0.5, np.eye(WIDTH) / prior**0.5])
    inverse = np.linalg.pinv(design)
    return inverse[:, : len(targets)] @ targets / noise**0.5, inverse @ inverse.T


def rows(seed=0, condition=1.0):
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]
    features = rng.normal(size=(2, ROWS, WIDTH)) * np.geomspace(1, 1 / condition, WIDTH) @ turn
    targets = rng.normal(size=(2, ROWS)).astype(np.float32)
    action = rng.integers(2, size=(2, ROWS), dtype=np.int32)  # The third is never taken.
    return features.astype(np.float32), targets, action, rng.random((2, ROWS)) < 0.8


def fitted(*batches, held=10**15, **settings):
    posterior = Posterior(PosteriorSettings(refit_size=ROWS, **settings), [3, 3], WIDTH)
    refit = tf.function(posterior.refit)
    for features, targets, action, present in batches:
        refit(
            features, targets, np.int32([[0], [1]]), np.where(present, action, -1), np.int64(held)
        )
    return posterior


def assert_close(seen, expected):
    np.testing.assert_allclose(seen, expected, rtol=0, atol=1e-5 * np.abs(expected).max() + 1e-12)


@pytest.mark.parametrize(("condition", "prior", "noise"), [(1, 0.001, 0.01), (1e5, 1e6, 1e-4)])
def test_mean_and_covariance(condition, prior, noise):
    features, targets, action, present = batch = rows(condition=condition)
    normal = fitted(batch, prior_variance=prior, noise_variance=noise).distribution()
    for agent, taken in np.ndindex(2, 3):
        own = present[agent] & (action[agent] == taken)
        mean, covariance = by_svd(features[agent, own], targets[agent, own], prior, noise)
        assert_close(normal.mean()[agent, taken], mean)
        assert_close(normal.covariance()[agent, taken], covariance)
        assert condition == 1 or taken == 2 or np.linalg.cond(covariance) > 1e9
    assert not normal.mean().numpy()[:, 2].any()
    assert_close(normal.covariance()[0, 2], prior * np.eye(WIDTH))


def test_draws_have_that_mean_and_covariance():
    features, targets, action, present = batch = rows(condition=10)
    posterior = fitted(batch, prior_variance=2.0, noise_variance=0.5)

    @tf.function(jit_compile=True)
    def draws():
        def one(index):
            posterior.draw(tf.stack([0, index]))
            return posterior.drawn[1, 0]

        return tf.map_fn(one, tf.range(20_000), fn_output_signature=tf.float32)

    own = present[1] & (action[1] == 0)
    mean, covariance = by_svd(features[1, own], targets[1, own], 2.0, 0.5)
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws().numpy() - mean).T)
    np.testing.assert_allclose(white.mean(1), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(white), np.eye(WIDTH), atol=0.04)


@pytest.mark.parametrize("forgetting", [0.0, 0.64])
def test_forgetting_weighs_earlier_rows_down(forgetting):
    batches = rows(1), rows(2)
    posterior = fitted(*batches, prior_variance=1.0, noise_variance=0.5, forgetting=forgetting)
    kept = [
        [weight * values[0, present[0] & (action[0] == 1)] for values in (features, targets)]
        for weight, (features, targets, action, present) in zip(
            [forgetting**0.5, 1], batches, strict=True
        )
    ]
    mean, _ = by_svd(*map(np.concatenate, zip(*kept, strict=True)), 1.0, 0.5)
    assert_close(posterior.mean[0, 1], mean)


def test_rows_that_are_replayed_again_and_again_count_once():
    settings = {"prior_variance": 1.0, "noise_variance": 0.5}
    once = fitted(rows(), **settings).distribution().stddev().numpy()[:, :2]
    again = fitted(
        *[rows()] * 100, held=ROWS, forgetting=0.99, count_once=True, **settings
    ).distribution()
    ratio = again.stddev().numpy()[:, :2] / once
    assert ratio.min() >= 1 and ratio.max() < 1.01


def test_the_count_of_draws_matches_drawing_from_a_growing_replay():
    rng, weights, draws = np.random.default_rng(0), np.zeros((20_000, 40)), tf.zeros(2, tf.float64)
    for held in (5, 10, 40):
        weights *= 0.8
        weights[:, :held] += rng.multinomial(12, np.ones(held) / held, len(weights))
        draws = count_draws(draws, 0.8, 12, held)
    np.testing.assert_allclose(draws, [weights[0].sum(), (weights**2).sum(1).mean()], rtol=0.01)


@pytest.mark.parametrize("start", [1e-3, 1e3])
def test_the_tuned_prior_maximises_the_evidence(start):
    features, noise, action, present = rows()
    targets = noise + 2 * features[..., 0]

    def surprise(log_prior):
        own = [present[0] & (action[0] == taken) for taken in range(2)]
        grams = [np.exp(log_prior) * features[0, i] @ features[0, i].T.astype(float) for i in own]
        return -sum(
            stats.multivariate_normal.logpdf(targets[0, i], cov=gram + np.eye(len(gram)))
            for i, gram in zip(own, grams, strict=True)
        )

    batches = [(features, targets, action, present)] * 12
    posterior = fitted(*batches, prior_variance=start, noise_variance=1.0, tune_prior=True)
    best = optimize.minimize_scalar(surprise, bounds=(-5, 5)).x
    assert float(posterior.prior_variance[0, 0]) == pytest.approx(np.exp(best), rel=1e-3)


def test_a_values_deviation_is_that_of_the_distribution():
    posterior, features = fitted(rows(), prior_variance=2.0, noise_variance=0.5), rows(3)[0]
    covariance = posterior.distribution().covariance()
    expected = np.einsum("nki,naij,nkj->kna", features, covariance, features) ** 0.5
    head = BayesianHead(PosteriorSettings(), Layout(Sharing("ab"), [3, 3], WIDTH, 0.9))
    head.posterior = posterior
    assert_close(head.deviations(features.swapaxes(0, 1)), expected)


def test_recent_residuals_give_their_quantiles():
    residuals, errors = Residuals(2, 3e-4), np.random.default_rng(0).laplace(size=(2, 5000))
    errors[0] *= 30
    residuals.add(np.repeat([0, 1], 5000), errors.ravel())
    expected = np.quantile(np.abs(errors), [0.5, 0.9], axis=1).T
    np.testing.assert_allclose(residuals.quantiles(np.array([0.5, 0.9])), expected, rtol=0.02)


def test_tuned_noise_moves_a_tenth_of_the_way():
    posterior = fitted(noise_variance=1.0)
    posterior.tune_noise(tf.constant([3.0, 0.0]))
    np.testing.assert_allclose(posterior.noise_variance[:, 0], [1.2, 0.9])


def test_a_failed_solve_is_reported():
    features, *rest = rows()
    features[0, :, 0] = np.inf
    assert np.isnan(fitted((features, *rest)).draw(tf.constant([0, 0])))
