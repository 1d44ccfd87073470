"""The exploration bonus: its posterior, its schedule, and what it does to a run."""

import numpy as np
import pytest
import tensorflow as tf
from parts import algorithm_of, loop_of, same_metrics, small, trajectory

import bmarl_tf
from bmarl_tf import Config
from bmarl_tf.algorithms.posterior_bonus import frequencies
from bmarl_tf.bayes.novelty import Novelty
from bmarl_tf.bayes.settings import PosteriorSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.state import under
from bmarl_tf.storage.folder import inheriting
from bmarl_tf.training.exploration import Find

PAIR = Team.plain(["a_0", "a_1"], ["a", "a"], [1, 1], [2, 2])
PLACE = ("row", "copy", "length")
CORRIDOR = {"env": "rich_toys:Corridor", "hidden_size": 32, "critic_size": 32}


def test_the_deviation_is_that_of_a_gaussian_process():
    settings = PosteriorSettings(prior_variance=1.0, noise_variance=0.5)
    novelty = Novelty(
        settings, 2, lambda rng, n: np.float32(rng.normal(0, [[1], [0.5]], (2, n))), 1024, 0
    )
    seen, asked = np.float32(np.random.default_rng(0).normal(0, 1.5, (2, 6, 2)))
    novelty.visit(seen, tf.constant(1), np.arange(6) < 5)

    def kernel(left, right):
        return np.exp(-0.5 * (((left[:, None] - right) * [1.0, 0.5]) ** 2).sum(-1))

    across = kernel(asked, seen[:5])
    explained = across @ np.linalg.inv(kernel(seen[:5], seen[:5]) + 0.5 * np.eye(5)) * across
    expected = np.sqrt(1 - explained.sum(1))
    assert np.ptp(expected) > 0.2
    np.testing.assert_allclose(novelty.deviation(asked, 1)[:, 0], expected, atol=0.04)
    np.testing.assert_allclose(novelty.frozen(asked, 1), novelty.deviation(asked, 1), atol=1e-5)
    np.testing.assert_allclose(novelty.deviation(asked, 0), 1, atol=1e-4)


@pytest.mark.parametrize(("obs_dim", "readings"), [(1, 1), (71, 2), (845, 20)])
def test_each_wave_runs_along_few_readings_and_most_readings_have_one(obs_dim, readings):
    along = frequencies(obs_dim, 5, np.random.default_rng(0), 128)[:obs_dim] != 0
    assert (along.sum(0) == readings).all() and along.any(1).mean() > 0.9


def episodes(*returns):
    return {"reward/a": np.array(returns), **dict.fromkeys(PLACE, np.arange(len(returns)))}


def test_the_bonus_waits_for_a_stretch_without_finds_and_fades_with_them(caplog):
    config = small("bmarl_ppo", exploration_patience=100, exploration_finds=4, exploration_weight=1)
    exploration = algorithm_of(config, PAIR).exploration
    weights = []
    for steps, returns in [
        (50, [-3] * 20 + [-4]),  # A loss is a find too.
        (140, [-3] * 20),
        (150, [-3]),
        (160, [-3, -2, -5]),
    ]:
        exploration.follow(episodes(*returns), steps)
        weights.append(exploration.weight)
    assert weights == [0, 0, (1 - 1 / 4) / 2, (1 - 3 / 4) / 4]
    assert [find.row for find in exploration.better] == [1]
    assert "last 100 steps had the same return" in caplog.text
    exploration.follow(episodes(0), 170)
    exploration.follow(episodes(*[-3] * 99), 10**6)
    assert exploration.weight == 0 and "ends at step 170" in caplog.text


def test_a_lucky_first_episode_does_not_keep_it_off():
    exploration = algorithm_of(small("bmarl_ppo"), PAIR).exploration
    exploration.follow(episodes(1), 10)
    exploration.follow(episodes(*[0] * 300), 10**6)
    assert exploration.weight == 0.06


def test_only_those_who_gained_are_an_example():
    rivals = Team.plain(["a_0", "b_0"], ["a", "b"], [1, 1], [2, 2])
    exploration = algorithm_of(small("bmarl_ppo"), rivals).exploration
    exploration.follow(episodes(0, 0, -1) | {"reward/b": np.array([0, 0, 1])}, 10)
    assert [find.gainers.tolist() for find in exploration.better] == [[False, True]]


def test_a_bonus_of_the_wrong_shape_is_refused_before_training():
    class Wrong(bmarl_tf.Exploration):
        def bonus(self, inputs):
            return inputs[..., :1]

        def visit(self, inputs, acted):
            pass

    with pytest.raises(bmarl_tf.UserError, match=r"Wrong.bonus must give .* gave \(3, 2, 1\)"):
        loop_of(small("bmarl_ppo", **CORRIDOR, exploration=Wrong))


@pytest.mark.parametrize(("length", "start"), [(25, 50_000), (300, 120_000), (1000, 200_000)])
def test_short_episodes_start_it_sooner(length, start):
    exploration, steps = algorithm_of(small("bmarl_ppo"), PAIR).exploration, 0
    while not exploration.weight:
        exploration.follow(episodes(*[0] * 10), steps := steps + 10 * length)
    assert steps == start


def test_a_few_long_episodes_do_not_start_it():
    exploration = algorithm_of(small("bmarl_ppo"), PAIR).exploration
    exploration.follow(episodes(0, 0, 0), 10**6)
    assert not exploration.weight


def test_a_lucky_episode_is_kept_whole_across_rounds():
    imitation, rng = algorithm_of(small("bmarl_ppo"), PAIR).imitation, np.random.default_rng(0)
    imitation._step = lambda **_: None
    first = trajectory([[0, 0], [-1, -1], [1, 0]], np.zeros((3, 2)), [0, 1, 0])
    second = trajectory([[1, 1], [-1, -1], [0, 1]], np.zeros((3, 2)), [0, 1, 0], False, [3, 4, 5])
    imitation.learn(first, [], rng)
    imitation.learn(second, [Find(1, 0, 2, np.array([True, False]))], rng)
    assert imitation.lucky["observation"][:, 0, 0].tolist() == [2, 3]
    assert imitation.lucky["action"].tolist() == [[1, -1], [1, -1]]


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    """A whole run's settings, the run, and each round's steps and finds."""
    config, seen = Config(**CORRIDOR, exploration="posterior", steps=15_000), []

    def note(status):
        seen.append((status.step, status.algorithm.exploration.finds))

    folder = tmp_path_factory.mktemp("explored")
    return config, bmarl_tf.train(config, folder, [note], progress=False), seen


def test_it_finds_what_chance_does_not(explored):
    """Chance gets through once in 9⁶ tries."""
    _, whole, _ = explored
    score, weight = whole.metrics["reward_per_episode"], whole.metrics["exploration_weight"]
    assert score[0] == 0 and score[-1] > 0.95
    assert np.nanmax(weight) == pytest.approx(0.06) and np.isnan(weight[-1])
    assert not whole.state["algorithm/imitation/past/action"].size
    for given, wanted in ({}, "none"), ({"exploration": "auto"}, "auto"):
        tuning = inheriting(Config(**CORRIDOR, **given, weights_from=str(whole.path)))
        assert tuning.exploration == wanted


@pytest.mark.long
def test_a_run_resumes_exactly_from_its_first_find(explored, tmp_path):
    config, whole, seen = explored
    midway = next(step for step, finds in seen if finds)
    part = bmarl_tf.train(config, tmp_path / "part", [lambda s: s.step == midway], progress=False)
    assert part.state["algorithm/imitation/lucky/action"].size
    resumed = bmarl_tf.resume(part.path, progress=False)
    same_metrics(whole, resumed)
    for prefix in ("algorithm", "sightings"):
        np.testing.assert_equal(under(prefix, whole.state), under(prefix, resumed.state))


@pytest.mark.long
def test_the_critic_values_no_bonus(tmp_path):
    config = Config(**CORRIDOR, env_kwargs={"depth": 30}, exploration="posterior", steps=3000)
    run = bmarl_tf.train(config, tmp_path, progress=False)
    assert run.values({"a_0": 0, "a_1": 0})["a_0"].mean == 0
    assert run.metrics["exploration_weight"][-1] > 0


@pytest.mark.long
def test_an_off_policy_run_resumes_exactly_and_gives_no_values_with_a_bonus_in_them(tmp_path):
    place = {"env": "rich_toys:Corridor", "env_kwargs": {"depth": 30}}
    config = small("bmarl_plus", **place, exploration="posterior", steps=1500)
    whole = bmarl_tf.train(config, tmp_path / "whole", progress=False)
    part = bmarl_tf.train(config, tmp_path / "part", [lambda s: s.step > 900], progress=False)
    same_metrics(whole, bmarl_tf.resume(part.path, progress=False))
    with pytest.raises(bmarl_tf.UserError, match="include the exploration bonus"):
        whole.values({"a_0": 0, "a_1": 0}, {"a_0": 0, "a_1": 0})


@pytest.mark.long
def test_a_run_that_finds_rewards_is_the_same_as_without_it(tmp_path):
    settings = {"env": "toys:Echo", "steps": 2000, "exploration_patience": 100}
    auto, none = (
        bmarl_tf.train(small("bmarl_ppo", **settings, exploration=name), tmp_path / name)
        for name in ("auto", "none")
    )
    same_metrics(auto, none)


@pytest.mark.parametrize("algorithm", ["bmarl_plus", "vdn"])
def test_replay_holds_real_rewards_and_a_batch_gets_the_bonus_of_now(algorithm):
    config = small(algorithm, env="rich_toys:Corridor", exploration="posterior", warmup=10**6)
    learner = (loop := loop_of(config)).algorithm
    for _ in range(10):
        loop.round()
    batch = learner.batch(learner.draw(np.random.default_rng(0), 2, 256))
    assert not learner.replay.take("reward", np.arange(learner.replay.end)).any()
    first_room = batch.observation[..., 0, 0] == 1
    if algorithm == "vdn":
        first_room = first_room[:, :-1]
    reward, counted = batch.reward[..., 0], batch.counted[..., 0]
    assert reward[counted & ~first_room].min() > 0 > reward[counted & first_room].mean()


@pytest.mark.long
@pytest.mark.parametrize(
    ("algorithm", "continuous"),
    [("bmarl_ppo", True), ("bmarl_plus", False), ("iql", False)],
)
def test_other_learners_and_actions_get_through(algorithm, continuous, tmp_path):
    place = {"env": "rich_toys:Corridor", "env_kwargs": {"continuous": continuous}}
    config = small(algorithm, **place, exploration="posterior", steps=100_000)
    done = [lambda status: status.metrics.get("reward_per_episode", 0) > 0.8]
    assert not bmarl_tf.train(config, tmp_path, done, progress=False).finished


@pytest.mark.long
def test_an_off_policy_learner_of_continuous_actions_gets_further_than_without(tmp_path):
    def share_past_two_rooms(exploration):
        place = {"env": "rich_toys:Corridor", "env_kwargs": {"continuous": True}}
        config = small("bmarl_plus", **place, exploration=exploration, steps=25_000)
        run = bmarl_tf.train(config, tmp_path / exploration, progress=False)
        return run.state["sightings/observation"][:, 0, 2:].sum(1).mean()

    assert share_past_two_rooms("posterior") > 3 * share_past_two_rooms("none")
