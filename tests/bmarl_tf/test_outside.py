"""Learning in the user's own environment, and what happens when that goes wrong."""

import re
from pathlib import Path

import numpy as np
import pytest
import toys
from parts import same_metrics

import bmarl_tf
from bmarl_tf import Config, EnvError, UserError

SMALL = {"algorithm": "bmarl_plus", "hidden_size": 32, "encoder_size": 16, "batch_size": 64}


def trained_on_shapes(episodes, folder):
    config = Config(env=lambda: toys.Shapes(), action_bins=3, episodes=episodes, **SMALL)
    return bmarl_tf.load(bmarl_tf.train(config, folder).path)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """It ends before its first update, which is slow to compile."""
    return trained_on_shapes(10, tmp_path_factory.mktemp("shapes"))


@pytest.mark.long
def test_every_kind_of_space_is_learned(tmp_path):
    run, env = trained_on_shapes(600, tmp_path), toys.Shapes()
    for seed in range(12):
        np.testing.assert_equal(run.act(env.reset(seed)[0], greedy=True), env.answers())
    assert bmarl_tf.evaluate(run, 20, greedy=True, env=toys.Shapes)["reward_per_episode"] == 2


def test_agents_share_an_actor_only_within_a_role_and_its_spaces(shapes):
    # The two grids have one role and unlike spaces.
    actors = {agent: seat.actor for agent, seat in shapes.team_policy.seats.items()}
    assert len(set(actors.values())) == 6 and actors["twin_0"] is actors["twin_1"]


def test_a_function_without_a_name_must_be_given_again(shapes):
    with pytest.raises(UserError, match="Pass it again as env="):
        bmarl_tf.evaluate(shapes)
    assert bmarl_tf.evaluate(shapes, 20, env=toys.Shapes)["episode_length"] == 2


def test_scaling_sees_only_real_observations(shapes):
    # The rows after a termination would count each episode's last observation twice.
    counts = [x for name, x in shapes.state.items() if name.endswith("scalers/0/moments/count")]
    assert counts == [shapes.step]


def test_an_environment_that_does_not_fit_is_refused_with_both_shapes(shapes):
    class Wider(toys.Shapes):
        def spaces(self):
            return super().spaces() | {"grid_1": super().spaces()["grid_0"]}

    both = r"grid_1 has observation \[3\] and 3 actions.* observation \[6\] and 6 actions"
    with pytest.raises(UserError, match=both):
        bmarl_tf.evaluate(shapes, env=Wider)
    with pytest.raises(UserError, match=both):
        bmarl_tf.resume(shapes.path, env=Wider, episodes=600)
    assert bmarl_tf.load(shapes.path).config == shapes.config


@pytest.mark.parametrize("scale", [pytest.param(1e-3, marks=pytest.mark.long), 1e4])
@pytest.mark.long
def test_leaving_joining_and_the_two_kinds_of_end_at_any_scale_of_reward(scale, tmp_path):
    config = Config(env="toys:Comings", env_kwargs={"scale": scale}, episodes=800, **SMALL)
    run = bmarl_tf.train(config, tmp_path)
    assert run.act({"saver": 0, "debtor": 0}, greedy=True) == {"saver": 1, "debtor": 0}
    assert [run.act({"late": cue}, greedy=True)["late"] for cue in range(3)] == [0, 1, 2]
    # The manual's loop, in which agents leave and join. The environment asserts who acts.
    page = (Path(__file__).parents[2] / "docs" / "runs.md").read_text(encoding="utf-8")
    env = toys.Comings()
    exec(re.search(r"(?s)\nobservations, infos = env.reset.*?\n(?=```)", page)[0], locals())
    assert env.time > 1
    # Steps at which an agent is absent do not dilute its score.
    assert run.metrics["reward_per_step_late"][-1] == pytest.approx(scale, rel=0.1)


@pytest.mark.long
def test_an_endless_episode_is_truncated_and_earns_updates_by_its_length(tmp_path, caplog):
    endless = {"env": "toys:Faulty", "env_kwargs": {"steps": 0}, "max_episode_steps": 60}
    run = bmarl_tf.train(Config(episodes=20, **endless, **SMALL), tmp_path)
    assert run.metrics["env_steps"][-1] == 20 * 60
    assert caplog.text.count("max_episode_steps") == 1
    # Each counts three times, and the first 50 counts are warm-up.
    assert run.state["algorithm/optimizer/0"] == 10


def test_a_failing_environment_loses_nothing(tmp_path):
    class Tires(toys.Doors):
        worn = False

        def reset(self, seed=None, options=None):
            assert not Tires.worn, "worn out"
            return super().reset(seed)

    def wear(status):
        Tires.worn = status.episode >= 30

    with pytest.raises(
        EnvError, match=r"(?s)reset of episode \d+.*worn out.*checkpoint of episode 3"
    ):
        bmarl_tf.train(Config(env=Tires, episodes=50, **SMALL), tmp_path / "broken", [wear])
    resumed = bmarl_tf.resume(tmp_path / "broken", env=toys.Doors)
    same_metrics(resumed, bmarl_tf.train(resumed.config, tmp_path / "unbroken"))


def test_a_runs_faults_are_kept_in_evaluation_unless_told_otherwise(tmp_path):
    config = Config(env="toys:TwoStep", algorithm="maddpg", episodes=10, action_drop=1)
    run = bmarl_tf.train(config, tmp_path)
    assert bmarl_tf.evaluate(run, 50)["episode_interval"] == [7, 7]
    assert bmarl_tf.evaluate(run, 50, action_drop=0)["reward_per_episode"] < 6.5
