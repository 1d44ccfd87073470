"""The whole learner, on tasks whose answers are known."""

import numpy as np
import pytest
import tensorflow as tf

from bmarl_tf import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.data.replay import Replay
from bmarl_tf.envs.team import Team
from bmarl_tf.learners.soft_actor_critic import SoftActorCritic
from bmarl_tf.runs.loop import Loop


@pytest.mark.parametrize("head", ["bayesian", "point"])
def test_a_reward_of_one_is_worth_ten_under_truncation_and_one_under_termination(head):
    team = Team.plain(("a_0",), ("a",), (1,), (2,), 1)
    config = Config(gamma=0.9, alpha=0, hidden_size=16, tau=0.1, learning_rate=3e-3, head=head)
    learner, replay = SoftActorCritic(config, team), Replay(team, 2, 2)
    the_state = tf.ones((1, 1, 1)), tf.zeros((1, 1), tf.int32), tf.ones((1, 1), bool)
    for terminated, worth in [(False, 10), (True, 1)]:
        # The scalers see no episode, so the value comes from bootstrapping and not an offset.
        replay.add(
            Episodes(
                observation=np.ones((2, 2, 1, 1), np.float32),
                legal=np.ones((2, 2, 1, 2), bool),
                action=np.array([[[0]], [[1]]]),
                reward=np.ones((2, 1, 1), np.float32),
                terminated=np.full((2, 1, 1), terminated),
            )
        )
        for round_ in range(150):
            learner.refresh(replay, 0, 1, tf.constant([0, round_]))
            learner.update(replay, tf.constant(10), tf.constant([1, round_]))
        values = tf.matmul(learner.head.target, learner.trunk(*the_state))
        np.testing.assert_allclose(learner.value_scaler.value(values), worth, rtol=0.02)


@pytest.mark.parametrize(
    ("algorithm", "episodes", "least"), [("bmarl", 1500, -0.8), ("bmarl_plus", 1400, -0.7)]
)
def test_cooperative_communication_is_learned_without_retracing(algorithm, episodes, least):
    loop = Loop(Config(env="cooperative_communication", algorithm=algorithm, buffer_size=30_000))
    records = np.concatenate([loop.round() for _ in range(episodes // 10)])
    reward = records[:, 2] / records[:, 4]
    assert reward[:50].mean() < -1.2  # Random play scores -1.65.
    assert reward[-300:].mean() > least

    learner = loop.learner
    compiled = [loop._play, learner._update, learner._refit, learner._draw]
    assert [function.experimental_get_tracing_count() for function in compiled] == [1] * 4
    # The updates go through a draw, which is near the mean but is not the mean.
    gap = (learner.posterior.live - learner.posterior.target).numpy()
    assert 0.5 < gap[1].std() / records[-1, -1] < 2
