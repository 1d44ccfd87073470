"""Reads what a run folder says of its learning, whether or not the run has finished."""

import csv
import dataclasses
import io
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bmarl_tf.errors import UserError
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.metrics import LEARNER_COLUMNS

_NEEDED = ("episode", "env_steps", "seconds", "reward_per_step", "reward_std", "entropy")


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """One run's settings, and the columns of its `metrics.csv`."""

    name: str
    settings: dict[str, Any]
    columns: dict[str, np.ndarray]

    @property
    def reached(self) -> int:
        return int(self.columns["episode"].max(initial=0))

    @property
    def planned(self) -> int:
        per_round = self.settings["num_envs"]
        return math.ceil(self.settings["episodes"] / per_round) * per_round

    @property
    def finished(self) -> bool:
        return self.reached >= self.planned

    @property
    def roles(self) -> list[str]:
        prefix = "reward_per_step_"
        return [name.removeprefix(prefix) for name in self.columns if name.startswith(prefix)]

    def means(self, values: np.ndarray, ends: Any, window: float) -> np.ndarray:
        """The mean per step of a column's `values` over the `window` episodes up to each end.

        It is NaN beyond the run's last episode.
        """
        edges, known = np.append(0, self.columns["episode"]), ~np.isnan(values)
        steps = np.diff(self.columns["env_steps"], prepend=0) * known

        def within(terms: np.ndarray) -> np.ndarray:
            running = np.append(0, np.cumsum(terms))
            upto = np.interp(ends, edges, running, right=np.nan)
            return upto - np.interp(np.subtract(ends, window), edges, running)

        with np.errstate(invalid="ignore"):
            return within(np.where(known, values, 0) * steps) / within(steps)

    def total(self, column: str, ends: Any) -> np.ndarray:
        """A running total, such as `seconds`, at each of `ends`."""
        edges, totals = (np.append(0, self.columns[name]) for name in ("episode", column))
        return np.interp(ends, edges, totals, right=np.nan)


def read_metrics(path: Path, log_every: int) -> dict[str, np.ndarray]:
    """The columns that a report uses. A last row that was cut off is left out."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        rows = [row for row in csv.reader(io.StringIO(text)) if "".join(row).strip()]
    except (UnicodeDecodeError, csv.Error):
        raise UserError(f"{path} is not CSV in UTF-8; save it as that") from None
    if len(rows) < 2:
        return {name: np.zeros(0) for name in _NEEDED}
    header, *rows = rows
    names = [name.strip().lower() for name in header]
    if missing := [name for name in _NEEDED if name not in names]:
        raise UserError(
            f"{path} has no column {missing[0]}; it must keep its header, with commas between "
            "columns and points in numbers"
        )
    used = {name: i for i, name in enumerate(names) if name and name not in LEARNER_COLUMNS}
    # A cell is known to be whole only if something follows it.
    if not text.endswith("\n") and len(rows[-1]) <= max(used.values()) + 1:
        rows.pop()
    columns = {}
    for name, index in used.items():
        if name.startswith(_NEEDED):
            try:
                columns[name] = np.array([row[index].strip() or "nan" for row in rows], float)
            except (IndexError, ValueError) as error:
                cause = "a row is too short" if isinstance(error, IndexError) else error
                raise UserError(f"{path} is damaged in column {name}: {cause}") from None
            if name in _NEEDED and not np.isfinite(columns[name]).all():
                raise UserError(f"{path} is damaged: column {name} has a gap")
    order = np.argsort(columns["episode"])
    gaps = np.diff(columns["episode"][order], prepend=0)
    if (gaps[:-1] != log_every).any() or not 0 < gaps[-1:].max(initial=1) <= log_every or 0 in gaps:
        raise UserError(
            f"{path} has rows missing or repeated: it should have one per {log_every} episodes"
        )
    return {name: values[order] for name, values in columns.items()}


def read(folder: RunFolder, name: str) -> Log:
    settings = folder.settings()
    if missing := {"env", "algorithm", "seed", "episodes", "num_envs", "log_every"} - set(settings):
        raise UserError(f"{folder.record} is damaged: it has no {min(missing)}")
    return Log(name, settings, read_metrics(folder.metrics, settings["log_every"]))


def find(roots: Iterable[Path]) -> list[Log]:
    """Every run in or under `roots`, each named by its path from what they have in common."""
    folders: set[Path] = set()
    for root in roots:
        if not (found := {record.parent.resolve() for record in root.rglob("run.json")}):
            raise UserError(f"{root} holds no runs" if root.is_dir() else f"{root} is not a folder")
        folders |= found
    common = os.path.commonpath([folder.parent for folder in folders])
    return [read(RunFolder(f), f.relative_to(common).as_posix()) for f in sorted(folders)]
