"""What the grid worlds share: ids, limits, starts, endings and pictures."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

import mpe_envs
from mpe_envs import catalog

FORAGING, WAREHOUSE = "Foraging-2s-8x8-2p-2f-coop-v3", "rware-tiny-2ag-v2"
STARTS = {
    FORAGING: {
        "agent_pos": [[1, 2], [2, 1]],
        "agent_level": [1, 2],
        "food_pos": [[2, 2]],
        "food_level": [3],
    },
    WAREHOUSE: {
        "agent_pos": [[1, 1], [0, 0]],
        "agent_dir": [0, 3],
        "request_pos": [[1, 1], [2, 1]],
    },
    "pass": {"agent_pos": [[15, 12], [24, 3]]},
}


def test_ids_resolve_in_any_letter_case():
    for name in ("Foraging-2s-19x19-9p-12f-coop-v1", "rware-large-1ag-hard-v2", "secret_room"):
        assert catalog.resolve(name.upper()) == catalog.resolve(name.lower()) == name


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("Foraging-12x12-4p-7f-coop", {}, "did you mean 'Foraging-12x12-4p-7f-coop-v3'"),
        ("Foraging-9x9-3p-2f-v2", {}, "ids are Foraging-9x9-3p-2f-v3, Foraging-9x9-3p-2f-v1"),
        ("Foraging-8x9-2p-2f-v3", {}, "did you mean 'Foraging-8x8-2p-2f-v3'"),
        ("rware-tiny-6ag-v1", {}, "did you mean 'rware-tiny-6ag-v2'"),
        ("rware:medum-4ag-hard", {}, "did you mean 'rware-medium-4ag-hard-v2'"),
        ("secretroom", {}, "did you mean 'secret_room'"),
        ("Foraging-31x31-2p-2f-v3", {}, "2f-v3: size must be a whole number from 5 to 30"),
        ("Foraging-8x8-1p-2f-v3", {}, "agents must be a whole number from 2 to 20"),
        ("Foraging-8x8-2p-101f-v3", {}, "foods must be a whole number from 1 to 100"),
        ("rware-tiny-16ag-easy-v2", {}, "need 32 requests .* has 32 shelves"),
        (FORAGING, {"coop": "no"}, "coop must be one of False, True"),
        (WAREHOUSE, {"layout": "huge"}, "layout must be one of 'tiny'"),
        ("pass", {"episode_length": 0}, "episode_length must be a whole number"),
        ("pass", {"physics": "mpe2"}, "Pass takes episode_length"),
    ],
)
def test_a_bad_id_or_parameter_is_named(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        mpe_envs.make(name, **parameters)


def test_sizes_are_refused_before_tensorflow_loads():
    program = """
import sys, mpe_envs
for call in (
    lambda: mpe_envs.make("Foraging-999x999-2p-2f-v3"),
    lambda: mpe_envs.make("pass", 2**30),
    lambda: mpe_envs.parallel_env("rware-tiny-999ag-v2"),
):
    try:
        call()
    except ValueError:
        print("refused", "tensorflow" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "refused False\n" * 3


@pytest.mark.parametrize("name", STARTS)
def test_worlds_are_independent_columns_of_the_state(name):
    env = mpe_envs.make(name, 7, episode_length=2)
    assert env.agents == ["agent_0", "agent_1"] and env.roles == ["agent", "agent"]
    state, first = env.reset(1)
    np.testing.assert_array_equal(first.observation, env.reset([0, 1])[1].observation)
    assert (name == "pass") == np.array_equal(first.observation, env.reset(2)[1].observation)
    actions = np.random.default_rng(0).integers(env.n_actions, size=(7, 2))
    actions[0, 1] = env.n_actions[1]
    for step in range(1, 4):
        flipped = tf.nest.map_structure(lambda leaf: leaf[..., ::-1], state)
        state, timestep = env.step(state, actions)
        np.testing.assert_array_equal(
            env.step(flipped, actions[::-1])[1].observation[::-1], timestep.observation
        )
        assert np.isnan(timestep.reward[0]).all() and np.isnan(timestep.observation[0]).all()
        assert np.isfinite(timestep.observation[1:]).all()
        assert timestep.truncated.numpy().tolist() == [step >= 2] * 7


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        (FORAGING, {"agent_pos": [[0, 8], [1, 1]]}, r"cells from \[0, 0\] to \[7, 7\]"),
        (FORAGING, {"agent_level": [1, 3]}, "'agent_level'. must hold whole numbers from 1 to 2"),
        (FORAGING, {"food_level": [1, 1, 1]}, "must list 1 to 2 foods"),
        (FORAGING, {"food_pos": [[0, 3]]}, "on the edge"),
        (FORAGING, {"food_pos": [[1, 2]]}, "on an agent's cell"),
        (FORAGING, {"food_pos": [[4, 4], [5, 5]], "food_level": [1, 1]}, "within two steps"),
        (WAREHOUSE, {"agent_pos": [[1, 1], [1, 1]]}, "holds a cell twice"),
        (WAREHOUSE, {"request_pos": [[0, 0], [1, 1]]}, "a cell without a shelf"),
        (WAREHOUSE, {"carrying": [1, 1]}, "no shelf on its cell"),
        (WAREHOUSE, {"shelf_pos": list(np.ndindex(4, 8))}, "on a highway"),
        (WAREHOUSE, {"agent_direction": [0, 0]}, "did you mean 'agent_dir'"),
        ("pass", {"agent_pos": [[15, 0], [0, 0]]}, "inside a wall"),
        ("pass", {"agent_pos": [[0.5, 0], [0, 0]]}, "must hold cells"),
    ],
)
def test_a_malformed_start_names_its_field(name, fields, message):
    with pytest.raises(ValueError, match=message):
        mpe_envs.parallel_env(name).reset(options={"start": STARTS[name] | fields})


def test_the_last_lift_terminates_the_team():
    env = gymnasium.make(f"mpe_envs/{FORAGING}")
    env.reset(options={"start": STARTS[FORAGING]})
    assert env.step([5, 0])[1:4] == (0, False, False)
    _, _, terminated, truncated, info = env.step([5, 5])
    assert terminated and not truncated
    np.testing.assert_allclose(info["rewards"], [1 / 3, 2 / 3])
    with pytest.raises(ResetNeeded, match="the episode terminated"):
        env.step([0, 0])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_vector_terminates_as_gymnasiums_own_does(mode):
    native = gymnasium.make_vec("mpe_envs/Pass-v0", 3, episode_length=3, autoreset_mode=mode)
    plain = gymnasium.make_vec(
        "mpe_envs/Pass-v0", 3, "sync", {"autoreset_mode": mode}, episode_length=3
    )

    def trace(envs):
        envs.reset(seed=0, options={"start": STARTS["pass"]})
        for step in range(6):
            # The first copy leaves the door at once, the second a step later, and the third never.
            actions = [[3, 0], [3 if step else 1, 0], [2, 0]]
            seen, reward, terminated, truncated, info = envs.step(np.array(actions))
            assert terminated.tolist() == [step == 0, step == 1, False]
            yield seen, reward, truncated
            yield [final for final in info.get("final_obs", []) if final is not None]
            if mode is AutoresetMode.DISABLED and (terminated | truncated).any():
                yield envs.reset(options={"reset_mask": terminated | truncated})[0]

    np.testing.assert_equal(list(trace(native)), list(trace(plain)))


def test_any_id_can_be_given_to_gymnasium():
    spec = gymnasium.spec(mpe_envs.gymnasium_id("RWARE-medium-6ag-hard-v2"))
    assert spec.id == "mpe_envs/rware-medium-6ag-hard-v2"
    assert spec.kwargs == {"scenario": "rware-medium-6ag-hard-v2"}


@pytest.mark.parametrize(
    ("name", "actions", "colour"),
    [
        (FORAGING, [5, 5], (0x00, 0x9E, 0x73)),  # the food, which is lifted
        (WAREHOUSE, [4, 4], (0x00, 0x72, 0xB2)),  # unloaded agents, of which one loads
    ],
)
def test_the_picture_follows_the_world(name, actions, colour):
    env = mpe_envs.parallel_env(name, render_mode="rgb_array")
    env.reset(options={"start": STARTS[name]})
    before = env.render()
    assert before.shape == (400, 400, 3) and before.dtype == np.uint8
    env.step(dict(zip(env.agents, actions, strict=True)))
    assert (env.render() == colour).all(-1).sum() < 0.6 * (before == colour).all(-1).sum()


def test_a_frame_shows_the_doors_of_the_world_asked_for(state_of):
    env = mpe_envs.make("pass", 2)
    state = state_of(env, [{"agent_pos": [[0, 0], cell]} for cell in ([0, 1], [3, 24])])
    shut, opened = ((env.frame(state, i) == (0xE6, 0x9F, 0x00)).all(-1) for i in range(2))
    assert shut[206, 206] and not opened.any()
