"""The baselines' losses and networks, against values worked out by hand."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from bmarl_tf import Config
from bmarl_tf.data.episodes import Episodes, Transitions
from bmarl_tf.envs.team import Team
from bmarl_tf.learners.q_learning import as_one_agent
from bmarl_tf.models import categorical, losses
from bmarl_tf.models.actor import RecurrentActor
from bmarl_tf.models.attention import HEADS, Attention
from bmarl_tf.models.heads import CategoricalHead, EnsembleHead
from bmarl_tf.models.mixers import MIXERS
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.runs.loop import LEARNERS

TEAM = Team.plain("abc", "abc", [2] * 3, [3] * 3)
ATOMS = np.float32([-2, -1, 0, 1, 2])
randoms = st.integers(0, 2**32).map(np.random.default_rng)


def column(*values):
    """One agent and one transition: [1, values, 1]."""
    return tf.constant(values, tf.float32)[None, :, None]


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
    projected = losses.atoms_target(reward, discount, column(0.5, 0, 0, 0, 0.5), ATOMS)
    np.testing.assert_allclose(projected[0, :, 0], expected)


@given(randoms)
def test_the_projection_keeps_its_mass_and_within_range_its_mean(rng):
    probabilities = np.float32(rng.dirichlet(np.ones(5), (2, 6))).transpose(0, 2, 1)
    reward, discount = np.float32([rng.uniform(-1, 1, (2, 6)), rng.uniform(0, 0.5, (2, 6))])
    wild = losses.atoms_target(50 * reward, 2 * discount, probabilities, ATOMS).numpy()
    np.testing.assert_allclose(wild.sum(1), 1, rtol=1e-5)
    tame = losses.atoms_target(reward, discount, probabilities, ATOMS).numpy()
    np.testing.assert_allclose(ATOMS @ tame, reward + discount * (ATOMS @ probabilities), atol=1e-5)


def test_the_categorical_head():
    config = Config(algorithm="bmarl_c51", atoms=5, atom_range=1, gamma=0.5)
    head = CategoricalHead(config, Sharing.single(), 2)
    outputs = tf.math.log(np.float32([[0.2] * 5, [0.1, 0.1, 0.1, 0.2, 0.5]]))[None, ..., None]
    np.testing.assert_allclose(head.values(outputs)[0, :, 0], [0, 0.9], atol=1e-6)
    half = tf.constant([[0.5]])
    backup = head.backup(half, half, outputs, tf.math.log(column(0.5, 0.5)), alpha=0.1)
    assert ATOMS @ backup.numpy()[0, :, 0] == pytest.approx(0.5 + 0.5 * (0.45 + 0.1 * np.log(2)))
    loss = head.loss(outputs, [[1]], column(0, 0, 0, 0.5, 0.5))
    np.testing.assert_allclose(loss, -0.5 * np.log(0.2 * 0.5))


def test_each_member_of_the_ensemble_has_its_own_target():
    head = EnsembleHead(Config(algorithm="bmarl_ensemble", members=2), Sharing.single(), 2)
    outputs, half = np.float32([[0, 4], [2, 8]])[None, ..., None], tf.constant([[0.5]])
    backup = head.backup(2 * half, half, outputs, tf.math.log(column(0.5, 0.5)), alpha=0)
    np.testing.assert_allclose(backup[0, :, 0], [1.5, 4])
    np.testing.assert_allclose(head.loss(outputs, [[1]], backup), (0.5**2 + 4**2) / 2)
    np.testing.assert_allclose(head.values(outputs)[0, :, 0], [2, 5])


def test_double_q_lets_the_live_network_choose_among_legal_actions():
    assert losses.double_q(column(9, 5, 1), column(10, 20, 30), column(0, 1, 1) > 0) == 20


def test_the_discrepancy():
    # Across: (1 + 1 + 1 + 1) / 4. Within the first: (0 + 2 + 2 + 0) / 4.
    assert losses.discrepancy(column(0, 2), column(1, 1)) == 2 * 1 - 1 - 0


@given(randoms)
def test_the_discrepancy_is_zero_for_the_same_set_and_otherwise_positive(rng):
    first, second = np.float32(rng.normal(size=(2, 1, 6, 4)))
    np.testing.assert_allclose(losses.discrepancy(first, first[:, ::-1]), 0, atol=1e-6)
    assert np.all(losses.discrepancy(first, second) > 0)


@pytest.mark.parametrize("algorithm", ["vdn", "qmix", "mmd_mix"])
@given(rng=randoms)
def test_no_output_of_a_mixer_falls_as_an_agents_value_rises(algorithm, rng):
    config = Config(algorithm=algorithm, seed=int(rng.integers(2**32)))
    mixer = MIXERS[config.method.part](config, TEAM)
    values, state = (np.float32(rng.normal(0, 5, shape)) for shape in [(3, 20), (1, 6, 20)])
    raised = values + np.float32(rng.exponential(size=(3, 20)) * (rng.random((3, 20)) < 0.5))
    gain = mixer(raised, state) - mixer(values, state)
    assert np.min(gain) >= -1e-5 and np.max(gain) > 0


def test_a_team_earns_the_mean_of_those_present_and_ends_with_the_last():
    action = np.int64([[[0, 0], [0, -1], [-1, -1]]])
    terminated = np.array([[[False, True], [True, False], [False, False]]])
    team = as_one_agent(
        Episodes(None, None, action, np.float32([[[1, 3], [5, 9], [7, 7]]]), terminated)
    )
    assert team.acted.numpy().ravel().tolist() == [True, True, False]
    assert team.reward.numpy().ravel().tolist()[:2] == [2, 5]
    assert team.terminated.numpy().ravel().tolist()[:2] == [False, True]


def test_gumbel_softmax_draws_from_the_policy_and_passes_a_gradient():
    logits = tf.Variable(tf.tile(tf.math.log(column(0.2, 0.8, 5)), [1, 1, 20_000]))
    with tf.GradientTape() as tape:
        log_policy = categorical.log_policy(logits, column(1, 1, 0) > 0)
        drawn = categorical.gumbel_softmax(log_policy, [0, 1])
        first = drawn[0, 0]
    assert set(np.unique(drawn)) == {0, 1}
    np.testing.assert_allclose(np.mean(drawn[0], -1), [0.2, 0.8, 0], atol=0.01)
    assert np.sign(np.mean(tape.gradient(first, logits)[0], -1)).tolist() == [1, -1, 0]


def test_epsilon_is_spread_over_the_legal_actions():
    legal = column(1, 0, 1) > 0
    mixed = categorical.epsilon_greedy(categorical.greedy(column(0, 1, 2)), legal, 0.2)
    np.testing.assert_allclose(np.exp(mixed[0, :, 0]), [0.1, 0, 0.9], rtol=1e-6)


def test_the_recurrent_cell_is_a_gru():
    actor = RecurrentActor(Config(algorithm="iql", hidden_size=4), Sharing.single(), 2, 3)
    cell, rng = keras.layers.GRUCell(4), np.random.default_rng(0)
    cell.build((1, 4))
    swap = np.r_[4:8, 0:4, 8:12]  # Keras has the update gate first.
    kernels = [layer.kernel.numpy()[0, swap].T for layer in (actor.from_input, actor.from_memory)]
    cell.set_weights([*kernels, np.zeros((2, 12))])
    seen, memory = (np.float32(rng.normal(size=(1, size, 5))) for size in (2, 4))
    expected, _ = cell(tf.transpose(tf.nn.relu(actor.first(seen))[0]), [memory[0].T])
    np.testing.assert_allclose(actor(seen, memory)[1][0], np.transpose(expected), atol=1e-6)


def test_memory_stands_still_while_an_agent_is_absent():
    actor = RecurrentActor(Config(algorithm="iql", hidden_size=4), Sharing.single(), 2, 3)
    seen = np.float32(np.random.default_rng(0).normal(size=(3, 1, 2, 1)))
    gap = actor.unroll(seen, np.reshape([True, False, True], (3, 1, 1)))
    np.testing.assert_allclose(gap[2], actor.unroll(seen[::2], np.ones((2, 1, 1), bool))[1])
    assert not np.allclose(gap[2], actor.unroll(seen, np.ones((3, 1, 1), bool))[2])


def test_attention_equals_a_loop_over_agents_and_heads():
    trunk = Attention(Config(algorithm="maac", encoder_size=8, hidden_size=5), TEAM)
    seen, action = np.float32(np.random.default_rng(0).normal(size=(3, 2, 2))), [[0, 1]] * 3

    def dense(layer, agent, inputs, leaky=True):
        outputs = layer.kernel.numpy()[agent % len(layer.kernel.numpy())] @ inputs
        return np.maximum(outputs, 0.01 * outputs) if leaky else outputs

    each = [dense(trunk.rep_sa, j, np.append(seen[j, :, 1], [0, 1, 0])) for j in range(3)]
    own, attended = dense(trunk.rep_s, 1, seen[1, :, 1]), np.zeros(8)
    for head in (slice(h, None, HEADS) for h in range(HEADS)):
        query = dense(trunk.query, 0, own, False)[head]
        weights = np.exp(
            [query @ dense(trunk.key, 0, each[j], False)[head] / 2**0.5 for j in (0, 2)]
        )
        attended[head] = (
            weights / weights.sum() @ [dense(trunk.value, 0, each[j])[head] for j in (0, 2)]
        )
    features = trunk(seen, tf.constant(action), np.ones((3, 2), bool))
    expected = dense(trunk.hidden, 1, np.append(own, attended))
    np.testing.assert_allclose(features[1, :, 1], expected, atol=1e-6)


@pytest.mark.parametrize("algorithm", ["bmarl_point", "maac", "maddpg"])
def test_targets_ignore_illegal_actions_and_absent_agents(algorithm):
    config = Config(algorithm=algorithm)
    learner = LEARNERS[config.method.learner](config, TEAM)
    rng, zeros = np.random.default_rng(0), np.zeros((3, 50), np.float32)
    seen, legal = (
        np.float32(rng.normal(size=(3, 2, 50))),
        np.tile([[[True], [True], [False]]], (3, 1, 50)),
    )
    present = np.tile([[True], [True], [False]], 50)
    batch = Transitions(
        seen, legal, present, np.int32(zeros), zeros, zeros > 0, seen, legal, present, zeros
    )
    before = learner.target(batch, tf.constant([0, 0]))[:2]
    learner.target_actor.logits.bias.assign_add(np.tile(column(0, 0, 50), (3, 1, 1)))
    seen[2] += 5
    np.testing.assert_array_equal(learner.target(batch, tf.constant([0, 0]))[:2], before)
    seen[1] += 5
    assert not np.allclose(learner.target(batch, tf.constant([0, 0]))[0], before[0])
