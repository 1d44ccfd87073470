"""Finds scenarios by name: `scenarios/rover_tower.py` holds the class `RoverTower`."""

from __future__ import annotations

import dataclasses
import difflib
import importlib
import pkgutil
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import gymnasium

from mpe_envs import scenarios

if TYPE_CHECKING:
    from mpe_envs.adapters.parallel import ParticleParallelEnv
    from mpe_envs.env import BatchedEnv
    from mpe_envs.scenario import Scenario

ALIASES = {"simple_spread": "cooperative_navigation"}


def scenario_names() -> list[str]:
    """The bundled scenarios, in alphabetical order."""
    return sorted(module.name for module in pkgutil.iter_modules(scenarios.__path__))


def class_name(name: str) -> str:
    """`rover_tower` -> `RoverTower`."""
    return name.title().replace("_", "")


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """A message for a name that is not among `valid`, offering the nearest that is."""
    (nearest,) = difflib.get_close_matches(name, list(valid), n=1, cutoff=0)
    return f"unknown {kind} '{name}'; did you mean '{nearest}'?"


def resolve(name: str) -> str:
    """The canonical spelling of a scenario's name, or a ValueError."""
    canonical = ALIASES.get(name.lower(), name.lower())
    names = scenario_names()
    if canonical not in names:
        message = unknown("scenario", name, [*names, *ALIASES])
        raise ValueError(f"{message} The scenarios are {', '.join(names)}.")
    return canonical


def build(scenario: str | Scenario, **parameters: Any) -> Scenario:
    """A scenario, given by name or as an instance, with `parameters` set and checked."""
    if isinstance(scenario, str):
        name = resolve(scenario)
        module = importlib.import_module(f"mpe_envs.scenarios.{name}")
        return build(getattr(module, class_name(name))(), **parameters)
    valid = [field.name for field in dataclasses.fields(scenario)]
    for key in parameters:
        if key not in valid:
            message = unknown("parameter", key, valid)
            raise ValueError(f"{message} {type(scenario).__name__} takes {', '.join(valid)}.")
    return dataclasses.replace(scenario, **parameters)


def make(scenario: str | Scenario, batch_size: int = 1, **parameters: Any) -> BatchedEnv:
    """`batch_size` copies of a scenario, as pure functions that compile with XLA."""
    from mpe_envs.env import BatchedEnv

    return BatchedEnv(build(scenario, **parameters), batch_size)


def parallel_env(
    scenario: str | Scenario, render_mode: str | None = None, **parameters: Any
) -> ParticleParallelEnv:
    """One copy of a scenario, as a PettingZoo parallel environment."""
    from mpe_envs.adapters.parallel import ParticleParallelEnv

    return ParticleParallelEnv(build(scenario, **parameters), render_mode)


def register_with_gymnasium() -> None:
    """Gives each scenario an id such as `mpe_envs/RoverTower-v0`."""
    for name in scenario_names():
        gymnasium.register(
            f"mpe_envs/{class_name(name)}-v0",
            entry_point="mpe_envs.adapters.team:TeamEnv",
            vector_entry_point="mpe_envs.adapters.vector:TeamVectorEnv",
            kwargs={"scenario": name},
        )
