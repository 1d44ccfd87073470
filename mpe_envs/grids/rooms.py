"""`pass` and `secret_room`: the tasks of Liu et al. (2021) whose reward chance does not find."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mpe_envs.checks import check_fields, read_cells
from mpe_envs.grids import ops
from mpe_envs.grids.base import GridEnv, first_step, one_world
from mpe_envs.grids.pictures import Picture
from mpe_envs.grids.tasks import Rooms
from mpe_envs.render import palette

X_STEP = (0, 0, -1, 1)
Y_STEP = (-1, 1, 0, 0)
# A wall is a door that no switch opens.
WALL = 2**30


class RoomsState(NamedTuple):
    """A batch of worlds. The doors follow from where the agents are."""

    x: tf.Tensor  # int32 [agents, batch]
    y: tf.Tensor  # int32 [agents, batch]
    step: tf.Tensor  # int32 [batch]
    valid: tf.Tensor  # bool [batch]


def _at(table: np.ndarray, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.gather(table.ravel(), x * len(table) + y)


class RoomsEnv(GridEnv[Rooms, RoomsState]):
    """An episode terminates, with a reward of 1 each, when both agents are in the goal."""

    def __init__(self, scenario: Rooms, batch_size: int) -> None:
        agents, grid = len(scenario.STARTS), (scenario.SIZE, scenario.SIZE)
        super().__init__(scenario, batch_size, agents, len(X_STEP), 2 * agents + 1)
        self.observation_range = (0, scenario.SIZE - 1)
        # Three tables by [x, y]: the door on a cell, the first switch in reach, and the goal.
        self._barrier = np.zeros(grid, np.int32)
        for bit, box in [*((WALL, wall) for wall in scenario.WALLS), *scenario.DOORS.items()]:
            self._barrier[box] = bit
        self._switch = np.full(grid, len(scenario.SWITCHES), np.int32)
        x, y = np.indices(grid)
        for number, cell in reversed(list(enumerate(scenario.SWITCHES))):
            self._switch[np.hypot(x - cell[0], y - cell[1]) <= scenario.REACH] = number
        self._goal = np.zeros(grid, bool)
        self._goal[scenario.GOAL] = True

    def frame(self, state: RoomsState, index: int = 0) -> np.ndarray:
        world, picture = one_world(state, index), Picture(*self._goal.shape)
        switches = self.scenario.SWITCHES
        opened = [*switches.values(), 0][self._switch[world.x, world.y].min()]
        picture.tiles(self._goal.T, "#cdeee3")
        picture.tiles((self._switch < len(switches)).T, "#f8e2ad")
        picture.tiles(self._barrier.T & ~opened != 0, palette(4))
        picture.tiles((self._barrier == WALL).T, "#333333")
        for agent, (x, y) in enumerate(zip(world.x, world.y, strict=True)):
            # The second is smaller, so that both show on one cell.
            picture.disc(y, x, palette(agent), 1.1 - 0.3 * agent)
        return picture.pixels()

    def read_start(self, start: Mapping[str, Any]) -> dict[str, Any]:
        check_fields(start, ["agent_pos"])
        size = self.scenario.SIZE
        x, y = read_cells(start, "agent_pos", len(self.agents), (size, size)).T
        if (self._barrier[x, y] == WALL).any():
            raise ValueError("start['agent_pos'] has an agent inside a wall")
        return {"x": x, "y": y}

    def _draw(self, seed: tf.Tensor, batch: int) -> RoomsState:
        starts = tf.transpose(tf.constant(self.scenario.STARTS))
        x, y = tf.unstack(tf.tile(starts[..., None], [1, 1, batch]))
        return RoomsState(x, y, **first_step(batch))

    def _advance(
        self, state: RoomsState, actions: tf.Tensor
    ) -> tuple[RoomsState, tf.Tensor, tf.Tensor]:
        last = self.scenario.SIZE - 1
        x = tf.clip_by_value(state.x + ops.lookup(X_STEP, actions), 0, last)
        y = tf.clip_by_value(state.y + ops.lookup(Y_STEP, actions), 0, last)
        moves = _at(self._barrier, x, y) & ~self._doors(state) == 0
        state = state._replace(x=tf.where(moves, x, state.x), y=tf.where(moves, y, state.y))
        solved = ops.total(_at(self._goal, state.x, state.y)) == len(self.agents)
        return state, tf.broadcast_to(tf.cast(solved, tf.float32), x.shape), solved

    def _doors(self, state: RoomsState) -> tf.Tensor:
        """int32 [batch]: a bit for each open door."""
        first = -ops.largest(-_at(self._switch, state.x, state.y))
        return ops.lookup(list(self.scenario.SWITCHES.values()), first)

    def _observe(self, state: RoomsState) -> tf.Tensor:
        agents = len(self.agents)
        cells = [axis[agent] for agent in range(agents) for axis in (state.x, state.y)]
        seen = tf.cast(tf.stack([*cells, self._doors(state)], 1), tf.float32)
        return tf.tile(seen[:, None], [1, agents, 1])
