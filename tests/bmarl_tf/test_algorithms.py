"""Every algorithm, held to the same promises."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
import toys
from parts import long_but, loop_of, same_metrics, small

import bmarl_tf
from bmarl_tf import Config, UserError
from bmarl_tf.algorithms.table import ALGORITHMS


def quick(algorithm, **settings):
    """Small networks and quick steps."""
    applying = Config(algorithm=algorithm).stored()
    fast = {"learning_rate": 3e-3, "tau": 0.05, "gamma": 0.5, "updates_per_episode": 1}
    fast |= {"epsilon_episodes": 500, "refit_every": 30, "buffer_size": 1500}
    return small(algorithm, **{k: v for k, v in fast.items() if k in applying} | settings)


def with_memory(algorithm, *marks):
    return pytest.param(algorithm, "gru", marks=marks)


@pytest.mark.parametrize(
    ("algorithm", "memory"),
    [
        *(
            pytest.param(*each.values, None, marks=each.marks)
            for each in long_but(ALGORITHMS, "bmarl", "bmarl_ppo")
        ),
        with_memory("bmarl_ppo", pytest.mark.long),
        with_memory("bmarl_plus", pytest.mark.long),
        *(with_memory(name, pytest.mark.long) for name in ("mappo", "ippo", "maac", "maddpg")),
        pytest.param("qmix", "none", marks=pytest.mark.long),
    ],
)
def test_it_learns_under_masks_resumes_exactly_and_exports(algorithm, memory, tmp_path):
    # Recurrent agents must remember the cue. The environment asserts that masks are obeyed.
    usual = Config(algorithm=algorithm, memory=memory)
    recurrent = usual.memory == "gru"
    doors = {"env": "toys:Doors", "env_kwargs": {"hidden": recurrent}, "memory": memory}
    if algorithm == "mad3pg":  # Under the defaults it is still short of 0.9 after 1,200 episodes.
        doors |= {"n_step": 1, "linear_range": 10}
    slow = recurrent or usual.epsilon or algorithm in ("maddpg", "mad3pg")
    episodes = (1200 if slow else 600) * (2 if usual.epochs else 1)
    # With less entropy the two settle on the doors of only two of the three cues.
    doors |= {"rollout_length": 8, "entropy_bonus": 0.1} if usual.epochs else {}
    config = quick(
        algorithm, episodes=episodes, checkpoint_every=episodes - 100, num_envs=20, **doors
    )
    run = bmarl_tf.train(config, tmp_path / "run")
    assert bmarl_tf.evaluate(run, 50, greedy=True)["reward_per_episode"] > 0.9

    broken = shutil.copytree(run.path, tmp_path / "broken")
    max(broken.glob("checkpoints/state-*")).unlink()
    same_metrics(bmarl_tf.resume(broken), run)

    model = tf.saved_model.load(bmarl_tf.export(run, tmp_path / "export"))
    env, served_memory = toys.Doors(hidden=recurrent), np.zeros_like(run._memory[:, 1])
    observations, infos = env.reset(seed=1)
    while env.agents:
        log_policy, _ = run.team_policy(*run._encode(observations, infos)[:2], run._memory)
        served = model.signatures["right"](
            observation=np.float32([observations["right"]]),
            action_mask=np.float32([infos["right"]["action_mask"]]),
            **({"memory": served_memory} if recurrent else {}),
        )
        np.testing.assert_allclose(served["probabilities"][0], np.exp(log_policy[0, 1]), atol=1e-5)
        actions = run.act(observations, greedy=True, infos=infos)
        if recurrent:
            served_memory = served["next_memory"]
            np.testing.assert_allclose(served_memory, run._memory[:, 1], atol=1e-5)
        assert actions["right"] == served["greedy_action"][0]
        observations, *_, infos = env.step(actions)
    with pytest.raises(UserError, match="right's action_mask is in its info"):
        run.act(observations)


@pytest.mark.parametrize(("algorithm", "payoff"), [("qmix", 8), ("vdn", 7)])
@pytest.mark.long
def test_the_two_step_game(algorithm, payoff, tmp_path):
    # As in the QMIX paper, every joint action is explored alike.
    config = quick(algorithm, env="toys:TwoStep", episodes=1500, epsilon=1, gamma=0.99, td_lambda=0)
    run = bmarl_tf.train(config, tmp_path)
    assert bmarl_tf.evaluate(run, 1, greedy=True)["reward_per_episode"] == payoff


@pytest.mark.parametrize("algorithm", ["maac", "mad3pg", "mmd_mix"])
@pytest.mark.long
def test_a_round_of_a_scenario_is_compiled_once_with_roles_shared(algorithm):
    loop = loop_of(quick(algorithm, env_kwargs={"pairs": 2}, share_roles=True, warmup=10))
    assert np.isfinite([loop.round() for _ in range(4)][-1]["learner/critic_loss"])
    compiled = loop.rollout._loop, loop.algorithm._update
    assert [function.experimental_get_tracing_count() for function in compiled] == [1, 1]
