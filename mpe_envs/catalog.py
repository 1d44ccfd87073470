"""Finds tasks by name: `scenarios/rover_tower.py` holds the class `RoverTower`.

TensorFlow loads only when a particle scenario is built or an environment is made.
"""

from __future__ import annotations

import dataclasses
import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from mpe_envs import scenarios
from mpe_envs.checks import MAX_BATCH_SIZE, check_size, unknown
from mpe_envs.grids import ids, tasks
from mpe_envs.task import Task

if TYPE_CHECKING:
    from mpe_envs.env import BatchedEnv

__all__ = ["build", "class_name", "make", "resolve", "scenario_names", "unknown"]

ALIASES = {"simple_spread": "cooperative_navigation"}
# Named, not imported, as each of these modules loads TensorFlow.
_GRID_ENVS = {
    tasks.Foraging: "mpe_envs.grids.foraging:ForagingEnv",
    tasks.Warehouse: "mpe_envs.grids.warehouse:WarehouseEnv",
    tasks.Rooms: "mpe_envs.grids.rooms:RoomsEnv",
}
_PARTICLE_ENV = "mpe_envs.particles:ParticleEnv"


def scenario_names() -> list[str]:
    """The bundled particle scenarios, in alphabetical order."""
    return sorted(module.name for module in pkgutil.iter_modules(scenarios.__path__))


def class_name(name: str) -> str:
    """`rover_tower` -> `RoverTower`."""
    return name.title().replace("_", "")


def resolve(name: str) -> str:
    """The canonical spelling of a scenario's name or a grid world's id, or a ValueError."""
    if ids.parse(name) is not None:
        return ids.spelling(name)
    canonical = ALIASES.get(name.lower(), name.lower())
    if canonical in scenario_names():
        return canonical
    names, near = [*scenario_names(), *ids.ROOMS], ids.nearest(name)
    message = unknown("scenario", name, [*names, *ALIASES, *near[:1]])
    if near and near[0] in message:
        message += f" The nearest ids are {', '.join(near)}."
    raise ValueError(f"{message} The scenarios are {', '.join([*names, *ids.PATTERNS])}.")


def build(scenario: str | Task, **parameters: Any) -> Task:
    """A task, given by name or as an instance, with `parameters` set and checked."""
    if isinstance(scenario, str):
        name = resolve(scenario)
        return build(ids.parse(name) or _particle_scenario(name), **parameters)
    if not isinstance(scenario, Task):
        raise ValueError(f"scenario must be a name or an instance of Scenario, not {scenario!r}")
    valid = [field.name for field in dataclasses.fields(scenario)]
    for key in parameters:
        if key not in valid:
            message = unknown("parameter", key, valid)
            raise ValueError(f"{message} {type(scenario).__name__} takes {', '.join(valid)}.")
    return dataclasses.replace(scenario, **parameters)


def make(scenario: str | Task, batch_size: int = 1, **parameters: Any) -> BatchedEnv:
    """`batch_size` copies of a task, as pure functions that compile with XLA."""
    check_size("batch_size", batch_size, 1, MAX_BATCH_SIZE)
    task = build(scenario, **parameters)
    env = next((env for kind, env in _GRID_ENVS.items() if isinstance(task, kind)), _PARTICLE_ENV)
    return pkgutil.resolve_name(env)(task, batch_size)


def _particle_scenario(name: str) -> Task:
    return getattr(importlib.import_module(f"mpe_envs.scenarios.{name}"), class_name(name))()
