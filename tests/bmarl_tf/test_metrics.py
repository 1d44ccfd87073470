import math

import numpy as np
import pytest

from bmarl_tf.callbacks.outputs import csv_line
from bmarl_tf.envs.team import Team
from bmarl_tf.training.metrics import Metrics, recent_mean

TEAM = Team.plain("abcd", ["cat", "cat", "cat", "dog"], [1] * 4, [2] * 4)
NAMES = ("length", "entropy", "reward/cat", "reward/dog", "steps/cat", "steps/dog")


def records(*episodes, **more):
    return dict(zip(NAMES, np.transpose(episodes), strict=True)) | more


def test_a_row_by_hand():
    metrics, second = Metrics(TEAM, interval=2), [5, 10, 15, 25, 15, 5]
    metrics.add(records([10, 20, 30, -10, 30, 10]), 1.0)
    assert not len(metrics.rows)
    learned = {"learner/critic_loss": 4, "learner/actor_loss": 6, "learner/entropy": 9}
    metrics.add(records(second, second, info_won=[1, math.nan], **learned), 2.5)
    assert csv_line(metrics.rows.values[0]).startswith("2,15,2.5,1,1,1,0.75,0.5,0,3,4,6,,")
    expected = {"reward_per_episode": 7.5, "reward_per_episode_cat": 7.5, "return_std_dog": 17.5}
    expected |= {"team_reward_per_episode": 30, "episode_length": 7.5, "info_won": 1}
    expected |= {"entropy": 0.5, "learner_entropy": 9}
    assert {name: metrics.rows.last()[name] for name in expected} == pytest.approx(expected)
    last = metrics.with_remainder(3.0)
    assert csv_line(last.values[1]).startswith("3,20,3,2,1,5,0,0.5,0,0,4,6,,")
    assert "info_won" not in last.last() and len(metrics.rows) == 1


def test_the_recent_mean_weighs_a_step_score_by_steps_and_a_return_by_episodes():
    table = {"episode": [100, 200, 250], "env_steps": [1000, 2000, 4000]}
    table |= {"reward_per_step": [9, 1, 4], "reward_per_episode": [9, 1, 4]}
    table = {name: np.array(column) for name, column in table.items()}
    assert recent_mean(table, "reward_per_step", 150) == (3.0, 150)
    assert recent_mean(table, "reward_per_episode", 150) == (2.0, 150)
