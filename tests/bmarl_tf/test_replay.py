"""Transitions, returns and windows, on rows written by hand."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from parts import algorithm_of, trajectory

from bmarl_tf import Config
from bmarl_tf.envs.team import Team
from bmarl_tf.ops.turns import Phase, lambda_returns, turns
from bmarl_tf.training.replay import FIELDS, Replay, Transitions
from bmarl_tf.training.returns import discounted_returns
from bmarl_tf.training.windows import Windows

ONE, TWO = (Team.plain(names, names, [1] * len(names), [2] * len(names)) for names in ("a", "ab"))
# The first agent acts throughout, and is truncated. The second acts, waits while it is paid 2,
# acts again and terminates, and is paid 8 after it has left. A new episode starts in row 5.
LATE = trajectory(
    action=[[0, 1], [0, -1], [0, 1], [0, -1], [-1, -1], [1, 1]],
    reward=[[1, 1], [1, 2], [1, 4], [1, 8], [0, 0], [5, 5]],
    final=[0, 0, 0, 0, 1, 0],
    terminated=[[0, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 0]],
)


def filled(rows, team=TWO, capacity=100, pieces=1, **kind):
    replay = Replay(team, 1, capacity, **kind)
    for part in np.array_split(np.arange(len(rows.final)), pieces):
        replay.refill(replay.end, {name: getattr(rows, name)[part] for name in FIELDS})
    return replay


@pytest.mark.parametrize("pieces", [1, 2, 6])
def test_a_turn_collects_what_comes_until_the_next_however_the_rows_are_cut(pieces):
    batch = filled(LATE, pieces=pieces).transitions(np.array([0, 2, 5]), 0.5, 1)
    assert batch.counted.tolist() == [[True, True], [True, True], [False, False]]
    assert batch.reward[:2].tolist() == [[1, 3], [1, 12]]
    assert batch.discount[:2].tolist() == [[0.5, 0.5], [0.5, 0]]
    assert batch.next_observation[0, :, 0].tolist() == [1, 2]
    assert batch.next_present[:2].tolist() == [[True, True], [True, False]]


def test_several_steps_are_discounted_by_the_agents_own_turns_and_stop_at_the_end():
    counted, reward, discount, end = filled(LATE).returns(np.array([0, 2]), 0.5, 3)
    assert counted.all() and reward.tolist() == [[1.75, 3 + 0.5 * 12], [1.5, 12]]
    assert discount.tolist() == [[0.125, 0], [0.25, 0]]
    assert end[:, 0].tolist() == [3, 4]  # The second is the final row, after truncation.


def test_each_row_may_sum_its_own_number_of_steps():
    replay, rows = filled(LATE), np.array([0, 1])
    assert replay.newest(rows, 0.9).tolist() == [False, True]
    assert replay.returns(rows, 0.5, np.array([1, 3])).reward[:, 0].tolist() == [1, 1.75]


def test_on_policy_returns_agree():
    values = np.full((7, 1, 2), 16, np.float32)
    returns = discounted_returns(LATE, values, 0.5)[:, 0]
    assert returns[[0, 2, 5]].tolist() == [[1.875 + 1, 9], [1.5 + 4, 12], [13, 13]]


def test_phases_and_lambda_returns_follow_each_agents_turns():
    flags = map(tf.constant, (LATE.through("present"), LATE.through("final"), LATE.terminated))
    course = turns(tf.fill([1, 2], int(Phase.UNSTARTED)), *flags, gamma=0.5, td_lambda=0.5)
    acts, waits, left, _ = Phase
    assert course.phase[:, 0, 1].numpy().tolist() == [acts, waits, acts, left, left, acts, acts]
    values = tf.fill([6, 1, 2], 16.0)
    returns = lambda_returns(LATE.reward, course.discount, course.trace, values).numpy()[:, 0]
    # Each of the first agent's is 1 + (16 + the next) / 4, from 1 + 16 / 2 at the truncation.
    assert returns[:4, 0].tolist() == [6.703125, 6.8125, 7.25, 9]
    assert returns[:4, 1].tolist() == [3 + (16 + 12) / 4, 2 + (16 + 12) / 4, 12, 8]


def first_window(rows, limit, n_step):
    windows = Windows(TWO, 1, limit, memory_size=0)
    windows.add(0, rows.step, rows.final, rows.memory)
    batch = windows.batch(filled(rows), np.array([0]), 0.5, n_step)
    return tf.nest.map_structure(tf.constant, batch)


@pytest.mark.parametrize(
    ("td_lambda", "limit", "expected"),
    [
        (0.0, 4, [[9, 11], [9, 12]]),
        (0.5, 4, [[6.703125, 10], [7.25, 12]]),
        (0.5, 3, [[6.8125, 10], [9, 12]]),
    ],
)
def test_a_q_learners_lambda_returns_agree(td_lambda, limit, expected):
    learner = algorithm_of(Config(algorithm="iql", td_lambda=td_lambda, hidden_size=2), TWO)
    target = learner.td_target(first_window(LATE, limit, 1), tf.fill([limit + 1, 1, 2, 1], 16.0))
    assert target.numpy()[[0, 2], 0, :, 0].tolist() == expected


def test_a_window_holds_the_transitions_of_its_rows():
    policy = algorithm_of(Config(algorithm="maddpg", hidden_size=2), TWO).policy
    found = first_window(LATE, 4, 2).transitions(policy)
    expected = filled(LATE).transitions(np.arange(4), 0.5, 2)
    for name, *pair in zip(Transitions._fields, found, expected, strict=True):
        np.testing.assert_array_equal(*pair, name)


def test_a_termination_is_learned_from_before_its_episode_ends():
    rows = trajectory([[0, 0], [0, -1]], [[0, -9], [0, 0]], [0, 0], [[0, 1], [0, 0]])
    counted, reward, discount, _ = filled(rows).returns(np.array([0]), 0.5, 1)
    assert (counted[0, 1], reward[0, 1], discount[0, 1]) == (True, -9, 0)


def test_closed_turns_are_handed_to_the_scaler_with_their_late_rewards():
    agent, reward, ended = Replay(TWO, 1, 100).add(LATE)
    assert (reward[agent == 1].tolist(), ended[agent == 1].tolist()) == ([3, 12], [False, True])


@pytest.mark.parametrize(("terminated", "discount"), [([1, 1], 0), ([0, 1], 0.5)])
def test_a_team_earns_its_agents_mean_and_ends_with_the_last(terminated, discount):
    rows = trajectory([[0, 0], [-1, -1]], [[1, 3], [0, 0]], [0, 1], [terminated, [0, 0]])
    returns = filled(rows, as_team=True).returns(np.array([0]), 0.5, 1)
    assert (returns.reward.item(), returns.discount.item()) == (2, discount)


def episodes(lengths):
    final = np.concatenate([np.arange(length + 1) == length for length in lengths])
    return trajectory(
        -np.int32(final)[:, None], np.arange(len(final))[:, None] * ~final[:, None], final
    )


@given(st.lists(st.integers(1, 9), min_size=8, max_size=12), st.integers(0, 99))
def test_a_full_ring_gives_its_newest_steps_and_draws_alike_after_a_refill(lengths, seed):
    rows = episodes(lengths)
    replay = filled(rows, ONE, capacity=12, pieces=len(rows.final) // 3)
    batch = replay.transitions(replay.draw(np.random.default_rng(seed), 300), 1, 1)
    newest = np.arange(len(rows.final))[-12:]
    assert set(batch.observation.ravel()) == set(newest[~rows.final[newest, 0]])
    assert replay.steps == (~rows.final[newest]).sum()
    np.testing.assert_array_equal(batch.next_observation, batch.observation + 1)
    np.testing.assert_array_equal(batch.reward, batch.observation[..., 0])

    refilled = Replay(ONE, 1, 12)
    for (start, _), arrays in replay.segments(0):
        refilled.refill(start, arrays)
    again = refilled.transitions(refilled.draw(np.random.default_rng(seed), 300), 1, 1)
    np.testing.assert_equal(again, batch)


def test_replay_takes_memory_only_as_it_fills():
    replay = filled(episodes([50, 49]), ONE, capacity=10**12)
    assert sum(values.nbytes for values in replay._rows.values()) < 2 * 101 * ONE.step_bytes


def test_windows_tile_an_episode_and_start_from_the_memory_that_was_played():
    rows, windows = episodes([6, 2]), Windows(ONE, 1, limit=4, memory_size=1)
    windows.add(0, rows.step, rows.final, 100 + rows.observation)
    rng = np.random.default_rng(0)
    replay = filled(rows, ONE)
    batch = windows.batch(replay, windows.draw(replay, rng, 1, 60), gamma=0.5, n_step=3)
    found = {
        (
            *batch.observation[0, :4, i, 0, 0][batch.counted[0, :, i, 0]].tolist(),
            batch.memory[0, 0, i].item(),
        ): batch.end[0, :, i, 0][batch.counted[0, :, i, 0]].tolist()
        for i in range(60)
    }
    assert found == {(0, 1, 2, 3, 0): [3, 4, 4, 4], (4, 5, 104): [2, 2], (7, 8, 0): [2, 2]}
