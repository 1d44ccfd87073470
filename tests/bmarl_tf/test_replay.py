import numpy as np
import tensorflow as tf

from bmarl_tf.data.episodes import Episodes, Team
from bmarl_tf.data.replay import Replay

TEAM = Team(("a_0",), ("a",), (1,), (2,), 3)


def numbered(first):
    """Two episodes whose observation, action and reward are 10 * episode + step."""
    code = 10 * (first + np.arange(2))[:, None, None] + np.arange(4)[:, None]
    return Episodes(
        observation=code[..., None].astype(np.float32),
        legal=np.ones((2, 4, 1, 2), bool),
        present=np.ones((2, 4, 1), bool),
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
