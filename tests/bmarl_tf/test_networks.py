"""Who may see what, and Eq. 7's two means."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from bmarl_tf import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.models import categorical, pooling
from bmarl_tf.models.integrator import Integrator
from bmarl_tf.models.policy import Policy
from bmarl_tf.models.scaling import Moments
from bmarl_tf.models.sharing import Sharing

ROLES = ("a", "a", "a", "a", "b", "b")
TEAM = Team.plain(tuple(f"{r}_{i}" for i, r in enumerate(ROLES)), ROLES, (4,) * 6, (3,) * 6, 1)
OBSERVATION = np.random.default_rng(0).normal(size=(6, 4, 5)).astype(np.float32)
LEGAL = np.ones((6, 3, OBSERVATION.shape[-1]), bool)
both_algorithms = pytest.mark.parametrize("algorithm", ["bmarl", "bmarl_plus"])


def changed(before, after):
    """Which agents' outputs differ."""
    return (np.abs(before - after).max((1, 2)) > 1e-5).tolist()


@both_algorithms
def test_features_follow_every_action_but_the_agents_own(algorithm):
    config = Config(algorithm=algorithm)
    integrator, sharing = Integrator(config, TEAM), Sharing(TEAM, config.share_roles)

    def features(action):
        inputs = OBSERVATION, action.astype(np.int32), np.ones((6, 5), bool)
        return sharing.unfold(integrator(*map(sharing.fold, inputs))).numpy()

    idle = features(np.zeros((6, 5)))
    for own in np.eye(6, dtype=bool):
        assert changed(idle, features(np.outer(own, np.ones(5)))) == list(~own)


@pytest.mark.parametrize(("env", "slope"), [("rover_tower", 0), ("toys:Shapes", 0.2)])
def test_silenced_features_keep_a_gradient_on_outside_environments(env, slope):
    integrator = Integrator(Config(env=env), TEAM)
    layer = integrator.hidden
    layer.kernel.assign(0 * layer.kernel)
    layer.bias.assign(layer.bias - 1)
    with tf.GradientTape() as tape:
        features = integrator(OBSERVATION, np.zeros((6, 5), np.int32), np.ones((6, 5), bool))
    np.testing.assert_allclose(features, -slope)
    np.testing.assert_allclose(tape.gradient(features, layer.bias), 5 * slope, rtol=1e-6)


@both_algorithms
def test_an_actor_follows_its_own_observation_alone(algorithm):
    policy, legal = Policy(Config(algorithm=algorithm), TEAM), LEGAL
    for own in np.eye(6, dtype=bool):
        moved = OBSERVATION + own[:, None, None]
        assert changed(policy(OBSERVATION, legal, None)[0], policy(moved, legal, None)[0]) == list(
            own
        )


@pytest.mark.parametrize(("share", "owners"), [(True, [0, 0, 0, 0, 4, 4]), (False, range(6))])
def test_only_a_shared_role_acts_alike(share, owners):
    same = np.tile(OBSERVATION[:1], (6, 1, 1))
    output = Policy(Config(share_roles=share), TEAM)(same, LEGAL, None)[0].numpy()
    first_alike = [next(j for j in range(6) if np.allclose(output[j], row)) for row in output]
    assert first_alike == list(owners)


@given(st.lists(st.booleans(), min_size=4, max_size=4))
def test_both_means_against_a_loop(present):
    rng = np.random.default_rng(1)
    encoded, query, key = rng.normal(size=(3, 4, pooling.KEY_SIZE, 1)).astype(np.float32)
    mask = np.array(present)[:, None]
    plain = pooling.mean_of_others(tf.constant(encoded), mask)
    weighted = pooling.weighted_mean_of_others(tf.constant(encoded), mask, query, key)
    for i in range(4):
        rest = [j for j in range(4) if j != i and present[j]]
        weights = {j: np.exp(np.vdot(query[i], key[j]) / 4) for j in rest}
        np.testing.assert_allclose(plain[i], sum(encoded[j] / len(rest) for j in rest), atol=1e-5)
        expected = sum(w / sum(weights.values()) * encoded[j] for j, w in weights.items())
        np.testing.assert_allclose(weighted[i], expected, atol=1e-5)


def test_draws_follow_the_policy_and_are_never_illegal():
    legal = np.array([False, True, True, False])[None, :, None]
    logits = tf.math.log(np.array([9, 1, 3, 9], np.float32))[None, :, None]
    uniform = np.append(np.arange(999) / 1000, 1 - 2**-24).astype(np.float32)[None]
    drawn = categorical.sample(categorical.log_policy(logits, legal), uniform)
    counts = np.bincount(drawn[0], minlength=4)
    assert counts[0] == counts[3] == 0 and abs(counts[1] - 250) <= 1


def test_running_moments_pool_a_role_and_skip_the_absent():
    rng = np.random.default_rng(0)
    values, counted = 1e4 + rng.normal(size=(3, 2, 5, 6, 1)), rng.random((3, 2, 5, 6)) < 0.7
    moments = Moments(Sharing(TEAM, True), 1)
    for part, mask in zip(values, counted, strict=True):
        moments.add(part, mask)
    pooled = values[..., :4, 0][counted[..., :4]]
    np.testing.assert_allclose(moments.mean[:4], pooled.mean())
    np.testing.assert_allclose(moments.variance[:4], pooled.var())
