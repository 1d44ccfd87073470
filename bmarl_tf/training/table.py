"""Rows of numbers under named columns. It does not load TensorFlow."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


class Table:
    """A column may first appear in any row, and is NaN in the rows that lack it."""

    def __init__(self, names: Iterable[str] = (), values: np.ndarray | None = None) -> None:
        self.names = list(names)
        self.values = np.zeros((0, len(self.names))) if values is None else values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Table":
        return Table(self.names, self.values[rows])

    def extended(self, columns: Mapping[str, Any]) -> "Table":
        """This table with more rows, given as equally long columns or as single numbers."""
        names = list(dict.fromkeys([*self.names, *columns]))
        new = np.column_stack(np.broadcast_arrays(*(columns.get(name, np.nan) for name in names)))
        values = np.full((len(self) + len(new), len(names)), np.nan)
        values[: len(self), : len(self.names)], values[len(self) :] = self.values, new
        return Table(names, values)

    def columns(self) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.values.T, strict=True))

    def last(self) -> dict[str, float]:
        """The last row's known figures; nothing if there is no row."""
        row = zip(self.names, self.values[-1:].ravel().tolist(), strict=False)
        return {name: value for name, value in row if not np.isnan(value)}

    def state(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}/names": np.array(self.names, str), f"{prefix}/values": self.values}

    @classmethod
    def restored(cls, state: Mapping[str, np.ndarray], prefix: str) -> "Table":
        return cls(state[f"{prefix}/names"].tolist(), state[f"{prefix}/values"])
