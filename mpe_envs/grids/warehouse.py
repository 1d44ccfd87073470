"""The robot warehouse, with the rules and observations of the `rware` package."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mpe_envs.checks import check_fields, read_cells, read_integers
from mpe_envs.grids import draws, ops
from mpe_envs.grids.base import GridEnv, first_step, one_world
from mpe_envs.grids.ops import as_int, shift_left, shift_right, total
from mpe_envs.grids.pictures import Picture
from mpe_envs.grids.tasks import Warehouse
from mpe_envs.grids.traffic import may_move
from mpe_envs.render import GREY, palette

NOOP, FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = ACTIONS = range(5)
# The directions are up, down, left and right.
ROW_STEP = (-1, 1, 0, 0)
COLUMN_STEP = (0, 0, -1, 1)
AFTER_LEFT_TURN = (2, 3, 1, 0)
AFTER_RIGHT_TURN = (3, 2, 0, 1)

# An observation is built as four words of bits: the agent itself, then each row that it senses.
# Its values are (word, first bit, number of bits). A sensed cell is seven single bits: an agent,
# its direction as a one-hot, a shelf, and whether that is requested.
CELL_BITS, SHELF_BIT, REQUEST_BIT = 7, 5, 6
OBSERVATION = [
    (0, 0, 8),
    (0, 8, 8),
    *((0, 16 + bit, 1) for bit in range(6)),
    *((word, bit, 1) for word in (1, 2, 3) for bit in range(3 * CELL_BITS)),
]


class WarehouseState(NamedTuple):
    """A batch of warehouses. The two boards, as in `ops`, include shelves that are carried."""

    row: tf.Tensor  # int32 [agents, batch]: the original's y
    column: tf.Tensor  # int32 [agents, batch]: the original's x
    direction: tf.Tensor  # int32 [agents, batch]
    carrying: tf.Tensor  # bool [agents, batch]
    shelves: tf.Tensor  # int32 [rows, batch]
    requests: tf.Tensor  # int32 [rows, batch]
    key: tf.Tensor  # int32 [batch]: with `step`, it decides which shelf is requested next
    step: tf.Tensor  # int32 [batch]
    valid: tf.Tensor  # bool [batch]


class WarehouseEnv(GridEnv[Warehouse, WarehouseState]):
    """Episodes end only at the time limit."""

    def __init__(self, scenario: Warehouse, batch_size: int) -> None:
        super().__init__(scenario, batch_size, scenario.agents, len(ACTIONS), len(OBSERVATION))
        self._rows, self._columns = scenario.racks.shape
        self._racks = ops.to_board(scenario.racks)
        self.observation_range = (0, max(scenario.racks.shape) - 1)

    def frame(self, state: WarehouseState, index: int = 0) -> np.ndarray:
        world, picture = one_world(state, index), Picture(self._rows, self._columns)
        for goal in self.scenario.goals:
            picture.square(*goal, "#333333", 1.0)
        picture.tiles(ops.from_board(world.shelves, self._columns), GREY, 0.9)
        picture.tiles(ops.from_board(world.requests, self._columns), palette(2), 0.9)
        for row, column, direction, carrying in zip(
            world.row, world.column, world.direction, world.carrying, strict=True
        ):
            picture.disc(row, column, palette(int(carrying)), 0.7)
            nose = row + 0.18 * ROW_STEP[direction], column + 0.18 * COLUMN_STEP[direction]
            picture.disc(*nose, "white", 0.2)
        return picture.pixels()

    def read_start(self, start: Mapping[str, Any]) -> dict[str, Any]:
        task = self.scenario
        check_fields(start, ["agent_pos", "agent_dir", "carrying", "shelf_pos", "request_pos"])

        def distinct(field: str, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            column, row = read_cells(start, field, count, (self._columns, self._rows)).T
            grid = np.zeros_like(task.racks)
            grid[row, column] = True
            if grid.sum() < count:
                raise ValueError(f"start['{field}'] holds a cell twice")
            return row, column, grid

        row, column, _ = distinct("agent_pos", task.agents)
        requests = distinct("request_pos", task.requests)[-1]
        shelves = (
            distinct("shelf_pos", task.racks.sum())[-1] if "shelf_pos" in start else task.racks
        )
        carrying = np.zeros(task.agents, bool)
        if "carrying" in start:
            carrying = read_integers(start, "carrying", task.agents, 0, 1) == 1
        if (requests & ~shelves).any():
            raise ValueError("start['request_pos'] holds a cell without a shelf")
        if (carrying & ~shelves[row, column]).any():
            raise ValueError("start['carrying'] names an agent with no shelf on its cell")
        if (shelves & ~task.racks).sum() > (carrying & ~task.racks[row, column]).sum():
            raise ValueError("start['shelf_pos'] has a shelf on a highway that no agent carries")
        return {
            "row": row,
            "column": column,
            "direction": read_integers(start, "agent_dir", task.agents, 0, len(ROW_STEP) - 1),
            "carrying": carrying,
            "shelves": ops.to_board(shelves),
            "requests": ops.to_board(requests),
        }

    def _draw(self, seed: tf.Tensor, batch: int) -> WarehouseState:
        task = self.scenario
        keys, counts = draws.world_keys(seed, batch), [task.agents, task.agents, task.requests]
        for_cell, for_direction, for_request = draws.for_start(keys, counts)
        row, column, *_ = ops.place(tf.fill([self._rows, batch], 2**self._columns - 1), for_cell)
        shelves = tf.broadcast_to(self._racks[:, None], [self._rows, batch])
        unrequested = ops.place(shelves, for_request)[-1] if task.requests else shelves
        return WarehouseState(
            row=row,
            column=column,
            direction=as_int(for_direction * len(ROW_STEP)),
            carrying=tf.zeros([task.agents, batch], tf.bool),
            shelves=shelves,
            requests=shelves ^ unrequested,
            key=keys,
            **first_step(batch),
        )

    def _advance(
        self, state: WarehouseState, actions: tf.Tensor
    ) -> tuple[WarehouseState, tf.Tensor, tf.Tensor]:
        actions, direction = ops.stored(actions), state.direction
        for turn, after in ((TURN_LEFT, AFTER_LEFT_TURN), (TURN_RIGHT, AFTER_RIGHT_TURN)):
            direction = tf.where(actions == turn, ops.lookup(after, state.direction), direction)
        # A shelf is picked up wherever there is one, and put down only off the highways.
        under_shelf = ops.contains(state.shelves, state.row, state.column)
        toggled = tf.where(state.carrying, self._on_highway(state), under_shelf)
        state = self._move(state, actions == FORWARD)._replace(
            direction=direction, carrying=tf.where(actions == TOGGLE_LOAD, toggled, state.carrying)
        )
        state, reward = self._deliver(state)
        return state, reward, tf.zeros([self.batch_size], tf.bool)

    def _on_highway(self, state: WarehouseState) -> tf.Tensor:
        """bool [agents, batch]."""
        return shift_right(tf.gather(self._racks, state.row), state.column) & 1 == 0

    def _move(self, state: WarehouseState, forward: tf.Tensor) -> WarehouseState:
        """Moves the agents that drive `forward` [agents, batch] and may, with their shelves."""
        rows, columns = self._rows, self._columns
        heading = tf.where(forward, state.direction, -1)
        row = tf.clip_by_value(state.row + ops.lookup(ROW_STEP, heading), 0, rows - 1)
        column = tf.clip_by_value(state.column + ops.lookup(COLUMN_STEP, heading), 0, columns - 1)
        cell, target = state.row * columns + state.column, row * columns + column
        # A loaded agent cannot enter a standing shelf's cell, but may follow a carried one.
        carried_ahead = total((target[:, None] == cell) & state.carrying, 1) > 0
        blocked = state.carrying & ops.contains(state.shelves, row, column) & ~carried_ahead
        moves = ~blocked & may_move(cell, tf.where(blocked, cell, target))
        row, column = tf.where(moves, row, state.row), tf.where(moves, column, state.column)

        def carry(board: tf.Tensor, taken: tf.Tensor) -> tf.Tensor:
            before = ops.board_of(state.row, state.column, taken, rows)
            return board - before + ops.board_of(row, column, taken, rows)

        requested = ops.contains(state.requests, state.row, state.column)
        return state._replace(
            row=row,
            column=column,
            shelves=carry(state.shelves, state.carrying),
            requests=carry(state.requests, state.carrying & requested),
        )

    def _deliver(self, state: WarehouseState) -> tuple[WarehouseState, tf.Tensor]:
        """Pays for each requested shelf on a goal, and requests another in its place."""
        goals = self.scenario.goals
        requests, reward = state.requests, tf.zeros(state.row.shape)
        # In turn, as the first goal's new request may be the shelf on the second.
        for number, (row, column) in enumerate(goals):
            delivered = shift_right(requests[row], column) & 1 == 1
            draw = draws.uniform(state.key, state.step * len(goals) + number)
            new_row, new_column = ops.choose_cell(state.shelves & ~requests, draw)
            requests ^= ops.board_of(
                tf.stack([new_row, tf.fill(new_row.shape, row)]),
                tf.stack([new_column, tf.fill(new_row.shape, column)]),
                delivered[None],
                self._rows,
            )
            reward += tf.cast(delivered & (state.row == row) & (state.column == column), tf.float32)
        return state._replace(requests=requests), reward

    def _observe(self, state: WarehouseState) -> tf.Tensor:
        facing = shift_left(2, state.direction)
        flags = as_int(state.carrying) + facing + 32 * as_int(self._on_highway(state))
        words = [state.column + state.row * 2**8 + flags * 2**16]
        words += [self._sense_row(state, state.row + down) for down in (-1, 0, 1)]
        return tf.cast(ops.unpack_bits(words, OBSERVATION), tf.float32)

    def _sense_row(self, state: WarehouseState, row: tf.Tensor) -> tf.Tensor:
        """The three cells of `row` [agents, batch] around each agent's column, as one word."""
        # The original reports an empty cell as facing up.
        empty = 0b00010
        word = empty * (1 + 2**CELL_BITS + 2 ** (2 * CELL_BITS))
        across = state.column - state.column[:, None] + 1
        sensed = (state.row == row[:, None]) & (across >= 0) & (across <= 2)
        occupied = 1 + shift_left(2, state.direction)
        word += total(tf.where(sensed, shift_left(occupied - empty, across * CELL_BITS), 0), 1)
        for board, bit in ((state.shelves, SHELF_BIT), (state.requests, REQUEST_BIT)):
            three = shift_right(2 * ops.row_of(board, row), state.column)
            word += sum((shift_right(three, i) & 1) * 2 ** (i * CELL_BITS + bit) for i in range(3))
        return word
