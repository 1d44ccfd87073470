"""Values and their uncertainty, from Python, in exports and in evaluation; starting from a run."""

import json

import numpy as np
import pytest
import tensorflow as tf
import toys
from PIL import Image
from scipy import stats

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.bayes.best_action import probability_best
from bmarl_tf.state import under
from launch import evaluate, export

SMALL = {"env": "toys:Dice", "algorithm": "bmarl_plus", "hidden_size": 16, "encoder_size": 8}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    # A strong entropy bonus keeps every action in use. It is not paid after the only step.
    config = Config(episodes=2400, num_envs=40, alpha=5, batch_size=32, **SMALL)
    return bmarl_tf.train(config, tmp_path_factory.mktemp("dice"))


def test_probability_best_against_the_closed_form_and_sampling():
    mean = np.float32([[0, 1, 50], [0, 0.002, -1], [3, 3, 3]])
    deviation = np.float32([[3, 4, 1], [0.001, 0.002, 5], [1, 1, 1]])
    legal = np.array([[1, 1, 0], [1, 1, 1], [1, 1, 1]], bool)
    best = probability_best(mean, deviation, legal).numpy()
    np.testing.assert_allclose(best[0], [*stats.norm.cdf([-0.2, 0.2]), 0], atol=2e-3)
    draws = np.random.default_rng(0).normal(mean[1], deviation[1], (10**6, 3))
    np.testing.assert_allclose(best[1], np.bincount(draws.argmax(1)) / 10**6, atol=4e-3)
    np.testing.assert_allclose(best[2], 1 / 3, atol=1e-6)


def test_values_are_the_true_means_and_no_surer_than_the_data_allow(run):
    observations, _ = toys.Dice().reset(seed=0)
    for other in (0, 1):
        mean, std, best = run.values(observations, {"roller": 5, "judge": other})["roller"]
        np.testing.assert_allclose(mean, 100 * other + np.array([0, 30, 300]), atol=12)
        # 2,400 throws of deviation 20, among three actions. Replay drew 10,000 rows.
        assert (std > 20 / 1000**0.5).all() and (std < 6).all()
        assert best[2] == 0 and best[1] > 0.99  # The third is masked.
    with pytest.raises(UserError, match="roller's action 0 is not one of its own"):
        run.values(observations, {"roller": 0, "judge": 0})


def test_the_exported_critic_agrees(run, tmp_path):
    assert export.main([f"--run_dir={run.path}", f"--export_dir={tmp_path}", "--critic"]) == 0
    one = np.ones((2, 1), np.float32)
    served = tf.saved_model.load(tmp_path / "1").signatures["critic"](
        roller_observation=one,
        roller_action_mask=np.float32([[1, 1, 0]] * 2),
        roller_action=np.array([6, 5]),
        roller_present=one[:, 0],
        judge_observation=one,
        judge_action=np.array([1, 0]),
        judge_present=np.float32([1, 0]),
    )
    observations, _ = toys.Dice().reset(seed=0)
    for row, actions in enumerate([{"roller": 6, "judge": 1}, {"roller": 5}]):
        for agent, values in run.values({a: observations[a] for a in actions}, actions).items():
            for name, figures in values._asdict().items():
                np.testing.assert_allclose(served[f"{agent}_{name}"][row], figures, 1e-3, 1e-3)


def test_intervals_cover_what_they_claim_until_the_noise_grows(run, tmp_path, capsys):
    paths = [f"--output={tmp_path}/score.json", f"--calibration={tmp_path}/plot.png"]
    assert evaluate.main([f"--run_dir={run.path}", "--episodes=400", *paths]) == 0
    assert "90% intervals hold" in capsys.readouterr().out
    assert Image.open(tmp_path / "plot.png").width > 400
    usual = json.loads((tmp_path / "score.json").read_text())["calibration"]
    np.testing.assert_allclose(usual["coverage"], usual["levels"], atol=0.07)
    wilder = bmarl_tf.calibrate(run, 400, env_kwargs={"noise": 60})
    assert wilder["coverage"][8] == pytest.approx(2 * stats.norm.cdf(1.645 / 3) - 1, abs=0.07)


@pytest.mark.parametrize("setting", ["prior_from", "weights_from"])
def test_a_run_starts_from_anothers_networks(run, tmp_path, setting):
    new = bmarl_tf.train(Config(episodes=10, seed=1, **{setting: str(run.path)}, **SMALL), tmp_path)
    ours, theirs = (under("algorithm", r.state) for r in (new, run))
    for name in ("policy/actors/0/2", "target_critic/5", "head/posterior/mean"):
        np.testing.assert_array_equal(ours[name], theirs[name])
    gram = "head/posterior/evidence/gram"
    assert (ours[gram] == theirs[gram]).all() == (setting == "prior_from")
    assert ours["optimizer/0"] == 0 and new.episode == 10


def test_a_run_that_does_not_fit_or_has_no_posterior_is_refused(run, tmp_path):
    wider = Config(prior_from=str(run.path), **SMALL | {"hidden_size": 32})
    with pytest.raises(UserError, match="hidden_size is 16 there and 32 here"):
        bmarl_tf.train(wider, tmp_path / "wider")
    assert not (tmp_path / "wider").exists()
    with pytest.raises(UserError, match="needs a posterior with forgetting"):
        Config(algorithm="maac", prior_from=str(run.path))
    point = bmarl_tf.train(Config(episodes=10, head="point", **SMALL), tmp_path / "point")
    with pytest.raises(UserError, match="has no posterior"):
        bmarl_tf.export(point, tmp_path / "export", critic=True)
