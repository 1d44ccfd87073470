"""Level-based foraging, with the rules and observations of the `lbforaging` package."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mpe_envs.checks import check_fields, read_cells, read_integers, read_numbers
from mpe_envs.grids import draws, ops
from mpe_envs.grids.base import GridEnv, first_step, one_world
from mpe_envs.grids.ops import as_int, total
from mpe_envs.grids.pictures import Picture
from mpe_envs.grids.tasks import Foraging
from mpe_envs.render import palette
from mpe_envs.world import others

# The actions are none, north, south, west, east and load.
ROW_STEP = (0, -1, 1, 0, 0, 0)
COLUMN_STEP = (0, 0, 0, -1, 1, 0)
LOAD = 5
MAX_AGENT_LEVEL = 2
# The heaviest food takes this many of the weakest agents.
LIFTERS = 3
# No food lies in the eight cells around another, or two cells from it in a straight line.
FOOD_FOOTPRINT = (0b11111, 0b01110, 0b00100)
# The original draws cells until one is free, and gives up after this many draws in all.
MAX_ATTEMPTS = 1000
# An entry of an observation is a row, a column and a level: (first bit, number of bits) for each.
ROW_BIT, COLUMN_BIT, ENTRY_BITS = 8, 3, 13
ENTRY = ((ROW_BIT, 5), (COLUMN_BIT, 5), (0, 3))


class ForagingState(NamedTuple):
    """A batch of foraging worlds. Foods are in reading order, and eaten ones have level 0."""

    row: tf.Tensor  # int32 [agents, batch]
    column: tf.Tensor  # int32 [agents, batch]
    level: tf.Tensor  # int32 [agents, batch]
    food_row: tf.Tensor  # int32 [foods, batch]
    food_column: tf.Tensor  # int32 [foods, batch]
    food_level: tf.Tensor  # int32 [foods, batch]
    food_spawned: tf.Tensor  # int32 [batch]: the sum of the foods' levels at the start
    step: tf.Tensor  # int32 [batch]
    valid: tf.Tensor  # bool [batch]


def _encode(row: tf.Tensor, column: tf.Tensor, level: tf.Tensor | int) -> tf.Tensor:
    """One number that moves a whole entry. Zero decodes as (-1, -1, 0)."""
    return (row + 1) * 2**ROW_BIT + (column + 1) * 2**COLUMN_BIT + level


def _decode(codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    row, column, level = (ops.shift_right(codes, first) & (2**bits - 1) for first, bits in ENTRY)
    return row - 1, column - 1, level


def _arrange(codes: tf.Tensor, slot: tf.Tensor) -> tf.Tensor:
    """Moves each of `codes` [..., n, batch] to its `slot` along the axis of n."""
    slots = tf.range(codes.shape[-2])[:, None, None]
    return total(tf.where(slot[..., None, :, :] == slots, codes[..., None, :, :], 0), -2)


def _visible_first(codes: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
    """The `visible` ones of `codes` [..., n, batch] in order, and then zeros."""
    codes = ops.stored(tf.where(visible, codes, 0))
    earlier = np.tri(codes.shape[-2], k=-1, dtype=np.int32)[..., None]
    # A visible code is at least 1, so this counts the visible entries before each.
    slot = total(tf.minimum(codes[..., None, :, :], earlier), -2)
    return _arrange(codes, slot)


def _spell_out(codes: tf.Tensor) -> tf.Tensor:
    """int32 [agents, entries, batch] -> float32 [batch, agents, 3 * entries]."""
    entries = tf.unstack(codes, axis=1)
    pairs = itertools.zip_longest(entries[::2], entries[1::2], fillvalue=0)
    fields = [
        (entry // 2, entry % 2 * ENTRY_BITS + first, bits)
        for entry in range(len(entries))
        for first, bits in ENTRY
    ]
    values = ops.unpack_bits([low + high * 2**ENTRY_BITS for low, high in pairs], fields)
    return tf.cast(values - [1, 1, 0] * len(entries), tf.float32)


class ForagingEnv(GridEnv[Foraging, ForagingState]):
    """An episode terminates when the last food is lifted."""

    def __init__(self, scenario: Foraging, batch_size: int) -> None:
        obs_dim = 3 * (scenario.foods + scenario.agents)
        super().__init__(scenario, batch_size, scenario.agents, len(ROW_STEP), obs_dim)
        self.observation_range = (-1, max(scenario.size - 1, LIFTERS * MAX_AGENT_LEVEL))

    def frame(self, state: ForagingState, index: int = 0) -> np.ndarray:
        world, picture = one_world(state, index), Picture(self.scenario.size, self.scenario.size)
        for row, column, level in zip(
            world.food_row, world.food_column, world.food_level, strict=True
        ):
            if level:
                picture.square(row, column, palette(2), 0.7)
                picture.label(row, column, level)
        for row, column, level in zip(world.row, world.column, world.level, strict=True):
            picture.disc(row, column, palette(0), 0.8)
            picture.label(row, column, level)
        return picture.pixels()

    def read_start(self, start: Mapping[str, Any]) -> dict[str, Any]:
        task, grid = self.scenario, (self.scenario.size, self.scenario.size)
        check_fields(start, ["agent_pos", "agent_level", "food_pos", "food_level"])
        agents = read_cells(start, "agent_pos", task.agents, grid)
        count = read_numbers(start, "food_level", None).size
        if not 1 <= count <= task.foods:
            raise ValueError(f"start['food_level'] must list 1 to {task.foods} foods, not {count}")
        levels = read_integers(start, "food_level", count, 1, LIFTERS * MAX_AGENT_LEVEL)
        foods = read_cells(start, "food_pos", count, grid)
        if np.isin(foods, (0, task.size - 1)).any():
            raise ValueError("start['food_pos'] has a food on the edge of the grid")
        if (np.abs(foods[:, None] - foods).sum(-1) <= 2).sum() > count:
            raise ValueError("start['food_pos'] has foods within two steps of each other")
        if (agents[:, None] == foods).all(-1).any():
            raise ValueError("start['food_pos'] has a food on an agent's cell")
        entries = np.column_stack([foods, levels])[np.lexsort(foods.T[::-1])]
        food_row, food_column, food_level = np.pad(entries, [(0, task.foods - count), (0, 0)]).T
        return {
            "row": agents[:, 0],
            "column": agents[:, 1],
            "level": read_integers(start, "agent_level", task.agents, 1, MAX_AGENT_LEVEL),
            "food_row": food_row,
            "food_column": food_column,
            "food_level": food_level,
            "food_spawned": levels.sum(dtype=np.int32),
        }

    def _draw(self, seed: tf.Tensor, batch: int) -> ForagingState:
        task = self.scenario
        counts = [task.agents] * 2 + [task.foods] * 3
        for_cell, for_level, *for_foods = draws.for_start(draws.world_keys(seed, batch), counts)
        row, column, _, free = ops.place(tf.fill([task.size, batch], 2**task.size - 1), for_cell)
        level = 1 + as_int(for_level * MAX_AGENT_LEVEL)
        foods = self._draw_foods(free, level, *for_foods)
        return ForagingState(row, column, level, *foods, total(foods[-1]), **first_step(batch))

    def _draw_foods(
        self,
        free: tf.Tensor,
        agent_level: tf.Tensor,
        for_cell: tf.Tensor,
        for_level: tf.Tensor,
        for_attempts: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """A board of `free` cells and three uniform draws -> row, column, level [foods, batch]."""
        task = self.scenario
        inner = np.pad(np.ones((task.size - 2, task.size - 2), bool), 1)
        row, column, choices, _ = ops.place(
            free & ops.to_board(inner)[:, None], for_cell, FOOD_FOOTPRINT
        )
        # The number of draws that the original would have needed is geometric.
        chance = tf.cast(choices, tf.float32) / inner.sum()
        misses = tf.floor(tf.math.log1p(-for_attempts) / tf.math.log1p(-tf.minimum(chance, 0.9999)))
        placed = (choices > 0) & (tf.cumsum(1 + misses) <= MAX_ATTEMPTS)

        # Levels are 1 or 2, so the weakest agents' sum follows from how many have level 1.
        lifters = min(LIFTERS, task.agents)
        heaviest = 2 * lifters - tf.minimum(total(agent_level == 1), lifters)
        options = heaviest - 1 if task.version == 1 else heaviest
        level = heaviest if task.coop else 1 + as_int(for_level * tf.cast(options, tf.float32))

        codes = ops.stored(tf.where(placed, _encode(row, column, level), 0))
        return _decode(ops.stored(_arrange(codes, ops.stored(total(codes[:, None] > codes, 1)))))

    def _advance(
        self, state: ForagingState, actions: tf.Tensor
    ) -> tuple[ForagingState, tf.Tensor, tf.Tensor]:
        actions = ops.stored(actions)
        # A loading agent stays where it is, so lifts do not depend on the moves.
        beside = self._steps_to_food(state, state.row, state.column) == 1
        effort = tf.where(beside, (state.level * as_int(actions == LOAD))[:, None], 0)
        strength = total(effort)
        lifted = tf.where(strength >= state.food_level, state.food_level, 0)
        # Foods lie too far apart for an agent to be beside two, so each sum has one term.
        earned = total(effort * lifted, 1)
        shared_by = total(tf.where(beside, strength, 0), 1) * state.food_spawned
        reward = tf.cast(earned, tf.float32) / tf.cast(tf.maximum(shared_by, 1), tf.float32)
        state = self._move(state, actions)._replace(food_level=state.food_level - lifted)
        return state, reward, total(state.food_level) == 0

    def _steps_to_food(self, state: ForagingState, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        """Cells [agents, batch] -> [agents, foods, batch]; -1 for a food that is gone."""
        steps = tf.abs(row[:, None] - state.food_row) + tf.abs(column[:, None] - state.food_column)
        return tf.where(state.food_level > 0, steps, -1)

    def _move(self, state: ForagingState, actions: tf.Tensor) -> ForagingState:
        size = self.scenario.size
        row = tf.clip_by_value(state.row + ops.lookup(ROW_STEP, actions), 0, size - 1)
        column = tf.clip_by_value(state.column + ops.lookup(COLUMN_STEP, actions), 0, size - 1)
        onto_food = total(self._steps_to_food(state, row, column) == 0, 1) > 0
        here = _encode(state.row, state.column, 0)
        claim = ops.stored(tf.where(onto_food, here, _encode(row, column, 0)))
        # Agents that claim one cell all stay, so another may move onto the cell of one of them.
        row, column, _ = _decode(tf.where(total(claim[:, None] == claim, 1) == 1, claim, here))
        return state._replace(row=row, column=column)

    def _observe(self, state: ForagingState) -> tf.Tensor:
        sight = self.scenario.sight
        foods = _encode(state.food_row, state.food_column, state.food_level)
        agents = _encode(state.row, state.column, state.level)
        if sight is None:
            foods = _visible_first(foods, state.food_level > 0)
            seen = [tf.stack([foods] * len(self.agents)), agents[:, None], others(agents)]
        else:
            row, column = state.row[:, None], state.column[:, None]
            top, left = tf.maximum(row - sight, 0), tf.maximum(column - sight, 0)
            corner = _encode(top - 1, left - 1, 0)
            away = tf.maximum(tf.abs(state.food_row - row), tf.abs(state.food_column - column))
            # The original sees agents in a full window from the corner, even where the grid's
            # edge has pushed that window off centre.
            down, across = others(state.row) - top, others(state.column) - left
            in_window = (tf.minimum(down, across) >= 0) & (tf.maximum(down, across) <= 2 * sight)
            seen = [
                _visible_first(foods - corner, (state.food_level > 0) & (away <= sight)),
                agents[:, None] - corner,
                _visible_first(others(agents) - corner, in_window),
            ]
        return _spell_out(ops.stored(tf.concat(seen, 1)))
