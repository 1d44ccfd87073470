"""Faults reach the learner, and never the score."""

import numpy as np
import pytest

import bmarl_tf
from bmarl_tf import Config
from bmarl_tf.runs.loop import Loop


def first_round(env, **faults):
    """The records of a round that comes before any learning, and its episodes in replay."""
    sizes = {"num_envs": 400, "warmup": 400, "buffer_size": 10_000, "hidden_size": 4}
    loop = Loop(Config(env=env, algorithm="maddpg", **sizes, **faults))
    records = loop.round()
    ((_, stored),) = loop.replay.segments(0)
    return records, stored


@pytest.fixture(scope="module", params=["cooperative_communication", "toys:Doors"])
def clean(request):
    return request.param, *first_round(request.param)


def test_bad_rewards_are_learned_from_and_true_ones_scored(clean):
    env, records, stored = clean
    stressed, corrupted = first_round(env, reward_noise=0.5, reward_spikes=0.1)
    np.testing.assert_allclose(stressed, records, rtol=1e-5)
    seen, true = (each["reward"][stored["action"] >= 0] for each in (corrupted, stored))
    np.testing.assert_allclose([np.mean(seen == 100), np.mean(seen == -100)], 0.05, atol=0.015)
    assert (seen - true)[abs(seen) != 100].std() == pytest.approx(0.5, rel=0.06)


def test_noise_is_added_to_real_observations_alone(clean):
    env, _, stored = clean
    _, noisy = first_round(env, observation_noise=2, action_drop=1)
    if env == "toys:Doors":  # Its course does not depend on actions, and it asserts they are legal.
        noise = (noisy["observation"] - stored["observation"])[(stored["action"] >= 0).all(1)]
    else:
        noise = noisy["observation"][:, 0] - stored["observation"][:, 0]
        # With every action dropped nobody moves, though replay has the actions chosen.
        assert np.ptp(noisy["reward"], axis=1).max() == 0 and noisy["action"].max() == 4
    assert noise[:, 1].std() == pytest.approx(2, rel=0.05) and not noise[:, 0, -1].any()


def test_evaluation_keeps_a_runs_faults_unless_told_otherwise(tmp_path):
    config = Config(env="toys:TwoStep", algorithm="maddpg", episodes=10, action_drop=1)
    run = bmarl_tf.train(config, tmp_path)
    assert bmarl_tf.evaluate(run, 50)["episode_interval"] == [7, 7]
    assert bmarl_tf.evaluate(run, 50, action_drop=0)["reward_per_episode"] < 6.5
