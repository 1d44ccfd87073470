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
        self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.queues = np.zeros((4, self.size, self.size), np.float32)  # way, row, column
        self.green = np.zeros((self.size, self.size), int)
        self.demand = np.full((4, self.size), SIDE_ROAD)
        self.demand[[EAST, WEST], 0] = MAIN_ROAD
        self.demand *= self.rng.uniform(0.5, 1.5, self.demand.shape)
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        wanted = np.reshape([actions[agent] for agent in self.agents], self.green.shape)
        open_ = (wanted == self.green) & (wanted == np.array([0, 0, 1, 1])[:, None, None])
        passing = np.minimum(self.queues, FLOW) * open_
        self.queues -= passing
        rewards = dict(zip(self.agents, (-self.queues.sum(0).ravel()).tolist(), strict=True))

        arriving = self.rng.poisson(self.demand)
        self.queues[EAST] += np.column_stack([arriving[EAST], passing[EAST, :, :-1]])
        self.queues[WEST] += np.column_stack([passing[WEST, :, 1:], arriving[WEST]])
        self.queues[SOUTH] += np.vstack([arriving[SOUTH], passing[SOUTH, :-1]])
        self.queues[NORTH] += np.vstack([passing[NORTH, 1:], arriving[NORTH]])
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
