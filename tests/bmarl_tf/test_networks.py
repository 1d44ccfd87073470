"""Who may see what, Eq. 7's two means, and the networks as ordinary Keras models."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from parts import algorithm_of

from bmarl_tf import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.attention import HEADS
from bmarl_tf.networks.critic_inputs import feed
from bmarl_tf.networks.encoders import Scaler
from bmarl_tf.ops import pooling
from bmarl_tf.training.replay import Transitions

ROLES = ("a", "b", "a")  # Those who share a network need not be neighbours.
TEAM = Team.plain(tuple(f"{r}_{i}" for i, r in enumerate(ROLES)), ROLES, (4,) * 3, (3,) * 3, 1)
OBSERVATION = np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32)
LEGAL, EVERYONE = np.ones((5, 3, 3), bool), np.ones((5, 3), bool)
both_algorithms = pytest.mark.parametrize("algorithm", ["bmarl", "bmarl_plus"])


def built(**settings):
    return algorithm_of(Config(**{"algorithm": "bmarl", "hidden_size": 16} | settings), TEAM)


def inputs(action):
    return {"observation": OBSERVATION, "action": action, "present": EVERYONE}


def changed(before, after):
    """Which agents' outputs differ."""
    return (np.abs(before - after).max((0, 2)) > 1e-5).tolist()


@both_algorithms
def test_features_follow_every_action_but_the_agents_own(algorithm):
    critic = built(algorithm=algorithm).critic
    idle = critic(inputs(np.zeros((5, 3), np.int32)))
    for own in np.eye(3, dtype=bool):
        assert changed(idle, critic(inputs(np.int32([own] * 5)))) == list(~own)


@pytest.mark.parametrize(("env", "slope"), [("rover_tower", 0), ("toys:Shapes", 0.2)])
def test_silenced_features_keep_a_gradient_beyond_the_particle_scenarios(env, slope):
    layer = (critic := built(env=env).critic).get_layer("hidden_0")
    layer.set_weights([0 * layer.kernel, 0 * layer.bias - 1])
    with tf.GradientTape() as tape:
        features = critic(inputs(np.zeros((5, 3), np.int32)))[:, 0]
    np.testing.assert_allclose(features, -slope)
    np.testing.assert_allclose(tape.gradient(features, layer.bias), 5 * slope, rtol=1e-6)


@both_algorithms
def test_an_actor_follows_its_own_observation_alone(algorithm):
    policy = built(algorithm=algorithm).policy
    for own in np.eye(3, dtype=bool):
        moved = OBSERVATION + own[:, None]
        assert changed(policy(OBSERVATION, LEGAL)[0], policy(moved, LEGAL)[0]) == list(own)


@pytest.mark.parametrize(
    ("settings", "owners"),
    [
        ({"share_roles": True}, [0, 1, 0]),
        ({"share_roles": True, "agent_ids": True}, [0, 1, 2]),
        ({}, [0, 1, 2]),
    ],
)
def test_only_a_shared_role_without_ids_acts_alike(settings, owners):
    output = built(**settings).policy(np.tile(OBSERVATION[:, :1], (1, 3, 1)), LEGAL)[0].numpy()[0]
    assert [next(j for j in range(3) if np.allclose(output[j], row)) for row in output] == owners


@given(st.lists(st.booleans(), min_size=4, max_size=4))
def test_both_means_against_a_loop(present):
    encoded, query, key = np.random.default_rng(1).normal(size=(3, 1, 4, 16)).astype(np.float32)
    plain = pooling.mean_of_others(tf.constant(encoded), np.array([present]))
    weighted = pooling.weighted_mean_of_others(encoded, np.array([present]), query, key)
    for i in range(4):
        rest = [j for j in range(4) if j != i and present[j]]
        weights = {j: np.exp(query[0, i] @ key[0, j] / 4) for j in rest}
        mean = sum(encoded[0, j] / len(rest) for j in rest)
        np.testing.assert_allclose(plain[0, i], mean, atol=1e-5)
        expected = sum(w / sum(weights.values()) * encoded[0, j] for j, w in weights.items())
        np.testing.assert_allclose(weighted[0, i], expected, atol=1e-5)


def test_attention_equals_a_loop_over_agents_and_heads():
    critic, seen = built(algorithm="maac", encoder_size=8).critic, OBSERVATION[0]

    def dense(name, values, leaky=True):
        outputs = values @ (layer := critic.get_layer(name)).kernel.numpy() + layer.bias.numpy()
        return np.maximum(outputs, 0.01 * outputs) if leaky else outputs

    each = [dense(f"rep_sa_{j}", np.append(seen[j], [0, 1, 0])) for j in range(3)]
    own, attended = dense("rep_s_1", seen[1]), np.zeros(8)
    for head in (slice(h, None, HEADS) for h in range(HEADS)):
        query = dense("query", own, False)[head]
        weights = np.exp([query @ dense("key", each[j], False)[head] / 2**0.5 for j in (0, 2)])
        attended[head] = weights / weights.sum() @ [dense("value", each[j])[head] for j in (0, 2)]
    features = critic(inputs(np.ones((5, 3), np.int32)))
    expected = dense("hidden_1", np.append(own, attended))
    np.testing.assert_allclose(features[0, 1], expected, atol=1e-6)


@pytest.mark.parametrize("mixer", ["sum", "monotonic", "particles"])
def test_no_output_of_a_mixer_falls_as_an_agents_value_rises(mixer):
    model, rng = built(algorithm="vdn", mixer=mixer).mixers[0], np.random.default_rng(0)
    values, state = (np.float32(rng.normal(0, 5, (800, size))) for size in (3, 12))
    raised = values + np.float32(rng.exponential(size=(800, 3)) * (rng.random((800, 3)) < 0.5))
    gain = model([raised, state]) - model([values, state])
    assert np.min(gain) >= -1e-5 and np.max(gain) > 0


def test_memory_holds_the_last_action_and_stands_still_while_an_agent_is_absent():
    policy, seen = built(algorithm="iql").policy, OBSERVATION[:3, None]

    def unroll(seen, *actions):
        action = np.int32(actions)[:, None, None].repeat(3, 2)
        return policy.unroll(tf.constant(seen), tf.constant(action), tf.zeros((1, 1, 3, 16 + 3)))

    values, memory = unroll(seen, 2, -1, 0)
    assert memory[:, 0, 0, 16:].numpy().tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 1]]
    np.testing.assert_allclose(values[2], unroll(seen[::2], 2, 0)[0][1], atol=1e-6)
    for others in [(2, 2, 0), (1, -1, 0)]:
        assert not np.allclose(values[2], unroll(seen, *others)[0][2], atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "state_size", "follows"),
    [
        ("ippo", 2, [False, False]),
        ("mappo", 0, [True, False]),
        ("mappo", 2, [False, True]),
        ("bmarl_ppo", 2, [True, True]),
        ("bmarl", 2, [True, True]),
        ("maac", 2, [True, True]),
        ("maddpg", 2, [True, True]),
    ],
)
def test_which_critics_see_the_others_and_the_state(algorithm, state_size, follows):
    team = dataclasses.replace(TEAM, state_size=state_size)
    learner = algorithm_of(Config(algorithm=algorithm, hidden_size=16), team)
    critic, zeros = getattr(learner, "context", learner.critic), np.zeros((5, 3), np.int32)
    usual = inputs(zeros) | {"phase": zeros, "global_state": np.zeros((5, 2), "f")}
    moves = {"observation": np.float32([[0], [1], [0]]), "global_state": 1}
    assert follows == [
        changed(feed(critic, **usual), feed(critic, **usual | {k: usual[k] + move}))[0]
        for k, move in moves.items()
    ]


@pytest.mark.parametrize("algorithm", ["bmarl_point", "maac", "maddpg"])
def test_targets_ignore_illegal_actions_and_absent_agents(algorithm):
    learner, seen, ones = built(algorithm=algorithm), OBSERVATION.copy(), np.ones((5, 3), "f")
    legal, present = LEGAL & [True, True, False], EVERYONE & [True, True, False]
    none = np.zeros((5, 3, 0), "f")
    batch = Transitions(
        seen,
        legal,
        np.int32(ones),
        none,
        present,
        ones,
        ones,
        none,
        none,
        seen,
        legal,
        none,
        present,
        none,
        none,
    )

    def target():
        return learner.td_target(tf.nest.map_structure(tf.constant, batch), tf.constant([0, 0]))

    before = target()[:, :2]
    for actor in learner.target_policy.actors:
        actor.get_layer("logits").bias.assign_add([0, 0, 50.0])
    seen[:, 2] += 5
    np.testing.assert_array_equal(target()[:, :2], before)
    seen[:, 1] += 5
    assert not np.allclose(target()[:, 0], before[:, 0])


def test_a_critic_saves_loads_and_prints_a_summary(tmp_path, capsys):
    critic = built(algorithm="bmarl_plus", agent_ids=True).critic
    critic.save(tmp_path / "critic.keras")
    loaded = keras.saving.load_model(tmp_path / "critic.keras")
    given = inputs(np.ones((5, 3), np.int32))
    np.testing.assert_array_equal(loaded(given), critic(given))
    loaded.summary()
    assert "rep_sa_0" in capsys.readouterr().out


def test_scaling_is_standard_nearby_and_keeps_far_values_apart():
    scaler = Scaler(2, "scaling", 10)
    for part in ([[1, 7], [5, 7]], [[1, 7], [5, 7]] * 9):
        scaler.observe(np.float32(part))
    np.testing.assert_allclose(scaler(np.float32([[7, 8], [-17, 7]])), [[2, 1], [-10, 0]])
    far = scaler(np.float32([[3 + 2 * z, 7] for z in (13, 18, 109, 1e6 + 9)])).numpy()[:, 0]
    np.testing.assert_allclose(far, [11.5, 10 + 8 / 3, 19.9, 1010], rtol=1e-5)


def test_scaling_pools_a_role_and_skips_the_absent():
    rng, encoders = np.random.default_rng(0), built(share_roles=True).encoders
    values, present = 1e4 + rng.normal(size=(3, 5, 3, 4)), rng.random((3, 5, 3)) < 0.7
    for part, mask in zip(values, present, strict=True):
        encoders.observe(part, mask)
    pooled = values[:, :, ::2][present[:, :, ::2]]
    np.testing.assert_allclose(encoders.scalers[0].moments.mean, pooled.mean(0))
    np.testing.assert_allclose(encoders.scalers[0].moments.variance, pooled.var(0))
