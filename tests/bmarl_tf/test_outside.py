"""Learning in the user's own environment, and what happens when that goes wrong."""

import functools
import pkgutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import toys
from mpe2 import simple_spread_v4
from pettingzoo import AECEnv

import bmarl_tf
from bmarl_tf import Config, EnvError, UserError
from bmarl_tf.envs.copies import Copies, Recipe
from bmarl_tf.envs.workers import Workers

SMALL = {"algorithm": "bmarl_plus", "hidden_size": 32, "encoder_size": 16, "batch_size": 64}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    config = Config(env=lambda: toys.Shapes(), action_bins=3, episodes=600, **SMALL)
    return bmarl_tf.load(bmarl_tf.train(config, tmp_path_factory.mktemp("shapes")).path)


def test_every_kind_of_space_is_learned(shapes):
    env = toys.Shapes()
    for seed in range(12):
        actions = shapes.act(env.reset(seed)[0], greedy=True)
        np.testing.assert_equal(actions, env.answers())
    # The two grids have one role and unlike spaces. The twins share, and still act apart.
    assert shapes.policy.sharing.owner.tolist() == [0, 1, 2, 3, 4, 5, 5]


def test_a_function_without_a_name_must_be_given_again(shapes):
    with pytest.raises(UserError, match="Pass the function again"):
        bmarl_tf.evaluate(shapes)
    assert bmarl_tf.evaluate(shapes, 20, greedy=True, env=toys.Shapes)["reward_per_episode"] == 2


def test_a_function_is_stored_by_a_name_that_imports_it_as_it_is():
    assert Config(env=toys.Doors).env_name == "toys:Doors"
    stored = Config(env=simple_spread_v4.parallel_env).stored()["env"]
    assert pkgutil.resolve_name(stored) is simple_spread_v4.parallel_env
    for bound in (functools.partial(toys.Doors, hidden=True), toys.Doors().spaces):
        with pytest.raises(UserError, match="cannot be imported"):
            copies(Config(**Config(env=bound).stored()).env)


def test_scaling_sees_only_real_observations(shapes):
    # The padding after a termination would pull these one-hot means below a third.
    np.testing.assert_allclose(shapes.policy.scaler.mean[-1, :3].numpy().sum(), 1)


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


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_leaving_joining_and_the_two_kinds_of_end_at_any_scale_of_reward(scale, tmp_path):
    config = Config(env="toys:Comings", env_kwargs={"scale": scale}, episodes=800, **SMALL)
    run = bmarl_tf.train(config, tmp_path)
    assert run.act({"saver": 0, "debtor": 0}, greedy=True) == {"saver": 1, "debtor": 0}
    assert [run.act({"late": cue}, greedy=True)["late"] for cue in range(3)] == [0, 1, 2]
    # Steps at which an agent is absent do not dilute its score.
    assert run.metrics["reward_per_step_late"][-1] == pytest.approx(scale, rel=0.1)


def test_an_endless_episode_is_truncated_and_earns_updates_by_its_length(tmp_path, caplog):
    endless = {"env": "toys:Faulty", "env_kwargs": {"steps": 0}, "max_episode_steps": 60}
    run = bmarl_tf.train(Config(episodes=20, **endless, **SMALL), tmp_path)
    assert run.metrics["env_steps"][-1] == 20 * 60
    assert caplog.text.count("max_episode_steps") == 1
    # Each counts three times, and the first 50 counts are warm-up.
    assert np.load(next(tmp_path.glob("checkpoints/state*")))["adam/steps"] == 10


def test_a_failing_environment_loses_nothing(tmp_path):
    class Tires(toys.Doors):
        resets = 0

        def reset(self, seed=None, options=None):
            self.resets += 1
            assert self.resets < 4, "worn out"
            return super().reset(seed)

    with pytest.raises(EnvError, match=r"(?s)episode 31.*worn out.*checkpoint of episode 30"):
        bmarl_tf.train(Config(env=Tires, **SMALL), tmp_path)


def copies(source, workers=0, count=3, **kwargs):
    recipe = Recipe(source, kwargs, 0, 100)
    return Workers(recipe, count, workers) if workers else Copies(recipe, count)


def play(batch):
    try:
        steps = [batch.reset([1, 2, 3], [7, 8, 9])]
        while (now := steps[-1]).live.any():
            steps.append(batch.step(np.where(now.live, now.legal.argmax(-1), -1)))
        return steps, batch.masks()
    finally:
        batch.close()


def test_workers_and_the_turn_taking_interface_change_nothing():
    alone = play(copies("toys:Doors"))
    assert alone[1] == {"left": "observation", "right": "info"}
    np.testing.assert_equal(play(copies(lambda: toys.Doors(), workers=2)), alone)
    assert not any("bmarl_tf.envs.workers" in p.cmdline() for p in psutil.Process().children())
    spread = "mpe2.simple_spread_v4"
    np.testing.assert_equal(play(copies(f"{spread}:env")), play(copies(f"{spread}:parallel_env")))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "at step 3 of episode 1, ant_1's observation is not finite"),
        ("shape", r"at step 3 of episode 1, ant_1's observation has shape \(3,\), not \(2,\)"),
        ("reward", "at step 3 of episode 1, ant_1's reward is inf"),
        ("raise", r'(?s)step 3 of episode 1 failed:.*toys.py", line \d+, in pay.*hill is gone'),
    ],
)
def test_a_fault_is_placed(fault, message, workers):
    with pytest.raises(EnvError, match=message) as caught:
        play(copies("toys:Faulty", workers, fault=fault))
    assert "bmarl_tf" not in str(caught.value)


def test_a_crashed_worker_is_reported():
    with pytest.raises(EnvError, match="ended with status 7"):
        play(copies("toys:Faulty", 2, fault="crash"))


def test_a_hung_worker_dies_with_its_killed_trainer(tmp_path):
    note = tmp_path / "pid"
    script = f"""
import sys; sys.path[:] = {sys.path!r}
import numpy as np
from bmarl_tf.envs.workers import Recipe, Workers
workers = Workers(Recipe("toys:Faulty", dict(fault="hang", note={str(note)!r}), 0, 9), 1, 1)
workers.reset([1], [1])
while True: workers.step(np.zeros((1, 2), int))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as trainer:
        while not (note.exists() and note.read_text()):
            assert trainer.poll() is None
            time.sleep(0.05)
        worker = psutil.Process(int(note.read_text()))
        trainer.kill()
    psutil.wait_procs([worker], timeout=3)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no_such_module:make", "No module named 'no_such_module'$"),
        ("toys:Nothing", "has no attribute 'Nothing'"),
        ("toys:Shapes", "dial_0's action space .* --action_bins"),
        (AECEnv, "turn-based.*ParallelEnv"),
        (dict, "returned a dict, not a PettingZoo"),
        (lambda env=toys.Doors(): env, "not return the same one"),  # noqa: B008
    ],
)
def test_what_cannot_be_trained_is_refused_in_one_line(source, message):
    with pytest.raises(UserError, match=message) as caught:
        copies(source)
    assert "\n" not in str(caught.value)
