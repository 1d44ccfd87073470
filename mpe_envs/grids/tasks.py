"""The grid worlds' parameters and limits. Nothing here loads TensorFlow."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np

from mpe_envs import task
from mpe_envs.task import MAX_EPISODE_LENGTH, Task

# A row of a grid is kept as the bits of an int32.
MAX_SIDE = 30
MAX_AGENTS = 20
# Blocks of shelves, as (rows, columns).
LAYOUTS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}
REQUESTS_PER_AGENT = {"easy": 2.0, "normal": 1.0, "hard": 0.5}
BLOCK_HEIGHT = 8


def _check_choice(name: str, value: object, choices: tuple) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Foraging(Task):
    """Level-based foraging: agents lift a food when their levels add up to its level."""

    episode_length: int = task.size(50, 1, MAX_EPISODE_LENGTH)
    size: int = task.size(8, 5, MAX_SIDE)
    agents: int = task.size(2, 2, MAX_AGENTS)
    foods: int = task.size(2, 1, 100)
    sight: int | None = task.size(None, 1, MAX_SIDE)  # the whole grid unless given
    coop: bool = False
    version: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("coop", self.coop, (False, True))
        _check_choice("version", self.version, (1, 3))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Warehouse(Task):
    """The robot warehouse: agents carry requested shelves to two goal cells."""

    episode_length: int = task.size(500, 1, MAX_EPISODE_LENGTH)
    layout: str = "tiny"
    agents: int = task.size(2, 1, MAX_AGENTS)
    difficulty: str = "normal"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("layout", self.layout, tuple(LAYOUTS))
        _check_choice("difficulty", self.difficulty, tuple(REQUESTS_PER_AGENT))
        if self.requests >= (shelves := self.racks.sum()):
            raise ValueError(
                f"{self.agents} agents at difficulty '{self.difficulty}' need {self.requests} "
                f"requests and a shelf to request next, but the {self.layout} warehouse has "
                f"{shelves} shelves"
            )

    @property
    def requests(self) -> int:
        """How many shelves are requested at any time."""
        return int(self.agents * REQUESTS_PER_AGENT[self.difficulty])

    @functools.cached_property
    def racks(self) -> np.ndarray:
        """bool [height, width]: where a shelf may stand. Every other cell is highway."""
        rows, columns = LAYOUTS[self.layout]
        blocks = np.ones((rows, columns), bool)
        blocks[-1, columns // 2] = False  # agents queue for the goals there
        block = np.pad(np.ones((BLOCK_HEIGHT, 2), bool), [(1, 0), (1, 0)])
        return np.pad(np.kron(blocks, block), [(0, 2), (0, 1)])

    @property
    def goals(self) -> list[tuple[int, int]]:
        """The (row, column) of the two cells that take deliveries."""
        height, width = self.racks.shape
        return [(height - 1, width // 2 - 1), (height - 1, width // 2)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rooms(Task):
    """Two agents, and doors that stay open only while one of them is near a switch.

    Cells are (x, y), and boxes are NumPy indices in that order. Each door is one bit of the
    number that the agents see.
    """

    SIZE: ClassVar[int]
    STARTS: ClassVar[tuple[tuple[int, int], ...]]
    WALLS: ClassVar[tuple[tuple, ...]]
    DOORS: ClassVar[dict[int, tuple]]  # bit -> box
    SWITCHES: ClassVar[dict[tuple[int, int], int]]  # cell -> bits; the first occupied one counts
    REACH: ClassVar[float]
    GOAL: ClassVar[tuple]

    episode_length: int = task.size(300, 1, MAX_EPISODE_LENGTH)


class Pass(Rooms):
    """Each agent holds the one door open for the other."""

    SIZE = 30
    STARTS = ((4, 4), (3, 3))
    WALLS = (np.s_[15, :],)
    DOORS: ClassVar = {1: np.s_[15, 12:19]}
    SWITCHES: ClassVar = {(3, 24): 1, (24, 3): 1}
    REACH = 4.5
    GOAL = np.s_[16:, :]


class SecretRoom(Rooms):
    """Three rooms lie behind three doors, and only one of them pays."""

    SIZE = 25
    STARTS = ((3, 3), (2, 2))
    WALLS = (np.s_[12, :], np.s_[12:, 8], np.s_[12:, 16])
    DOORS: ClassVar = {4: np.s_[12, 3:6], 2: np.s_[12, 11:14], 1: np.s_[12, 19:22]}
    SWITCHES: ClassVar = {(5, 20): 7, (20, 4): 4, (20, 12): 2, (20, 20): 1}
    REACH = 1.5
    GOAL = np.s_[14:, :10]
