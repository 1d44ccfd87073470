"""The ways in to the PettingZoo and Gymnasium adapters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium

from mpe_envs.catalog import build, class_name, resolve, scenario_names
from mpe_envs.grids import ids
from mpe_envs.task import Task

if TYPE_CHECKING:
    from mpe_envs.adapters.parallel import ParallelEnv


def parallel_env(
    scenario: str | Task, render_mode: str | None = None, **parameters: Any
) -> ParallelEnv:
    """One copy of a task, as a PettingZoo parallel environment."""
    task = build(scenario, **parameters)
    # Imported after the checks, as it loads TensorFlow.
    from mpe_envs.adapters.parallel import ParallelEnv

    return ParallelEnv(task, render_mode)


def gymnasium_id(name: str) -> str:
    """A task's Gymnasium id, such as `mpe_envs/RoverTower-v0`. Registers it if it is new."""
    name = resolve(name)
    # The originals' ids carry their own version.
    env_id = f"mpe_envs/{name}" if "-" in name else f"mpe_envs/{class_name(name)}-v0"
    if env_id not in gymnasium.registry:
        gymnasium.register(
            env_id,
            entry_point="mpe_envs.adapters.team:TeamEnv",
            vector_entry_point="mpe_envs.adapters.vector:TeamVectorEnv",
            kwargs={"scenario": name},
        )
    return env_id


def register_with_gymnasium() -> None:
    """Registers the well-known tasks. Thousands of ids would slow every later registration."""
    for name in [*scenario_names(), *ids.ROOMS, *ids.BENCHMARKS]:
        gymnasium_id(name)
