"""The parameters that every environment has. Nothing here loads TensorFlow."""

import dataclasses
from typing import Any

from mpe_envs.checks import check_size

MAX_EPISODE_LENGTH = 10_000


def size(default: int | None, low: int, high: int) -> Any:
    """Declares a whole-number parameter of a task, with its limits."""
    return dataclasses.field(default=default, metadata={"limits": (low, high)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """A particle scenario or a grid world. Its fields are the parameters that `make` takes."""

    episode_length: int = size(25, 1, MAX_EPISODE_LENGTH)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "limits" in field.metadata and value is not field.default:
                check_size(field.name, value, *field.metadata["limits"])
