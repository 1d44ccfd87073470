"""What the conformance checks leave out: bad input, autoreset rules and pictures."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

import mpe_envs
from mpe_envs.adapters import program

COMMUNICATION = "mpe_envs/CooperativeCommunication-v0"
START = {"agent_pos": [[-1, -1], [0, 0]], "landmark_pos": [[1, 0], [0, 0.5], [-0.5, 0]], "goal": 0}
IDLE = {"speaker_0": 0, "listener_0": 0}


@pytest.fixture
def env():
    env = mpe_envs.parallel_env("cooperative_communication", render_mode="rgb_array")
    env.reset(options={"start": START})
    return env


def test_one_step_by_hand(env):
    seen, rewards, *_ = env.step({"speaker_0": 2, "listener_0": 1})
    listener = [0.5, 0, 0.95, 0, -0.05, 0.5, -0.55, 0, 0, 0, 1]
    np.testing.assert_allclose(seen["listener_0"], listener, atol=1e-6)
    np.testing.assert_allclose(env.state(), [0.65, 0.15, 0.15, *listener], atol=1e-6)
    assert rewards == pytest.approx(dict.fromkeys(IDLE, -(0.95**2)))


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (IDLE | {"speaker_0": 3}, "speaker_0's action is 3, outside 0 to 2"),
        (IDLE | {"listener_0": -1}, "listener_0's action is -1"),
        (IDLE | {"listener_0": 1.5}, "listener_0's action must be a single integer"),
        (IDLE | {"listener_0": np.eye(5)[1]}, "listener_0's action must be a single integer"),
        ({"speaker_0": 0}, "no action for listener_0"),
        (IDLE | {"listner_0": 0}, "did you mean 'listener_0'"),
        ([0, 0], "dictionary by agent"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(env, actions, message):
    before = env.state()
    with pytest.raises(ValueError, match=message):
        env.step(actions)
    np.testing.assert_array_equal(env.state(), before)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"agent_pos": START["agent_pos"], "goal": 0}, "lacks 'landmark_pos'"),
        (START | {"agent_pos": [[0, 0]]}, "'agent_pos'. has shape"),
        (START | {"agent_pos": [[0, 0], [1]]}, "'agent_pos'. has rows of unlike"),
        (START | {"agent_pos": [[0, 0], [np.nan, 0]]}, "'agent_pos'. must hold finite"),
        (START | {"goal": 3}, "'goal'. must hold indices from 0 to 2"),
        (START | {"goal": "red"}, "'goal'. must hold finite"),
        (START | {"agent_velocity": 0}, "did you mean 'agent_vel'"),
        (START | {"agent_vel": [[1, 0], [0, 0]]}, "speaker_0 a velocity"),
        (START | {"agent_comm": [[0, 0, 0], [1, 0, 0]]}, "listener_0 cannot send"),
        ([], "must be a dictionary"),
    ],
)
def test_a_malformed_start_names_its_field(env, start, message):
    with pytest.raises(ValueError, match=message):
        env.reset(options={"start": start})


def test_a_pairing_must_be_one_to_one():
    start = {"agent_pos": [[0, 0]] * 8, "landmark_pos": [[0, 0]] * 6, "goal_of_tower": [0] * 4}
    env = mpe_envs.parallel_env("rover_tower")
    with pytest.raises(ValueError, match="each index once"):
        env.reset(options={"start": start | {"rover_of_tower": [0, 0, 1, 2]}})
    cycle = {"rover_of_tower": [1, 2, 3, 0], "tower_of_rover": [1, 2, 3, 0]}
    with pytest.raises(ValueError, match="does not agree"):
        env.reset(options={"start": start | cycle})


def test_steps_outside_an_episode_are_refused():
    env = mpe_envs.parallel_env("cooperative_communication")
    with pytest.raises(ResetNeeded, match="before reset"):
        env.step(IDLE)
    env.reset()
    for _ in range(25):
        truncated = env.step(IDLE)[3]
    assert all(truncated.values()) and env.agents == []
    with pytest.raises(ResetNeeded, match="after the end"):
        env.step(IDLE)


def test_copies_go_on_alike(env):
    env.reset(seed=5)
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        np.testing.assert_array_equal(twin.state(), env.state())
        twin.step(IDLE | {"listener_0": 1})
        assert not np.array_equal(twin.state(), env.state())


def test_the_picture_shows_the_goal_and_the_message(env):
    def blue(picture):
        return (picture == (0x00, 0x72, 0xB2)).all(-1)

    silent = env.render()
    assert silent.shape == (400, 400, 3) and silent.dtype == np.uint8
    assert blue(silent)[200, 200] and blue(silent)[:, 330:].any()
    env.step(IDLE | {"speaker_0": 1})
    assert (env.render() != silent)[190:210, 190:210].any()
    env.reset(options={"start": START | {"goal": 2}})
    assert not blue(env.render())[:, 330:].any()


def test_the_team_as_one_agent():
    env = gymnasium.make("mpe_envs/PredatorPrey-v0")
    env.reset(seed=0)
    observation, reward, _, _, info = env.step([1, 2, 3, 4])
    assert observation.shape == (4, 16)
    assert reward == pytest.approx(info["rewards"].mean())
    with pytest.raises(ValueError, match="prey_0's action is 5"):
        env.step([0, 0, 0, 5])
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        env.step([0, 0, 0])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_vector_resets_as_gymnasiums_own_does(mode):
    native = gymnasium.make_vec(COMMUNICATION, 3, episode_length=2, autoreset_mode=mode)
    plain = gymnasium.make_vec(COMMUNICATION, 3, "sync", {"autoreset_mode": mode}, episode_length=2)
    assert type(native).__name__ == "TeamVectorEnv"
    assert native.observation_space == plain.observation_space
    assert native.action_space == plain.action_space

    def trace(envs):
        envs.reset(seed=0, options={"start": START})
        for step in range(7):
            seen, reward, terminated, truncated, info = envs.step(np.ones((3, 2), int))
            # Later starts are random, but speeds and messages follow from the actions alone.
            yield seen[:, 1, [0, 1, 8, 9, 10]], reward if step < 2 else reward < 0
            yield terminated, truncated, info.get("_rewards", np.zeros(3, bool))
            yield [final[1, :2] for final in info.get("final_obs", []) if final is not None]
            again = truncated if mode is AutoresetMode.DISABLED else np.zeros(3, bool)
            again = again | (np.arange(3) == 1) & (step == 2)
            if again.any():
                yield envs.reset(options={"reset_mask": again})[0][:, 1, :2]

    np.testing.assert_equal(list(trace(native)), list(trace(plain)))


def test_a_vector_names_the_copy_with_the_bad_action():
    envs = gymnasium.make_vec(COMMUNICATION, 3, episode_length=2)
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros((3, 2), int))
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="in environment 2, speaker_0's action is 4"):
        envs.step([[0, 0], [0, 4], [4, 0]])


@pytest.mark.filterwarnings("ignore")
def test_a_worker_forked_too_late_raises_and_does_not_hang(env):
    env.reset()
    workers = gymnasium.make_vec("mpe_envs/RoverTower-v0", 1, "async", {"context": "fork"})
    workers.reset_async()
    with pytest.raises(RuntimeError, match="'spawn'"):
        workers.reset_wait(timeout=30)
    workers.close(terminate=True)


def test_an_interrupt_inside_a_step_stays_an_interrupt(env, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    # Python handles Ctrl-C in whatever code runs next, which may be TensorFlow's call back to us.
    fetch = property(interrupt, lambda *_: None)
    monkeypatch.setattr(program._Compiled, "_arguments", fetch, raising=False)
    with pytest.raises(KeyboardInterrupt):
        env.step(IDLE)
