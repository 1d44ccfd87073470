"""Checks on what users pass in. Nothing here loads TensorFlow."""

import difflib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

MAX_BATCH_SIZE = 2**22
MAX_MAGNITUDE = 1000.0


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """A message for a name that is not among `valid`, offering the nearest that is."""
    (nearest,) = difflib.get_close_matches(name, list(valid), n=1, cutoff=0)
    return f"unknown {kind} '{name}'; did you mean '{nearest}'?"


def check_size(name: str, value: Any, low: int, high: int) -> None:
    """Raises a ValueError unless `value` is a whole number within the limits."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def check_fields(start: Any, known: list[str]) -> None:
    """Raises a ValueError unless `start` is a dictionary with only `known` fields."""
    if not isinstance(start, Mapping):
        raise ValueError(f"start must be a dictionary, not {type(start).__name__}")
    for field in start:
        if field not in known:
            raise ValueError(unknown("field of start", str(field), known))


def read_numbers(start: Mapping[str, Any], field: str, shape: tuple[int, ...] | None) -> np.ndarray:
    """`start[field]` as an array of `shape`, or of any shape for None."""
    if field not in start:
        raise ValueError(f"start lacks '{field}'")
    try:
        values = np.asarray(start[field])
    except ValueError:
        raise ValueError(f"start['{field}'] has rows of unlike lengths") from None
    if values.dtype.kind not in "iuf" or not (np.abs(values) <= MAX_MAGNITUDE).all():
        raise ValueError(f"start['{field}'] must hold finite numbers within ±{MAX_MAGNITUDE:g}")
    if shape is None:
        return values
    # A bare number may stand for a list of one, and [] for no rows.
    if values.shape != shape and not (values.size == np.prod(shape) <= 1):
        raise ValueError(f"start['{field}'] has shape {values.shape}, not {shape}")
    return values.reshape(shape)


def read_integers(
    start: Mapping[str, Any], field: str, count: int, low: int, high: int
) -> np.ndarray:
    """`start[field]` as int32 [count], each from `low` to `high`."""
    values = read_numbers(start, field, (count,))
    if not np.isin(values, range(low, high + 1)).all():
        raise ValueError(f"start['{field}'] must hold whole numbers from {low} to {high}")
    return values.astype(np.int32)


def read_cells(
    start: Mapping[str, Any], field: str, count: int | None, grid: tuple[int, int]
) -> np.ndarray:
    """`start[field]` as int32 [count, 2], inside `grid`. A `count` of None allows any number."""
    if count is None:
        count = len(np.atleast_1d(read_numbers(start, field, None)))
    cells = read_numbers(start, field, (count, 2))
    if ((cells % 1 != 0) | (cells < 0) | (cells >= grid)).any():
        last = [side - 1 for side in grid]
        raise ValueError(f"start['{field}'] must hold cells from [0, 0] to {last}")
    return cells.astype(np.int32)
