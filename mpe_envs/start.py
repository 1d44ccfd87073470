"""Builds a world from a start that someone wrote down, checking every field."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpe_envs.catalog import unknown
from mpe_envs.scenario import Scenario
from mpe_envs.world import SILENT, World

MAX_MAGNITUDE = 1000.0


def _numbers(start: Mapping[str, Any], field: str, shape: tuple[int, ...] | None) -> np.ndarray:
    if field not in start:
        raise ValueError(f"start lacks '{field}'")
    try:
        values = np.asarray(start[field])
    except ValueError:
        raise ValueError(f"start['{field}'] has rows of unlike lengths") from None
    if values.dtype.kind not in "iuf" or not (np.abs(values) <= MAX_MAGNITUDE).all():
        raise ValueError(f"start['{field}'] must hold finite numbers within ±{MAX_MAGNITUDE:g}")
    if shape is None:
        return values
    # A bare number may stand for a list of one, and [] for no rows.
    if values.shape != shape and not (values.size == np.prod(shape) <= 1):
        raise ValueError(f"start['{field}'] has shape {values.shape}, not {shape}")
    return values.reshape(shape)


def _task(scenario: Scenario, start: Mapping[str, Any]) -> dict[str, np.ndarray]:
    task = {}
    for name, choice in scenario.choices().items():
        indices = task[name] = _numbers(start, name, (choice.count,))
        if not np.isin(indices, range(choice.options)).all():
            raise ValueError(f"start['{name}'] must hold indices from 0 to {choice.options - 1}")
        if inverse := choice.inverse:
            if len(set(indices)) < len(indices):
                raise ValueError(f"start['{name}'] must hold each index once")
            task[inverse] = np.argsort(indices)
            if (
                inverse in start
                and (_numbers(start, inverse, indices.shape) != task[inverse]).any()
            ):
                raise ValueError(f"start['{inverse}'] does not agree with start['{name}']")
    return task


def _symbols(scenario: Scenario, start: Mapping[str, Any]) -> np.ndarray:
    members = scenario.members()
    symbols = np.full(len(members), SILENT)
    if "agent_comm" not in start:
        return symbols
    rows = _numbers(start, "agent_comm", None)
    if rows.ndim != 2 or len(rows) != len(members):
        raise ValueError(f"start['agent_comm'] must have a row for each of {len(members)} agents")
    for index, ((agent, role), row) in enumerate(zip(members.items(), rows, strict=True)):
        if row.any():
            symbols[index] = row.argmax()
            if np.count_nonzero(row) > 1 or row.max() != 1 or symbols[index] >= role.symbols:
                raise ValueError(f"start['agent_comm'] holds a message that {agent} cannot send")
    return symbols


def world_from(scenario: Scenario, start: Mapping[str, Any]) -> World:
    """A batch of one world, in NumPy arrays, or a ValueError that names the field.

    `start` has `agent_pos`, `landmark_pos` and the scenario's choices. It may have
    `agent_vel` and `agent_comm`, and a recording's `landmark_color`, which is not read.
    """
    if not isinstance(start, Mapping):
        raise ValueError(f"start must be a dictionary, not {type(start).__name__}")
    known = ["agent_pos", "agent_vel", "agent_comm", "landmark_pos", "landmark_color"]
    for name, choice in scenario.choices().items():
        known += filter(None, [name, choice.inverse])
    for field in start:
        if field not in known:
            raise ValueError(unknown("field of start", str(field), known))

    members = scenario.members()
    shape = (len(members), 2)
    velocity = _numbers(start, "agent_vel", shape) if "agent_vel" in start else np.zeros(shape)
    for (agent, role), own in zip(members.items(), velocity, strict=True):
        if role.symbols and own.any():
            raise ValueError(f"start['agent_vel'] gives {agent} a velocity, but it cannot move")

    def column(values: np.ndarray, dtype: type) -> np.ndarray:
        return values.astype(dtype)[..., None]

    return World(
        position=column(_numbers(start, "agent_pos", shape), np.float32),
        velocity=column(velocity, np.float32),
        landmarks=column(
            _numbers(start, "landmark_pos", (scenario.scenery().count, 2)), np.float32
        ),
        symbol=column(_symbols(scenario, start), np.int32),
        task={name: column(v, np.int32) for name, v in _task(scenario, start).items()},
        step=np.zeros(1, np.int32),
        valid=np.ones(1, bool),
    )
