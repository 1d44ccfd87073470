"""Draws things on the cells of a grid."""

import numpy as np

from mpe_envs.render import Canvas

_LINES = "#e4e4e4"


class Picture:
    """A grid with row 0 at the top. Sizes are in cells."""

    def __init__(self, rows: int, columns: int) -> None:
        self._middle = np.array([rows - 1, columns - 1]) / 2
        self._canvas = Canvas(max(rows, columns) / 2 + 0.25)
        self.tiles(np.ones((rows, columns), bool), None)

    def tiles(self, grid: np.ndarray, fill: str | None, width: float = 1.0) -> None:
        """A square on every cell where bool `grid` [rows, columns] is true."""
        for row, column in np.argwhere(grid):
            self._canvas.square(self._at(row, column), width / 2, fill, _LINES)

    def square(self, row: float, column: float, fill: str, width: float) -> None:
        self._canvas.square(self._at(row, column), width / 2, fill, fill)

    def disc(self, row: float, column: float, fill: str, width: float, edge: str = "") -> None:
        self._canvas.circle(self._at(row, column), width / 2, fill, edge or fill)

    def label(self, row: float, column: float, text: object) -> None:
        self._canvas.label(self._at(row, column), str(text), 0.55)

    def pixels(self) -> np.ndarray:
        """uint8 [height, width, 3]."""
        return self._canvas.pixels()

    def _at(self, row: float, column: float) -> np.ndarray:
        return np.array([column - self._middle[1], self._middle[0] - row])
