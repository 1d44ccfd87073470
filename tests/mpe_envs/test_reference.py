"""The default physics against episodes recorded from the original."""

import json
from pathlib import Path

import numpy as np
import pytest

import mpe_envs

FILES = sorted((Path(__file__).parent / "reference").glob("*.json"))


def assert_same(observations, expected):
    for seen, recorded in zip(observations.values(), expected, strict=True):
        np.testing.assert_allclose(seen, recorded, rtol=0, atol=1e-5)


def test_all_four_recordings_are_present():
    assert len(FILES) == 4


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_recorded_step(path):
    recording = json.loads(path.read_text())
    env = mpe_envs.parallel_env(recording["scenario"])
    agents = env.possible_agents
    assert [env.observation_space(a).shape[0] for a in agents] == recording["obs_dims"]
    assert [env.action_space(a).n for a in agents] == recording["n_actions"]
    assert [a.rpartition("_")[0] for a in agents] == recording["roles"]

    for episode in recording["episodes"]:
        start = episode["initial"]
        assert_same(env.reset(options={"start": start})[0], episode["reset_obs"])
        for step in episode["steps"]:
            seen, rewards, terminated, _, _ = env.step(
                dict(zip(agents, step["actions"], strict=True))
            )
            assert_same(seen, step["obs"])
            np.testing.assert_allclose(list(rewards.values()), step["rewards"], 2e-6, 1e-5)
            assert not any(terminated.values())
            if recording["scenario"] == "predator_prey":
                # Contacts amplify rounding, so each step starts from the recorded state.
                own = np.array([observation[:4] for observation in step["obs"]])
                env.reset(
                    options={"start": start | {"agent_vel": own[:, :2], "agent_pos": own[:, 2:]}}
                )
