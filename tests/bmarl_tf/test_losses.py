"""Each equation on numbers worked out by hand: one agent, two actions, one transition."""

import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from bmarl_tf import Config
from bmarl_tf.learners.base import soft_update, step_size
from bmarl_tf.models import losses


def column(*values):
    return tf.constant(values, tf.float32)[None, :, None]


def test_values_are_features_times_each_actions_weights():
    values = losses.action_values(column(1, 2), tf.constant([[[3.0, 4.0], [-1.0, 0.5]]]))
    np.testing.assert_allclose(values, column(11, 0))


@pytest.mark.parametrize("discount", [0.9, 0.0])
def test_soft_target(discount):
    entropy = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)
    log_policy = tf.math.log(column(0.25, 0.75))
    target = losses.soft_target(2.0, discount, column(4, 8), log_policy, alpha=0.5)
    np.testing.assert_allclose(target, 2 + discount * (7 + 0.5 * entropy), rtol=1e-6)


def test_critic_loss_counts_the_taken_action_alone():
    assert losses.critic_loss(column(4, 8), tf.constant([[1]]), 5.0) == 9


def test_actor_gradient_is_the_policy_gradient_and_spares_the_critic():
    logits, values = tf.math.log(column(0.25, 0.75)), column(4, 8)
    with tf.GradientTape() as tape:
        tape.watch([logits, values])
        loss = losses.actor_loss(tf.nn.log_softmax(logits, axis=1), values, alpha=0.5)
    to_logits, to_values = tape.gradient(loss, [logits, values])
    slope = 0.25 * 0.75 * ((0.5 * math.log(0.25) - 4) - (0.5 * math.log(0.75) - 8))
    np.testing.assert_allclose(to_logits, column(slope, -slope), rtol=1e-5)
    assert to_values is None


def test_masked_mean():
    counted = tf.constant([[True, False, True], [False] * 3])
    np.testing.assert_allclose(
        losses.masked_mean(tf.constant([[1.0, 9, 2]] * 2), counted), [1.5, 0]
    )


def test_a_target_moves_a_share_tau_towards_the_live_weight():
    target = keras.Variable(1.0)
    soft_update([target], [keras.Variable(11.0)], tau=0.1)
    assert float(target) == pytest.approx(2.0)


def test_usage_entropy_is_that_of_the_mean_policy_over_the_transitions_that_count():
    # Two sure but unlike choices use both actions evenly; the third transition is padding.
    log_policy = tf.constant([[[0.0, -1e9, 0.0], [-1e9, 0.0, -1e9]]])
    for counted, entropy in [([True, True, False], math.log(2)), ([True, False, True], 0)]:
        found = losses.usage_entropy(log_policy, tf.constant([counted]))
        np.testing.assert_allclose(found, [entropy], atol=1e-6)


def test_the_step_size_shrinks_only_when_asked():
    assert step_size(Config()) == 5e-4
    shrinking = step_size(Config(learning_rate=0.6, decay_updates=100))
    np.testing.assert_allclose([shrinking(t) for t in (0, 100, 200)], [0.6, 0.3, 0.2], rtol=1e-6)
