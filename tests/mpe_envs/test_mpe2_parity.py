"""`physics="mpe2"` against Farama's package, one step at a time from its own states."""

import numpy as np
import pytest
from mpe2 import simple_speaker_listener_v4, simple_spread_v4, simple_tag_v4

import mpe_envs

CASES = {
    "speaker_listener": (simple_speaker_listener_v4, {}, "cooperative_communication", {}),
    "tag": (simple_tag_v4, {}, "predator_prey", {}),
    "larger_tag": (
        simple_tag_v4,
        {"num_good": 2, "num_adversaries": 4, "num_obstacles": 3},
        "predator_prey",
        {"prey": 2, "predators": 4, "obstacles": 3},
    ),
    "spread": (simple_spread_v4, {}, "simple_spread", {}),
}


def start_of(world):
    start = {
        "agent_pos": [agent.state.p_pos for agent in world.agents],
        "agent_vel": [agent.state.p_vel for agent in world.agents],
        "landmark_pos": [landmark.state.p_pos for landmark in world.landmarks],
    }
    if goal := getattr(world.agents[0], "goal_b", None):
        start["goal"] = world.landmarks.index(goal)
    return start


def contacts(world):
    solid = [body for body in world.entities if body.collide]
    return sum(
        np.linalg.norm(a.state.p_pos - b.state.p_pos) < a.size + b.size
        for a in world.agents
        for b in solid
        if a is not b and a.collide
    )


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_each_step_agrees(case, continuous):
    module, their_sizes, name, our_sizes = CASES[case]
    theirs = module.parallel_env(continuous_actions=continuous, **their_sizes)
    ours = mpe_envs.parallel_env(name, physics="mpe2", continuous_actions=continuous, **our_sizes)
    rng, touched = np.random.default_rng(0), 0
    for seed in range(16):
        theirs.reset(seed=seed)
        world = theirs.unwrapped.world
        for agent in world.agents:  # A crowded start, for many contacts.
            agent.state.p_pos *= 0.3 if seed % 2 else 1.0
        while theirs.agents:
            # The same start on both sides: one that float32 can hold.
            for body in world.entities:
                body.state.p_pos = body.state.p_pos.astype(np.float32).astype(float)
            ours.reset(options={"start": start_of(world)})
            touched += contacts(world)
            spaces = list(map(theirs.action_space, theirs.agents))
            assert spaces == list(map(ours.action_space, ours.agents))
            actions = [
                rng.random(s.shape, "f") if continuous else rng.integers(s.n) for s in spaces
            ]
            order = list(theirs.agents)
            expected = theirs.step(dict(zip(order, actions, strict=True)))
            seen = ours.step(dict(zip(ours.agents, actions, strict=True)))
            for our_name, their_name in zip(ours.possible_agents, order, strict=True):
                for part in (0, 1):
                    np.testing.assert_allclose(
                        seen[part][our_name], expected[part][their_name], 0, 1e-5
                    )
    assert touched > 50 or case == "speaker_listener"
