"""The batched, pure functions."""

import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import mpe_envs
from mpe_envs import catalog, start

NAMES = mpe_envs.scenario_names()


def random_play(env):
    @tf.function(jit_compile=True)
    def play(seed):
        shape = [env.episode_length, env.batch_size, len(env.agents)]
        actions = tf.cast(tf.random.stateless_uniform(shape, seed + 1) * env.n_actions, tf.int32)
        return tf.scan(lambda last, action: env.step(last[0], action), actions, env.reset(seed))[1]

    return play


def test_turn_rotates_every_push():
    env = mpe_envs.make("cooperative_communication", 2, turn=30)
    state, _ = env.step(env.reset(0)[0], [[0, 1], [0, 3]])
    pushes = [[3**0.5 / 2, 0.5], [-0.5, 3**0.5 / 2]]
    np.testing.assert_allclose(state.velocity[1].numpy().T, 0.5 * np.array(pushes), atol=1e-6)


def test_the_package_loads_on_its_own():
    program = (
        "import sys, mpe_envs; assert 'tensorflow' not in sys.modules;"
        "mpe_envs.parallel_env('rover_tower').reset(); mpe_envs.parallel_env('pass').reset();"
        "assert not {'bmarl_tf', 'launch', 'tensorflow_probability'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", [*NAMES, "Foraging-2s-8x8-2p-2f-v3", "rware-tiny-2ag-v2", "pass"])
def test_a_rollout_is_one_xla_program_with_no_call_to_the_host(name):
    play = random_play(mpe_envs.make(name, 8))
    program = play.experimental_get_compiler_ir(tf.constant([0, 1]))(stage="hlo")
    assert program.count("ENTRY") == 1
    assert " while(" in program
    assert not re.search(r" (custom-call|infeed|outfeed|send|recv)\(", program)


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("rover_tower", [-0.35, -0.35]),
        ("cooperative_communication", [-1.65, -1.65]),
        ("predator_prey", [-0.20, -0.61]),
    ],
)
def test_random_play_scores_as_in_the_original(name, scores):
    steps = random_play(mpe_envs.make(name, 20_000))(tf.constant([0, 7]))
    np.testing.assert_allclose(np.mean(steps.reward, (0, 1))[[0, -1]], scores, atol=0.05)
    assert steps.truncated.numpy().all(1).tolist() == [False] * 24 + [True]
    assert not steps.terminated.numpy().any()


def test_resets_follow_the_seed_and_draw_fair_pairings():
    env = mpe_envs.make("rover_tower", 4800)
    state, first = env.reset(3)
    np.testing.assert_array_equal(first.observation, env.reset([0, 3])[1].observation)
    assert not np.array_equal(first.observation, env.reset(2**32 + 3)[1].observation)
    rover, tower = (state.task[name].numpy() for name in ("rover_of_tower", "tower_of_rover"))
    assert (np.take_along_axis(tower, rover, 0) == np.arange(4)[:, None]).all()
    counts = np.unique(rover, axis=1, return_counts=True)[1]
    assert len(counts) == 24 and counts.min() > 140
    assert set(state.task["goal_of_tower"].numpy().flat) == set(range(6))
    assert not first.observation[:, 4:, 8:].numpy().any()


def test_an_invalid_action_poisons_its_own_world_only():
    env = mpe_envs.make("cooperative_communication", 5)
    # The speaker has three actions, so 3 is legal only for the listener.
    actions = np.array([[2, 4], [3, 0], [0, 5], [-1, 0], [0, 2**32]], np.int64)
    state, _ = env.reset(0)
    for chosen in (actions, np.zeros_like(actions)):
        state, timestep = env.step(state, chosen)
        for values in (timestep.reward, timestep.observation):
            assert np.isfinite(values[0]).all() and np.isnan(values[1:]).all()
    for wrong in (actions[:, :1], actions.astype(np.float32)):
        with pytest.raises(ValueError, match=r"integers of shape \(5, 2\)"):
            env.step(state, wrong)


def test_bodies_at_one_point_stay_finite():
    env = mpe_envs.make("predator_prey")
    world = start.world_from(
        env.scenario, {"agent_pos": [[0, 0]] * 4, "landmark_pos": [[0, 0]] * 2}
    )
    _, timestep = env.step(world, [[0, 0, 0, 0]])
    assert not timestep.observation.numpy().any()
    np.testing.assert_allclose(timestep.reward, [[30, 30, 30, -30]])


@pytest.mark.parametrize(
    ("name", "parameters", "obs_dims"),
    [
        ("rover_tower", {"pairs": 1, "landmarks": 1}, [10, 5]),
        ("rover_tower", {"pairs": 2, "episode_length": 1}, [11, 11, 6, 6]),
        ("cooperative_communication", {"landmarks": 5}, [5, 17]),
        ("predator_prey", {"predators": 1, "prey": 2, "obstacles": 0}, [12, 10, 10]),
        ("Simple_Spread", {"agents": 1, "landmarks": 2}, [8]),
    ],
)
def test_other_sizes(name, parameters, obs_dims):
    env = mpe_envs.make(name, 3, **parameters)
    assert env.obs_dims == obs_dims
    _, timestep = env.step(env.reset(0)[0], np.ones((3, len(obs_dims)), np.int32))
    assert timestep.observation.shape == (3, len(obs_dims), max(obs_dims))
    assert np.isfinite(timestep.observation).all() and np.isfinite(timestep.reward).all()
    assert timestep.truncated.numpy().all() == ("episode_length" in parameters)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("rovertower", {}, "did you mean 'rover_tower'"),
        ("rover_tower", {"pair": 2}, "did you mean 'pairs'"),
        ("rover_tower", {"pairs": 257}, "pairs must be a whole number from 1 to 256"),
        ("rover_tower", {"pairs": 2.5}, "pairs must be a whole number"),
        ("rover_tower", {"pairs": True}, "pairs must be a whole number"),
        ("rover_tower", {"physics": "mpe2"}, "physics must be 'maac'"),
        ("rover_tower", {"batch_size": 0}, "batch_size must be"),
        ("rover_tower", {"batch_size": 2**20, "pairs": 256}, "for a scenario of this size"),
    ],
)
def test_bad_parameters_are_named(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        mpe_envs.make(name, **parameters)


def test_every_scenario_file_holds_the_class_of_its_name():
    assert [type(catalog.build(name)).__name__ for name in NAMES] == [
        "CooperativeCommunication",
        "CooperativeNavigation",
        "PredatorPrey",
        "RoverTower",
    ]
