"""Every algorithm, held to the same promises."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
import toys

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.algorithms import ALGORITHMS
from bmarl_tf.runs.loop import Loop
from launch.train import COMMAND_LINE


def small(algorithm, **settings):
    """The algorithm's own defaults, with small networks and quick steps."""
    sizes = {"hidden_size": 32, "encoder_size": 16, "batch_size": 64, "refit_size": 512}
    applying = Config(algorithm=algorithm).stored()
    quick = {"learning_rate": 3e-3, "tau": 0.05, "gamma": 0.5, "updates_per_episode": 1}
    quick |= {"epsilon_episodes": 500, "refit_every": 30, "buffer_size": 1500}
    chosen = {k: v for k, v in (sizes | quick).items() if k in applying}
    return Config(algorithm=algorithm, **(chosen | settings))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_it_learns_under_masks_resumes_exactly_and_exports(algorithm, tmp_path):
    # Recurrent agents must remember the cue. The environment asserts that masks are obeyed.
    recurrent = ALGORITHMS[algorithm].learner == "q_learning"
    doors = {"env": "toys:Doors", "env_kwargs": {"hidden": recurrent}}
    episodes = 1200 if recurrent else 600
    config = small(
        algorithm, episodes=episodes, checkpoint_every=episodes - 60, num_envs=20, **doors
    )
    run = bmarl_tf.train(config, tmp_path / "run")
    assert bmarl_tf.evaluate(run, 50, greedy=True)["reward_per_episode"] > 0.9

    broken = shutil.copytree(run.path, tmp_path / "broken")
    (broken / "checkpoints" / f"state-{episodes:09d}.npz").unlink()
    resumed = bmarl_tf.resume(broken)
    np.testing.assert_equal(resumed.metrics | {"seconds": 0}, run.metrics | {"seconds": 0})

    model = tf.saved_model.load(bmarl_tf.export(run, tmp_path / "export"))
    env, served_memory = toys.Doors(hidden=recurrent), np.zeros((1, 32), np.float32)
    memory = tf.zeros([2, run.behaviour.memory_size, 1])
    observations, infos = env.reset(seed=1)
    while env.agents:
        seen, legal, _ = (np.moveaxis(x, 0, -1) for x in run.encode(observations, infos))
        log_policy, memory = run.behaviour(seen, legal, memory)
        served = model.signatures["right"](
            observation=np.float32([observations["right"]]),
            action_mask=np.float32([infos["right"]["action_mask"]]),
            **({"memory": served_memory} if recurrent else {}),
        )
        np.testing.assert_allclose(
            served["probabilities"][0], np.exp(log_policy[1, :, 0]), atol=1e-5
        )
        if recurrent:
            served_memory = served["next_memory"]
            np.testing.assert_allclose(served_memory[0], memory[1, :, 0], atol=1e-5)
        actions = run.act(observations, greedy=True, infos=infos)
        assert actions["right"] == served["greedy_action"][0]
        observations, *_, infos = env.step(actions)
    with pytest.raises(UserError, match="right's action_mask is in its info"):
        run.act(observations)


@pytest.mark.parametrize(("algorithm", "payoff"), [("qmix", 8), ("vdn", 7)])
def test_the_two_step_game(algorithm, payoff, tmp_path):
    # As in the QMIX paper, every joint action is explored alike.
    config = small(algorithm, env="toys:TwoStep", episodes=1500, epsilon=1, gamma=0.99)
    run = bmarl_tf.train(config, tmp_path)
    assert bmarl_tf.evaluate(run, 1, greedy=True)["reward_per_episode"] == payoff


@pytest.mark.parametrize("algorithm", ["maac", "mad3pg", "mmd_mix"])
def test_a_round_of_a_scenario_is_compiled_once_with_roles_shared(algorithm):
    loop = Loop(small(algorithm, env_kwargs={"pairs": 2}, share_roles=True, warmup=10))
    records = np.concatenate([loop.round() for _ in range(4)])
    assert np.isfinite(records[-1, -3])
    compiled = loop._play, loop.learner._update
    assert [function.experimental_get_tracing_count() for function in compiled] == [1, 1]


@pytest.mark.parametrize("algorithm", ["vdn", "qmix", "mmd_mix"])
def test_mixers_refuse_opposed_sides(algorithm):
    with pytest.raises(UserError, match="opposed rewards"):
        Config(env="predator_prey", algorithm=algorithm)


def test_switching_the_algorithm_of_a_preset_brings_its_own_defaults(caplog):
    for algorithm in ALGORITHMS:
        flags = COMMAND_LINE.parse(["--flagfile=rover.flags", f"--algorithm={algorithm}"])
        assert Config(**flags) == Config(algorithm=algorithm)
        assert Config(**Config(**flags).stored()) == Config(**flags)
    assert not caplog.text
    assert (Config().alpha, Config(algorithm="bmarl_no_entropy").alpha) == (0.005, 0)


def test_a_setting_that_does_not_apply_is_reported(caplog):
    assert Config(algorithm="qmix", prior_variance=0.001) == Config(algorithm="qmix")
    assert "prior_variance is ignored: it applies only to the bayesian head" in caplog.text
