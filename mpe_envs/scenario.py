"""What a scenario has to say about itself. Physics, adapters and rendering do the rest."""

import abc
import dataclasses
from typing import ClassVar

import tensorflow as tf

from mpe_envs.task import Task, size
from mpe_envs.world import World

__all__ = ["MOVES", "Choice", "Landmarks", "Role", "Scenario", "size"]

MOVES = 5


@dataclasses.dataclass(frozen=True)
class Role:
    """Alike agents. Those with `symbols` stand still and speak; the others move."""

    name: str
    count: int
    symbols: int = 0
    push: float = 0.0
    max_speed: float | None = None
    radius: float = 0.075
    solid: bool = False

    @property
    def n_actions(self) -> int:
        return self.symbols or MOVES


@dataclasses.dataclass(frozen=True)
class Landmarks:
    """Fixed bodies, placed uniformly within `spread` of the origin on each axis."""

    count: int
    radius: float = 0.04
    spread: float = 1.0
    solid: bool = False


@dataclasses.dataclass(frozen=True)
class Choice:
    """`count` indices below `options`, drawn at reset and kept in `World.task`."""

    count: int
    options: int
    # A choice with an inverse is a permutation; the inverse is stored under this name.
    inverse: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scenario(Task, abc.ABC):
    """A task in the particle world. Its fields are the parameters that `make` takes."""

    PHYSICS: ClassVar[tuple[str, ...]] = ("maac", "mpe2")

    physics: str = "maac"
    continuous_actions: bool = False  # each action is a weight from 0 to 1 for each move or symbol
    turn: int = size(0, -180, 180)  # degrees anticlockwise by which every push is off

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.continuous_actions, bool):
            raise ValueError(
                f"continuous_actions must be true or false, not {self.continuous_actions!r}"
            )
        if self.physics not in self.PHYSICS:
            choices = " or ".join(map(repr, self.PHYSICS))
            raise ValueError(
                f"physics must be {choices} for {type(self).__name__}, not {self.physics!r}"
            )

    def members(self) -> dict[str, Role]:
        """Each agent's name and role, in the order of the agent axis."""
        return {f"{role.name}_{i}": role for role in self.roles() for i in range(role.count)}

    @abc.abstractmethod
    def roles(self) -> list[Role]:
        """The agents, role by role, in the order of the agent axis."""

    @abc.abstractmethod
    def scenery(self) -> Landmarks:
        """The landmarks or obstacles."""

    def choices(self) -> dict[str, Choice]:
        """What a reset draws besides positions."""
        return {}

    @abc.abstractmethod
    def observe(self, world: World) -> list[tf.Tensor]:
        """One float32 [count, size, batch] per role."""

    @abc.abstractmethod
    def reward(self, world: World) -> list[tf.Tensor]:
        """One float32 [count, batch] per role, or [batch] where its agents share a reward."""

    def errands(self, task: dict[str, list[int]]) -> list[tuple[int, int, int]]:
        """For drawing one world: (speaking agent, moving agent, goal landmark) triples."""
        return []
