import numpy as np
import pytest
import tensorflow as tf

from bmarl_tf import UserError
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.data.ragged_replay import RaggedReplay
from bmarl_tf.data.replay import Replay
from bmarl_tf.envs.team import Team

TEAM = Team.plain(("a_0",), ("a",), (1,), (2,), 3)


def numbered(first):
    """Two episodes whose observation, action and reward are 10 * episode + step."""
    code = 10 * (first + np.arange(2))[:, None, None] + np.arange(4)[:, None]
    return Episodes(
        observation=code[..., None].astype(np.float32),
        legal=np.ones((2, 4, 1, 2), bool),
        action=code[:, :3],
        reward=code[:, :3].astype(np.float32),
        terminated=code[:, :3] % 10 == 2,
    )


def test_samples_are_whole_steps_of_the_newest_episodes():
    replay = Replay(TEAM, capacity=4, per_round=2)
    for first, held in [(0, [0, 1]), (2, [0, 1, 2, 3]), (4, [2, 3, 4, 5])]:
        replay.add(numbered(first))
        batch = replay.sample(400, tf.constant([0, first]))
        code = batch.observation[0, 0].numpy()
        assert set(code) == {10 * episode + step for episode in held for step in range(3)}
        np.testing.assert_array_equal(batch.next_observation[0, 0], code + 1)
        np.testing.assert_array_equal(batch.action[0], code)
        np.testing.assert_array_equal(batch.reward[0], code)
        np.testing.assert_array_equal(batch.next_present[0], code % 10 != 2)


def ragged(first, lengths):
    """Padded episodes of these lengths, coded as `numbered` codes them."""
    steps = np.arange(max(lengths) + 1)
    code = (10 * (first + np.arange(len(lengths)))[:, None] + steps)[..., None]
    action = np.where((steps[:-1] < np.array(lengths)[:, None])[..., None], code[:, :-1], -1)
    legal = np.ones((*code.shape, 2), bool)
    return Episodes(np.float32(code[..., None]), legal, action, np.float32(action), action < -1)


def test_ragged_replay_keeps_whole_episodes_and_draws_alike_after_a_refill():
    replay, seed = RaggedReplay(TEAM, capacity=12), tf.constant([0, 1])
    replay.add(ragged(0, [1, 4]))
    replay.add(ragged(2, [2, 3]))  # 14 rows, so the first episode has to go
    assert replay.oldest == 1
    batch = replay.sample(500, seed)
    code = batch.observation[0, 0][batch.present[0]].numpy()
    assert set(code) == {10, 11, 12, 13, 20, 21, 30, 31, 32}
    np.testing.assert_array_equal(batch.next_observation[0, 0][batch.present[0]], code + 1)
    episodes = replay.sample_episodes(50, seed)
    moves = {tuple(action) for action in episodes.action.numpy()[..., 0].tolist()}
    assert moves == {(10, 11, 12, 13), (20, 21, -1, -1), (30, 31, 32, -1)}

    refilled = RaggedReplay(TEAM, capacity=12)
    for (start, _), arrays in replay.segments(1):
        refilled.refill(start, arrays)
    np.testing.assert_equal(*([x.numpy() for x in r.sample(50, seed)] for r in (refilled, replay)))
    with pytest.raises(UserError, match="too small for an episode of 12 steps"):
        replay.add(ragged(4, [12]))
