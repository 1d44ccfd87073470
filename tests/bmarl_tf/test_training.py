"""Budgets, scores, evaluations during training, callbacks and exact resuming."""

import csv
import os
import signal

import numpy as np
import pytest
import toys
from parts import same_metrics, small

import bmarl_tf
from bmarl_tf import UserError
from bmarl_tf.evaluation.match import Match
from bmarl_tf.evaluation.video import write_video
from bmarl_tf.sweeps import plan

TIGHTROPE = {"env": "toys:Tightrope", "steps": 9000, "log_every": 50}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return bmarl_tf.train(small(**TIGHTROPE), tmp_path_factory.mktemp("run"))


def test_returns_lengths_and_infos_show_a_team_that_lasts_longer(run):
    metrics = run.metrics
    assert 9000 <= run.step < 9000 + 32 * 10 and (metrics["reward_per_step"] == 1).all()
    assert metrics["episode_length"][0] < 2 and metrics["episode_length"][-2] > 17
    np.testing.assert_allclose(metrics["reward_per_episode"], metrics["episode_length"])
    assert metrics["info_won"][0] == 0 and metrics["info_won"][-2] > 0.8
    scores = bmarl_tf.evaluate(run, 1e1, greedy=True)
    assert [scores[k] for k in ("team_reward_per_episode", "episode_length", "info_won")] == [
        20,
        20,
        1,
    ]
    assert "info_note" not in metrics


def test_evaluation_is_not_biased_towards_short_episodes(run):
    scores = bmarl_tf.evaluate(run, 2000, random_role="all")
    assert scores["episode_length"] == pytest.approx(1.5, abs=0.06)  # 1 / (2 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": -1}, "episodes must be a whole number from 1"),
        ({"episodes": 0}, "episodes must be a whole number from 1"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"gredy": True}, "did you mean 'greedy'"),
        ({"other_run": "a/folder", "other_role": "a"}, "must come from bmarl_tf.load"),
    ],
)
def test_bad_arguments_to_evaluate_are_named(run, arguments, message):
    with pytest.raises(UserError, match=message):
        bmarl_tf.evaluate(run, **arguments)


def test_evaluating_stopping_and_resuming_mid_episode_change_nothing(run, tmp_path):
    logged = []

    def log_and_stop(status):
        logged.extend(status.new_metrics)
        return status.evaluation.get("info_won", 0) > 0.5

    config = small(eval_every=2000, eval_episodes=20, **TIGHTROPE)
    stopped = bmarl_tf.train(config, tmp_path, [log_and_stop], progress=False)
    assert not stopped.finished and stopped.state["rollout/env/lengths"].max() > 0
    assert [row["episode"] for row in logged] == list(range(50, stopped.episode + 1, 50))
    resumed = bmarl_tf.resume(tmp_path)
    same_metrics(resumed, run)

    with (tmp_path / "evaluations.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["env_steps"]) // 2000 for row in rows] == [1, 2, 3, 4, 4]  # and the end
    best = max(reversed(rows), key=lambda row: float(row["reward_per_episode"]))
    assert bmarl_tf.load(tmp_path, "best").step == int(best["env_steps"])
    with pytest.raises(UserError, match="has no best checkpoint"):
        bmarl_tf.load(run.path, "best")


def test_ctrl_c_saves_and_an_unseeded_environment_is_named_once_and_truncated(tmp_path, caplog):
    config = small("maddpg", env=toys.Unseeded, env_kwargs={"length": 50}, episodes=10)
    with pytest.raises(KeyboardInterrupt):
        bmarl_tf.train(config, tmp_path, [lambda _: os.kill(os.getpid(), signal.SIGINT)])
    assert caplog.text.count("cannot be repeated") == 1
    run = bmarl_tf.resume(tmp_path)
    assert caplog.text.count("cannot be repeated") == 1 and "those are truncated" in caplog.text
    assert run.metrics["episode_length"].tolist() == [50]
    assert "nothing was learned, as the run ended inside its warm-up" in caplog.text


@pytest.mark.parametrize(
    "copies", [{"num_envs": 2, "workers": 2}, pytest.param({"num_envs": 1}, marks=pytest.mark.long)]
)
def test_a_simulator_that_is_one_per_process_is_respected_everywhere(copies, tmp_path, caplog):
    config = small("maddpg", env="toys:Sole", steps=40, eval_every=20, eval_episodes=3, **copies)
    plan.plan({"sole": config}, tmp_path)
    run = bmarl_tf.train(config, tmp_path / "run")
    assert bmarl_tf.evaluate(run, 5)["episode_length"] == 4 and len(run.evaluations["episode"]) == 2
    write_video(Match(run), tmp_path / "sole.gif")
    assert "cannot be repeated" not in caplog.text


def test_threads_that_cannot_be_applied_do_not_stop_a_resume(run, caplog):
    assert bmarl_tf.resume(run.path, threads=2).step == run.step
    assert "threads=2 is not applied" in caplog.text
