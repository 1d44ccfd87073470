"""Turn-based environments, and zero-sum games."""

import shutil

import numpy as np
import pytest
import rich_toys
from parts import same_metrics, small

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.envs.copies import Copies
from bmarl_tf.envs.make import make_env
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.report import reading

TICTACTOE = "pettingzoo.classic.tictactoe_v3:env"
NIM = {"env": "rich_toys:Nim", "hidden_size": 16, "critic_size": 16, "eval_every": 3000}


def test_each_move_is_a_step_and_the_loser_is_paid_on_the_winners_turn():
    copies, number = Copies(EnvSettings(env=TICTACTOE, num_envs=1)), np.ones(1, int)
    now = copies.step(np.full((1, 2, 1), -1), number, number)
    for turn, square in enumerate([0, 3, 1, 4, 2]):
        assert now.present[0].tolist() == [turn % 2 == 0, turn % 2 == 1] and not now.reward.any()
        assert now.legal[0, turn % 2].sum() == 9 - turn
        now = copies.step(np.where(now.present, square, -1)[..., None], -number, number)
    assert now.reward.tolist() == [[1, -1]] and now.final.all() and now.terminated.all()


def test_a_game_that_is_cut_short_ends_for_nobody():
    copies, number = (
        Copies(EnvSettings(env=TICTACTOE, num_envs=1, max_episode_steps=3)),
        np.ones(1, int),
    )
    now = copies.step(np.full((1, 2, 1), -1), number, number)
    for square in range(3):
        now = copies.step(np.where(now.present, square, -1)[..., None], -number, number)
    assert now.final.all() and not now.terminated.any()
    assert now.observation.sum(2).tolist() == [[3, 3]]


@pytest.mark.parametrize(
    ("env", "zero_sum", "sides"),
    [
        (TICTACTOE, "auto", ["player_1", "player_2"]),
        ("rich_toys:Nim", "auto", ["black", "white"]),
        ("rich_toys:Nim", "false", []),
        ("toys:Echo", "auto", []),
        ("toys:Echo", "true", ["a_0", "a_1"]),
    ],
)
def test_rivals_are_told_from_their_rewards(env, zero_sum, sides):
    assert list(make_env(EnvSettings(env=env, num_envs=1, zero_sum=zero_sum)).team.sides) == sides


@pytest.fixture(scope="module")
def nim(tmp_path_factory):
    return bmarl_tf.train(Config(steps=12_000, **NIM), tmp_path_factory.mktemp("nim"))


def test_self_play_finds_the_winning_moves_and_is_scored_against_chance(nim):
    assert len(nim.team_policy.actors) == 1 and not nim.metrics["reward_per_episode"].any()
    for agent, heap in [("white", 7), ("white", 2), ("black", 5)]:
        seen = {"observation": heap, "action_mask": [1, 1]}
        assert nim.act({agent: seen}, greedy=True) == {agent: heap % 3}
    assert nim.evaluations["reward_per_episode"][-1] > 0.7
    [log] = reading.find([nim.path])
    assert log.columns["reward_per_episode"][-1] > 0.7
    scores = bmarl_tf.evaluate(nim, 200, greedy=True)
    # Chance stays on the winning line from 7 stones at two or three turns in a row.
    assert scores["win_rate_white"] == 1 and scores["opponent"] == "random"
    assert 1 / 8 - 0.06 < scores["loss_rate_black"] < 1 / 4 + 0.08
    assert scores["reward_per_episode"] == pytest.approx(scores["win_rate"] - scores["loss_rate"])


def test_another_run_is_the_opponent_in_each_seat_or_in_one(nim):
    scores = bmarl_tf.evaluate(nim, 20, greedy=True, other_run=nim)
    assert (scores["win_rate_white"], scores["loss_rate_black"]) == (1, 1)
    seated = bmarl_tf.evaluate(nim, 20, greedy=True, random_role="Black")
    assert seated["roles"]["black"]["reward_per_episode"] == -1


@pytest.mark.long
@pytest.mark.parametrize("algorithm", ["bmarl_ppo", "iql"])
def test_resuming_is_exact_with_earlier_versions_in_play(algorithm, tmp_path):
    config = small(algorithm, env=rich_toys.Nim, steps=5000, hidden_size=16)
    whole = bmarl_tf.train(config, tmp_path / "whole")
    bmarl_tf.train(config, tmp_path / "cut", [lambda status: status.step > 3000])
    same_metrics(bmarl_tf.resume(tmp_path / "cut"), whole)
    assert (whole.state["league/0"][0] != whole.state["league/0"][1]).any()


@pytest.mark.long
def test_one_seat_can_be_fixed_by_name(tmp_path):
    first = bmarl_tf.train(Config(env=TICTACTOE, steps=500), tmp_path / "first")
    fixed = {"fixed_role": "player_1", "fixed_from": str(first.path)}
    run = bmarl_tf.train(Config(env=TICTACTOE, steps=20_000, **fixed), tmp_path / "second")
    assert run.evaluations["reward_per_episode_player_2"][-1] > 0


@pytest.mark.long
def test_a_run_keeps_its_own_copy_of_the_opponent(nim, tmp_path):
    other = shutil.copytree(nim.path, tmp_path / "other")
    run = bmarl_tf.train(Config(steps=1, opponent=str(other), **NIM), tmp_path / "run")
    shutil.rmtree(other)
    run = bmarl_tf.resume(run.path, steps=600)
    assert run.evaluations["loss_rate_black"][-1] > 0.9
    assert bmarl_tf.evaluate(run, 20, greedy=True)["loss_rate_black"] == 1


def test_an_opponent_needs_a_zero_sum_game(nim, tmp_path):
    with pytest.raises(UserError, match="opponent is for zero-sum games"):
        bmarl_tf.train(Config(steps=1, zero_sum=False, opponent=str(nim.path), **NIM), tmp_path)
