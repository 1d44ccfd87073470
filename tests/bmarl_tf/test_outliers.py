"""Faulty rewards are set aside, and rare real ones are not."""

import numpy as np
import pytest
from parts import loop_of

from bmarl_tf import Config
from bmarl_tf.ops.value_scaler import ValueScaler

BULK = np.random.default_rng(0).normal(-1, 0.5, 5000)
RARE = np.arange(5000) % 100 == 7
SIGNS = np.where(np.arange(5000) % 200 == 7, 1, -1)


def scaler_after(rewards, kind, terminated=False):
    scaler = ValueScaler(np.zeros(1, int), 0.0, kind)
    steps = np.float32(rewards), np.broadcast_to(terminated, len(rewards))
    for reward, ended in zip(*(x.reshape(2, -1) for x in steps), strict=True):
        scaler.observe(np.zeros(len(reward), int), reward, ended)
    return scaler


def assert_standardises(scaler, rewards):
    scaled = scaler.reward(np.float32(rewards)[:, None], 0.0)
    np.testing.assert_allclose([scaled.mean(), scaled.std()], [0, 1], atol=1e-4)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_spikes_are_left_out_of_the_scale(unit):
    scaler = scaler_after(unit * np.where(RARE, 100 * SIGNS, BULK), "two_sided")
    assert scaler.outlier_share[0] == 0.01
    assert_standardises(scaler, unit * BULK[~RARE])


@pytest.mark.parametrize(
    ("rewards", "terminated"),
    [
        pytest.param(BULK, False, id="none are rare"),
        pytest.param(np.where(RARE, 100, BULK), False, id="jackpots"),
        pytest.param(np.append(-100, np.where(RARE, 100, BULK)[1:]), False, id="and one crash"),
        pytest.param(np.where(RARE, 100 * SIGNS, BULK), RARE, id="wins and losses"),
        pytest.param(np.where(RARE, SIGNS, -0.01), False, id="sparse"),
    ],
)
def test_rare_real_rewards_count_in_full(rewards, terminated):
    scaler = scaler_after(rewards, "two_sided", terminated)
    assert scaler.outlier_share[0] == 0
    assert_standardises(scaler, rewards)


def test_one_sided_faults_are_left_out_when_asked():
    assert_standardises(scaler_after(np.where(RARE, -999, BULK), "any"), BULK[~RARE])


def test_mixers_keep_spikes_out_of_their_scale():
    task = {"env": "cooperative_communication", "reward_spikes": 0.01, "warmup": 1000}
    loop = loop_of(Config(algorithm="vdn", reward_outliers="two_sided", hidden_size=4, **task))
    for _ in range(20):
        loop.round()
    assert loop.algorithm.value_scaler.deviation < 3  # With the spikes it is about 7.


@pytest.mark.long
def test_the_posterior_and_the_integrator_are_not_thrown_by_spikes():
    # With γ = 0 every value is a reward, and spikes are 200 times the rewards' spread.
    sizes = {"hidden_size": 32, "encoder_size": 32, "batch_size": 64, "buffer_size": 10_000}
    task = {"env": "cooperative_communication", "gamma": 0, "reward_spikes": 0.05}
    task["reward_outliers"] = "two_sided"
    loop = loop_of(Config(algorithm="bmarl_plus", updates_per_episode=3, **task, **sizes))
    for _ in range(40):
        loop.round()
    learner = loop.algorithm
    batch = learner.batch(learner.replay.draw(np.random.default_rng(0), 2000))
    error = np.square(learner.regression_rows(batch, np.int32([0, 0]))[2])
    true = np.abs(batch.reward) < 20
    assert np.mean(~true) > 0.03 and np.mean(error[true]) < 0.25 * np.var(batch.reward[true])
