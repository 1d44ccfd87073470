"""Parses the columns of `metrics.csv` that a report uses, and refuses a file that is ambiguous."""

import csv
import io
import logging
import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from bmarl_tf.errors import UserError

_REQUIRED = ("episode", "env_steps", "seconds", "reward_per_step", "reward_std", "entropy")
_BY_ROLE = ("reward_per_step", "reward_std", "reward_per_episode", "return_std")
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}
_HOW_TO_SAVE = "save it with commas between columns, decimal points, and no thousands separators"

_log = logging.getLogger(__name__)


def roles(names: Collection[str]) -> list[str]:
    prefix = "reward_per_step_"
    found = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    # An algorithm's own metric may have that prefix too.
    return [
        r for r in found if "reward_per_episode" not in names or f"reward_per_episode_{r}" in names
    ]


def infos(names: Collection[str]) -> list[str]:
    return [name for name in names if name.startswith("info_")]


def used(names: Collection[str]) -> list[str]:
    """The names in a header that a report uses, which leaves out an algorithm's own metrics."""
    known = {*_REQUIRED, *_BY_ROLE, "team_reward_per_episode", "episode_length", *infos(names)}
    known |= {"win_rate"}
    known |= {f"{name}_{role}" for name in _BY_ROLE for role in roles(names)}
    return [name for name in names if name in known]


def _header(path: Path, line: int, cells: list[str]) -> list[str]:
    names = [cell.strip().lower() for cell in cells]
    if missing := [name for name in _REQUIRED if name not in names]:
        for separator, word in _SEPARATORS.items():
            if separator in cells[0]:
                raise UserError(f"{path} has {word} between its columns; {_HOW_TO_SAVE}")
        raise UserError(
            f"{path} has no column {missing[0]} in line {line}; it must start with the header "
            "that training wrote"
        )
    if repeated := [name for name in used(names) if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {repeated[0]}")
    return names


def _is_cut_off(path: Path, names: list[str], cells: list[str]) -> bool:
    """Whether a last row with no newline after it lacks part of what a report uses."""
    if len(cells) > names.index(used(names)[-1]) + 1:
        return False
    if cut := len(cells) < len(names) or cells[-1].endswith(("-", "+", "e")):
        _log.warning("%s ends within a row, which is left out", path)
    else:
        # Many editors save a file so, and nothing tells that from a cut between two digits.
        _log.warning("%s has no final newline; its last value is read as %r", path, cells[-1])
    return cut


def _numbers(path: Path, names: list[str], rows: dict[int, list[str]], name: str) -> np.ndarray:
    """One column, with NaN for its blanks. `rows` holds each row's cells by its line number."""
    index, values = names.index(name), []
    for line, cells in rows.items():
        cell = cells[index].strip()
        try:
            value = float(cell or "nan")
        except ValueError:
            raise UserError(
                f"{path}, line {line}: {name} is {cell!r}, which is not a number; {_HOW_TO_SAVE}"
            ) from None
        if not math.isfinite(value) and name in _REQUIRED:
            raise UserError(f"{path}, line {line}: {name} is {cell or 'blank'}")
        if name in ("episode", "env_steps") and value % 1:
            raise UserError(f"{path}, line {line}: {name} is {cell}, not a count; {_HOW_TO_SAVE}")
        values.append(value if math.isfinite(value) else math.nan)
    return np.array(values)


def _in_order(path: Path, columns: dict[str, np.ndarray], log_every: int) -> dict[str, np.ndarray]:
    order = np.argsort(columns["episode"])
    columns = {name: values[order] for name, values in columns.items()}
    episodes, steps = (np.diff(columns[name], prepend=0) for name in ("episode", "env_steps"))
    if (episodes[:-1] != log_every).any() or not all(0 < n <= log_every for n in episodes[-1:]):
        raise UserError(
            f"{path} has rows missing or repeated: it should have one per {log_every} episodes"
        )
    if len(stalled := columns["episode"][steps <= 0]):
        raise UserError(
            f"{path}: env_steps does not grow at episode {stalled[0]:.0f}; save it with all digits"
        )
    return columns


def read(path: Path, log_every: int | None = None) -> dict[str, np.ndarray]:
    """The columns by name, in the order of episodes. A file that does not exist has no rows.

    Without `log_every` the rows may be any number of episodes apart, as evaluations are.
    """
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        reader = csv.reader(io.StringIO(text), skipinitialspace=True)
        lines = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except (UnicodeDecodeError, csv.Error):
        raise UserError(f"{path} is not CSV in UTF-8; save it as that") from None
    if len(lines) < 2:
        return {name: np.zeros(0) for name in _REQUIRED}
    names, rows = _header(path, *lines[0]), dict(lines[1:])
    if (last := text.count("\n") + 1) in rows and _is_cut_off(path, names, rows[last]):
        del rows[last]
    wanted = used(names)
    # Spreadsheets may leave out the blanks at the end of a row.
    fewest = 1 + max(names.index(name) for name in wanted if name not in infos(names))
    for line, cells in rows.items():
        if len(cells) < fewest or "".join(cells[len(names) :]).strip():
            raise UserError(
                f"{path}, line {line}: {len(cells)} cells stand under a header of {len(names)}; "
                f"remove what is not a row of metrics, and {_HOW_TO_SAVE}"
            )
        cells += [""] * (len(names) - len(cells))
    columns = {name: _numbers(path, names, rows, name) for name in wanted}
    return _in_order(path, columns, log_every) if log_every else columns
