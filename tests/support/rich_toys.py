"""Toys with continuous and nested actions, pictures and turns."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from pettingzoo import AECEnv
from toys import Echo


class Dials(Echo):
    """Each agent is paid 1, less its mean miss of two speeds. The first follows the cue."""

    length = 3

    def spaces(self):
        return dict.fromkeys(self.names, (Discrete(3), Box(0, 40, (2,))))

    def see(self, agent):
        return self.cue

    def miss(self, speed):
        return np.abs(speed - [10 + 10 * self.cue, 25]).mean() / 20

    def pay(self, actions):
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        return {agent: 1 - self.miss(action) for agent, action in actions.items()}


class Cockpit(Dials):
    """An agent for each kind of space. Each can earn 1 a step.

    The pilot's cue is where a square is in a picture. One of its other gears is masked.
    """

    def spaces(self):
        view = Dict(camera=Box(0, 255, (16, 18, 3), np.uint8), fuel=Box(0, 1, (1,)))
        return {
            "pilot": (view, Dict(gear=Discrete(3, start=1), speed=Box(0, 40, (2,)))),
            "panel": (Discrete(3), MultiBinary(20)),
            "radio": (Discrete(3), MultiDiscrete([3, 2, 2])),
            "steward": (Discrete(3), Discrete(3)),
        }

    def see(self, agent):
        camera = np.full((16, 18, 3), 40, np.uint8)
        camera[4:9, 6 * self.cue : 6 * self.cue + 5] = 250
        return {"camera": camera, "fuel": self.rng.random(1)} if agent == "pilot" else self.cue

    def info(self, agent):
        gears = np.arange(3) != (self.cue + 1) % 3
        masks = {"pilot": {"gear": gears}, "radio": (gears, [1, 1], [1, 1])}
        return {"action_mask": masks[agent]} if agent in masks else {}

    def pay(self, actions):
        assert all(self.action_space(a).contains(action) for a, action in actions.items())
        pilot, cue = actions["pilot"], self.cue
        assert (cue + 1) % 3 not in (pilot["gear"] - 1, actions["radio"][0]), "it was masked"
        return {
            "pilot": (pilot["gear"] - 1 == cue) - self.miss(pilot["speed"]),
            "panel": np.mean(actions["panel"] == (np.arange(20) % 3 == cue)),
            "radio": np.mean(actions["radio"] == [cue, cue % 2, 1]),
            "steward": float(actions["steward"] == cue),
        }


class Pilots(Cockpit):
    def spaces(self):
        return dict.fromkeys(["pilot", "pilot_2"], super().spaces()["pilot"])

    def see(self, agent):
        return super().see("pilot")

    def info(self, agent):
        return super().info("pilot")

    def pay(self, actions):
        assert all(own["gear"] - 1 != (self.cue + 1) % 3 for own in actions.values())
        return {agent: 1 - self.miss(own["speed"]) for agent, own in actions.items()}


class Nim(AECEnv):
    """Players take one or two of a heap of stones in turn, and whoever takes the last one wins.

    The winning move leaves a multiple of three.
    """

    def __init__(self, stones=7):
        self.metadata, self.possible_agents, self.stones = {}, ["white", "black"], stones

    def observation_space(self, agent):
        return Dict(observation=Discrete(self.stones + 1), action_mask=MultiBinary(2))

    def action_space(self, agent):
        return Discrete(2, start=1)

    def observe(self, agent):
        return {"observation": self.heap, "action_mask": np.int8([1, self.heap > 1])}

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.heap = (
            list(self.possible_agents),
            "white",
            self.stones,
        )
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        if self.terminations[mover := self.agent_selection]:
            return self._was_dead_step(action)
        assert action <= self.heap
        self.heap -= action
        self.agent_selection = other = "black" if mover == "white" else "white"
        if not self.heap:
            self.rewards = {mover: 1, other: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        return self._accumulate_rewards()


class Corridor(Echo):
    """Pays 1 once both have named the cue of each of `depth` rooms. A slip leads to the first."""

    length, depth, continuous = 24, 6, False

    def spaces(self):
        does = Box(-1, 1, ()) if self.continuous else Discrete(3)
        return dict.fromkeys(self.names, (Discrete(self.depth + 1), does))

    def reset(self, seed=None, options=None):
        self.room = 0
        return super().reset(seed)

    def see(self, agent):
        return self.room

    def pay(self, actions):
        named = [round(float(x) + 1) if self.continuous else x for x in actions.values()]
        self.room = self.room + 1 if named == [self.room % 3] * 2 else 0
        self.terminated = set(actions) if self.room == self.depth else set()
        return dict.fromkeys(actions, float(self.room == self.depth))


class Cloud(Echo):
    """Each agent sees two normal numbers that all but agree."""

    def spaces(self):
        return dict.fromkeys(self.names, (Box(-np.inf, np.inf, (2,)), Discrete(3)))

    def see(self, agent):
        return np.float32(100 + self.rng.normal() + self.rng.normal(0, 0.1, 2))
