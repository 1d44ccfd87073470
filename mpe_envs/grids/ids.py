"""Reads the grid worlds' ids, such as `rware-tiny-4ag-v2`. Nothing here loads TensorFlow."""

import difflib
import itertools
import re

from mpe_envs.grids.tasks import LAYOUTS, Foraging, Pass, SecretRoom, Warehouse
from mpe_envs.task import Task

ROOMS = {"pass": Pass, "secret_room": SecretRoom}
PATTERNS = [
    "Foraging[-2s]-{size}x{size}-{agents}p-{foods}f[-coop]-v3 (or -v1)",
    f"rware-{{{'|'.join(LAYOUTS)}}}-{{agents}}ag[-easy|-hard]-v2",
]
# The tasks of the published tables (Papoudakis et al. 2021).
BENCHMARKS = [
    "Foraging-8x8-2p-2f-coop-v3",
    "Foraging-2s-8x8-2p-2f-coop-v3",
    "Foraging-10x10-3p-3f-v3",
    "Foraging-2s-10x10-3p-3f-v3",
    "Foraging-15x15-3p-5f-v3",
    "Foraging-15x15-4p-3f-v3",
    "Foraging-15x15-4p-5f-v3",
    "rware-tiny-2ag-v2",
    "rware-tiny-4ag-v2",
    "rware-small-4ag-v2",
]

_NUMBER = "(0|[1-9][0-9]{0,17})"
_FORAGING = re.compile(
    rf"foraging(?:-{_NUMBER}s)?-{_NUMBER}x\2-{_NUMBER}p-{_NUMBER}f(-coop)?-v(1|3)"
)
_WAREHOUSE = re.compile(rf"rware-({'|'.join(LAYOUTS)})-{_NUMBER}ag(?:-(easy|hard))?-v2")


def spelling(name: str) -> str:
    """`name` in the letter case of the originals' ids."""
    return name.lower().replace("foraging", "Foraging")


def parse(name: str) -> Task | None:
    """The task that `name` stands for, in any letter case, or None if it is no grid id.

    Raises a ValueError for an id whose sizes are past the limits.
    """
    name = name.lower()
    try:
        if match := _FORAGING.fullmatch(name):
            sight, size, agents, foods, coop, version = match.groups()
            return Foraging(
                size=int(size),
                agents=int(agents),
                foods=int(foods),
                sight=int(sight) if sight else None,
                coop=bool(coop),
                version=int(version),
            )
        if match := _WAREHOUSE.fullmatch(name):
            layout, agents, difficulty = match.groups()
            return Warehouse(layout=layout, agents=int(agents), difficulty=difficulty or "normal")
    except ValueError as error:
        raise ValueError(f"{spelling(name)}: {error}") from None
    return ROOMS[name]() if name in ROOMS else None


def nearest(name: str) -> list[str]:
    """Up to three valid ids that resemble `name`, the nearest first.

    There are too many ids to search, so the candidates reuse the numbers in `name`.
    """

    def numbers(suffix: str, default: str) -> list[str]:
        return [*re.findall(rf"([1-9][0-9]?)(?:{suffix})", name.lower())[:1], default]

    agents = numbers("p|ag", "2")
    foraging = itertools.product(
        ["", "-2s"], numbers("x", "8"), agents, numbers("f", "2"), ["", "-coop"], "13"
    )
    warehouse = itertools.product(LAYOUTS, agents, ["", "-easy", "-hard"])
    candidates = {
        *("Foraging{0}-{1}x{1}-{2}p-{3}f{4}-v{5}".format(*parts) for parts in foraging),
        *("rware-{}-{}ag{}-v2".format(*parts) for parts in warehouse),
    }
    return difflib.get_close_matches(spelling(name), list(filter(_valid, candidates)), cutoff=0.35)


def _valid(name: str) -> bool:
    try:
        return parse(name) is not None
    except ValueError:
        return False
