"""Traffic lights on a small grid, as a PettingZoo environment.

python -m launch.train --env=examples.traffic:Traffic --algorithm=bmarl_plus --episodes=1000
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

EAST, WEST, SOUTH, NORTH = range(4)  # the way that a queue's cars are going
FLOW = 3  # cars that a green light lets through per lane and step
MAIN_ROAD, SIDE_ROAD = 1.1, 0.4  # mean arrivals per step at each end of a road


def drive(queues: np.ndarray, green: np.ndarray, wanted: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Moves the cars in `queues` [way, row, column] on a step, and returns how many had to wait."""
    lanes = np.array([wanted == 0, wanted == 0, wanted == 1, wanted == 1]) & (wanted == green)
    passing = np.minimum(queues, FLOW) * lanes
    queues -= passing
    waiting = queues.sum(0)
    queues[EAST] += np.concatenate([new[EAST, :, None], passing[EAST, :, :-1]], 1)
    queues[WEST] += np.concatenate([passing[WEST, :, 1:], new[WEST, :, None]], 1)
    queues[SOUTH] += np.concatenate([new[SOUTH, None], passing[SOUTH, :-1]])
    queues[NORTH] += np.concatenate([passing[NORTH, 1:], new[NORTH, None]])
    return waiting


class Traffic(ParallelEnv):
    """Each crossing gives green to east-west (0) or north-south (1). A change loses a step.

    Cars drive straight on, and join the next crossing's queue. The top row is a main road, and
    each road's demand varies from episode to episode. A light's reward is minus its waiting cars.
    """

    def __init__(self, size: int = 2, steps: int = 50) -> None:
        self.metadata = {"name": "traffic"}
        self.size, self.steps = size, steps
        self.possible_agents = [f"light_{i}" for i in range(size * size)]
        seen = spaces.Dict(green=spaces.Discrete(2), queues=spaces.Box(0, np.inf, (4,)))
        self.observation_spaces = dict.fromkeys(self.possible_agents, seen)
        self.action_spaces = dict.fromkeys(self.possible_agents, spaces.Discrete(2))

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.queues = np.zeros((4, self.size, self.size), np.float32)  # way, row, column
        self.green = np.zeros((self.size, self.size), int)
        demand = np.full((4, self.size), SIDE_ROAD)
        demand[[EAST, WEST], 0] = MAIN_ROAD
        demand *= rng.uniform(0.5, 1.5, demand.shape)
        self.arrivals = rng.poisson(demand, (self.steps, *demand.shape))
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        wanted = np.reshape([actions[agent] for agent in self.agents], self.green.shape)
        waiting = drive(self.queues, self.green, wanted, self.arrivals[self.time])
        rewards = dict(zip(self.agents, (-waiting.ravel()).tolist(), strict=True))
        self.green, self.time = wanted, self.time + 1

        # Traffic would go on, so the end is a truncation and never a termination.
        ended, truncated = (dict.fromkeys(self.agents, x) for x in (False, self.time == self.steps))
        infos: dict[str, dict] = {agent: {} for agent in self.agents}
        if self.time == self.steps:
            self.agents = []
        return self._observe(), rewards, ended, truncated, infos

    def _observe(self) -> dict[str, dict]:
        queues = self.queues.reshape(4, -1).T.copy()
        each = zip(self.possible_agents, self.green.flat, queues, strict=True)
        return {agent: {"green": green, "queues": queue} for agent, green, queue in each}
