"""Each equation on numbers worked out by hand."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from bmarl_tf import Config
from bmarl_tf.algorithms.off_policy import soft_update
from bmarl_tf.algorithms.optimizer import adam
from bmarl_tf.networks.heads import Layout
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.ops import distributions, losses

ATOMS = np.float32([-2, -1, 0, 1, 2])
randoms = st.integers(0, 2**32).map(np.random.default_rng)


def row(*values):
    """One transition of one agent: [1, 1, values]."""
    return tf.constant(values, tf.float32)[None, None]


def head_of(**settings):
    config = Config(algorithm="bmarl", **settings)
    return config.build("head", Layout(Sharing("a"), [2], 1, config.gamma))


def test_values_are_features_times_each_actions_weights():
    values = losses.action_values([[1.0, 2.0]], [[3.0, 4.0], [-1.0, 0.5]])
    np.testing.assert_allclose(values, [[11, 0]])


@pytest.mark.parametrize("discount", [0.9, 0.0])
def test_soft_target(discount):
    entropy = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)
    target = losses.soft_target(2.0, discount, row(4, 8), tf.math.log(row(0.25, 0.75)), alpha=0.5)
    np.testing.assert_allclose(target, 2 + discount * (7 + 0.5 * entropy), rtol=1e-6)


@pytest.mark.parametrize(("delta", "loss"), [(0, 25), (2, 16), (6, 25)])
def test_the_point_heads_loss_counts_the_taken_action_alone(delta, loss):
    head = head_of(head="point", huber_delta=delta)
    assert head.loss(head.taken(row(4, 8)[..., None], [[1]]), row(3)) == loss


def test_actor_gradient_is_the_policy_gradient_and_spares_the_critic():
    logits, values = tf.math.log(row(0.25, 0.75)), row(4, 8)
    with tf.GradientTape() as tape:
        tape.watch([logits, values])
        loss = losses.actor_loss(tf.nn.log_softmax(logits), values, alpha=0.5)
    to_logits, to_values = tape.gradient(loss, [logits, values])
    slope = 0.25 * 0.75 * ((0.5 * math.log(0.25) - 4) - (0.5 * math.log(0.75) - 8))
    np.testing.assert_allclose(to_logits, row(slope, -slope), rtol=1e-5)
    assert to_values is None


def test_recovery_pushes_a_better_legal_action_however_unlikely_it_is():
    logits, legal = tf.Variable(row(0, -30, -30, 0)), row(1, 1, 1, 0) > 0
    with tf.GradientTape() as tape:
        loss = losses.recovery_loss(distributions.log_policy(logits, legal), row(1, 3, 0, 9))
    np.testing.assert_allclose(tape.gradient(loss, logits), row(4 / 3, -4 / 3, 0, 0), atol=1e-6)
    assert losses.recovery_loss(distributions.log_policy(logits, legal), row(3, 1, 0, 9)) < 1e-6


def test_each_groups_mean_is_over_its_own_rows_that_count():
    values = tf.constant([[1.0, 9, 7, 5], [9, 2, 3, 5]])
    counted = np.array([[1, 0, 1, 0], [0, 1, 1, 0]], bool)
    means = losses.group_means(values, counted, Sharing("aabc").membership)
    np.testing.assert_allclose(means, [1.5, 5, 0])


def test_a_target_moves_a_share_tau_towards_the_live_weight():
    target = keras.Variable(1.0)
    soft_update([target], [keras.Variable(11.0)], tau=0.1)
    assert float(target) == pytest.approx(2.0)


def test_usage_entropy_and_student_weights():
    entropy = losses.usage_entropy(tf.constant([[0.5, 0.5], [1, 0]]))
    np.testing.assert_allclose(entropy, [math.log(2), 0], atol=1e-6)
    weights = losses.student_weights(tf.constant([0.0, 1, 25]), 0.25, 1 / 4)
    np.testing.assert_allclose(weights, [5 / 4, 5 / 8, 5 / 104])


def test_the_step_size_shrinks_only_when_asked():
    def size(updates, **settings):
        optimizer = adam(Config(algorithm="bmarl", **settings), [], None)
        optimizer.iterations.assign(updates)
        return float(optimizer.learning_rate)

    sizes = [size(updates, learning_rate=0.6, decay_updates=100) for updates in (0, 100, 200)]
    np.testing.assert_allclose([size(999), *sizes], [5e-4, 0.6, 0.3, 0.2], rtol=1e-6)


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0.25, 0.5, [0, 0.375, 0.125, 0.375, 0.125]),  # -2 goes to -0.75, and 2 to 1.25
        (1.5, 1, [0, 0.25, 0.25, 0, 0.5]),  # 3.5 is clipped
        (-1, 0, [0, 1, 0, 0, 0]),  # exactly on an atom
    ],
)
def test_the_projection(reward, discount, expected):
    reward, discount = np.float32([[[reward]], [[discount]]])
    projected = losses.atoms_target(reward, discount, row(0.5, 0, 0, 0, 0.5), ATOMS)
    np.testing.assert_allclose(projected[0, 0], expected)


@given(randoms)
def test_the_projection_keeps_its_mass_and_within_range_its_mean(rng):
    probabilities = np.float32(rng.dirichlet(np.ones(5), (2, 6)))
    reward, discount = np.float32([rng.uniform(-1, 1, (2, 6)), rng.uniform(0, 0.5, (2, 6))])
    wild = losses.atoms_target(50 * reward, 2 * discount, probabilities, ATOMS).numpy()
    np.testing.assert_allclose(wild.sum(-1), 1, rtol=1e-5)
    tame = losses.atoms_target(reward, discount, probabilities, ATOMS).numpy()
    np.testing.assert_allclose(tame @ ATOMS, reward + discount * (probabilities @ ATOMS), atol=1e-5)


def test_the_categorical_head():
    head = head_of(head="categorical", atoms=5, atom_range=1, gamma=0.5)
    outputs = tf.math.log(row([0.2] * 5, [0.1, 0.1, 0.1, 0.2, 0.5]))
    np.testing.assert_allclose(head.values(outputs), row(0, 0.9), atol=1e-6)
    half = tf.constant([[0.5]])
    target = head.target(half, half, outputs, tf.math.log(row(0.5, 0.5)), alpha=0.1)
    assert target.numpy()[0, 0] @ ATOMS == pytest.approx(0.5 + 0.5 * (0.45 + 0.1 * np.log(2)))
    loss = head.loss(head.taken(outputs, [[1]]), row(0, 0, 0, 0.5, 0.5))
    np.testing.assert_allclose(loss, -0.5 * np.log(0.2 * 0.5), rtol=1e-6)


def test_each_member_of_the_ensemble_has_its_own_target():
    head, half = head_of(head="ensemble", members=2), tf.constant([[0.5]])
    outputs = row([0, 4], [2, 8])
    target = head.target(2 * half, half, outputs, tf.math.log(row(0.5, 0.5)), alpha=0)
    np.testing.assert_allclose(target, row(1.5, 4))
    np.testing.assert_allclose(head.loss(head.taken(outputs, [[1]]), target), (0.5**2 + 4**2) / 2)
    np.testing.assert_allclose(head.values(outputs), row(2, 5))


def test_double_q_lets_the_live_network_choose_among_legal_actions():
    assert losses.double_q(row(9, 5, 1), row(10, 20, 30), row(0, 1, 1) > 0) == 20


def test_the_discrepancy():
    # Across: (1 + 1 + 1 + 1) / 4. Within the first: (0 + 2 + 2 + 0) / 4.
    assert losses.discrepancy(row(0, 2), row(1, 1)) == 2 * 1 - 1 - 0


@given(randoms)
def test_the_discrepancy_is_zero_for_the_same_set_and_otherwise_positive(rng):
    first, second = np.float32(rng.normal(size=(2, 4, 6)))
    np.testing.assert_allclose(losses.discrepancy(first, first[:, ::-1]), 0, atol=1e-6)
    assert np.all(losses.discrepancy(first, second) > 0)


def test_draws_follow_the_policy_and_are_never_illegal():
    logits = tf.tile(tf.math.log(row(9, 1, 3, 9)), [20_000, 1, 1])
    drawn = distributions.sample(distributions.log_policy(logits, row(0, 1, 1, 0) > 0), [0, 1])
    counts = np.bincount(drawn[:, 0], minlength=4)
    assert counts[0] == counts[3] == 0 and abs(counts[1] - 5000) < 200


def test_gumbel_softmax_draws_from_the_policy_and_passes_a_gradient():
    logits = tf.Variable(tf.tile(tf.math.log(row(0.2, 0.8, 5)), [20_000, 1, 1]))
    with tf.GradientTape() as tape:
        log_policy = distributions.log_policy(logits, row(1, 1, 0) > 0)
        drawn = distributions.gumbel_softmax(log_policy, [0, 1])
        first = drawn[..., 0]
    assert set(np.unique(drawn)) == {0, 1}
    np.testing.assert_allclose(np.mean(drawn, (0, 1)), [0.2, 0.8, 0], atol=0.01)
    assert np.sign(np.mean(tape.gradient(first, logits), (0, 1))).tolist() == [1, -1, 0]


def test_epsilon_is_spread_over_the_legal_actions():
    mixed = distributions.epsilon_greedy(row(0, 5, 2), row(1, 0, 1) > 0, 0.2)
    np.testing.assert_allclose(np.exp(mixed), row(0.1, 0, 0.9), rtol=1e-6)
