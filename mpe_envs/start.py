"""Builds a particle world from a start that someone wrote down, checking every field."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpe_envs.checks import check_fields, read_numbers
from mpe_envs.scenario import Scenario
from mpe_envs.world import SILENT, World


def _task(scenario: Scenario, start: Mapping[str, Any]) -> dict[str, np.ndarray]:
    task = {}
    for name, choice in scenario.choices().items():
        indices = task[name] = read_numbers(start, name, (choice.count,))
        if not np.isin(indices, range(choice.options)).all():
            raise ValueError(f"start['{name}'] must hold indices from 0 to {choice.options - 1}")
        if inverse := choice.inverse:
            if len(set(indices)) < len(indices):
                raise ValueError(f"start['{name}'] must hold each index once")
            task[inverse] = np.argsort(indices)
            if (
                inverse in start
                and (read_numbers(start, inverse, indices.shape) != task[inverse]).any()
            ):
                raise ValueError(f"start['{inverse}'] does not agree with start['{name}']")
    return task


def _symbols(scenario: Scenario, start: Mapping[str, Any]) -> np.ndarray:
    members = scenario.members()
    symbols = np.full(len(members), SILENT)
    if "agent_comm" not in start:
        return symbols
    rows = read_numbers(start, "agent_comm", None)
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
    known = ["agent_pos", "agent_vel", "agent_comm", "landmark_pos", "landmark_color"]
    for name, choice in scenario.choices().items():
        known += filter(None, [name, choice.inverse])
    check_fields(start, known)

    members = scenario.members()
    shape = (len(members), 2)
    velocity = read_numbers(start, "agent_vel", shape) if "agent_vel" in start else np.zeros(shape)
    for (agent, role), own in zip(members.items(), velocity, strict=True):
        if role.symbols and own.any():
            raise ValueError(f"start['agent_vel'] gives {agent} a velocity, but it cannot move")

    def column(values: np.ndarray, dtype: type) -> np.ndarray:
        return values.astype(dtype)[..., None]

    return World(
        position=column(read_numbers(start, "agent_pos", shape), np.float32),
        velocity=column(velocity, np.float32),
        landmarks=column(
            read_numbers(start, "landmark_pos", (scenario.scenery().count, 2)), np.float32
        ),
        symbol=column(_symbols(scenario, start), np.int32),
        task={name: column(v, np.int32) for name, v in _task(scenario, start).items()},
        step=np.zeros(1, np.int32),
        valid=np.ones(1, bool),
    )
