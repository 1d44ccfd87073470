"""Faulty rewards are set aside, and rare real ones are not."""

import numpy as np
import pytest
import tensorflow as tf

from bmarl_tf import Config
from bmarl_tf.data.episodes import Episodes
from bmarl_tf.envs.team import Team
from bmarl_tf.models import losses
from bmarl_tf.models.scaling import ValueScaler
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.runs.loop import Loop

TEAM = Team.plain(("a_0",), ("a",), (1,), (2,), 1)
BULK = np.random.default_rng(0).normal(-1, 0.5, 5000)
RARE = np.arange(5000) % 100 == 7
SIGNS = np.where(np.arange(5000) % 200 == 7, 1, -1)


def scaler_after(rewards, kind, terminated=False):
    scaler = ValueScaler(Sharing(TEAM, False), 0.0, kind)
    steps = np.float32(rewards), np.broadcast_to(terminated, len(rewards))
    for reward, ended in zip(*(x.reshape(2, 1, -1, 1) for x in steps), strict=True):
        scaler.observe(Episodes(None, None, np.zeros(reward.shape, int), reward, ended))
    return scaler


def assert_standardises(scaler, rewards):
    scaled = scaler.reward(np.float32(rewards)[None], 0.0).numpy()
    np.testing.assert_allclose([scaled.mean(), scaled.std()], [0, 1], atol=1e-4)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_spikes_are_left_out_of_the_scale(unit):
    scaler = scaler_after(unit * np.where(RARE, 100 * SIGNS, BULK), "two_sided")
    assert scaler.outliers.share[0] == 0.01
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
    assert scaler.outliers.share[0] == 0
    assert_standardises(scaler, rewards)


def test_one_sided_faults_are_left_out_when_asked():
    assert_standardises(scaler_after(np.where(RARE, -999, BULK), "any"), BULK[~RARE])


def test_huber_and_student_weights_by_hand():
    error = tf.constant([0.0, 1, 25])
    np.testing.assert_allclose(losses.huber(error, 2), [0, 1, 16])
    np.testing.assert_allclose(losses.student_weights(error, 0.25, 1 / 4), [5 / 4, 5 / 8, 5 / 104])


def test_the_posterior_and_the_integrator_are_not_thrown_by_spikes():
    # With γ = 0 every value is a reward, and spikes are 200 times the rewards' spread.
    sizes = {"hidden_size": 32, "encoder_size": 32, "batch_size": 64, "buffer_size": 10_000}
    task = {"env": "cooperative_communication", "gamma": 0, "reward_spikes": 0.05}
    loop = Loop(Config(algorithm="bmarl_plus", updates_per_episode=3, **task, **sizes))
    for _ in range(40):
        loop.round()
    learner, posterior = loop.learner, loop.learner.posterior
    batch = learner.prepared(loop.replay.sample(2000, tf.constant([0, 0])))
    features = learner.trunk(batch.observation, batch.action, batch.present)
    error = losses.critic_loss(
        posterior.outputs(features, posterior.target), batch.action, batch.reward
    )
    true = np.abs(batch.reward) < 20
    assert np.mean(~true) > 0.03 and np.mean(error[true]) < 0.25 * np.var(batch.reward[true])
