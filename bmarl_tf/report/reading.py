"""Reads what a run folder says of its learning, whether or not the run has finished."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmarl_tf.errors import UserError
from bmarl_tf.report import metrics_csv
from bmarl_tf.storage.folder import RunFolder

# The columns that measure how far a run has got.
EPISODES, STEPS = "episode", "env_steps"


class Span(NamedTuple):
    """Stretches of a run: the episode at which each ends, and how many episodes it holds."""

    ends: Any
    episodes: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """One run's settings, and the columns of its `metrics.csv`."""

    name: str
    settings: dict[str, Any]
    columns: dict[str, np.ndarray]
    checkpointed: tuple[int, int] = (0, 0)  # episodes and steps, read only for a budget in steps

    @property
    def reached(self) -> int:
        """The episode of the last row."""
        return int(self.columns[EPISODES].max(initial=0))

    @property
    def axis(self) -> str:
        """The column that the run's budget counts."""
        return STEPS if "steps" in self.settings else EPISODES

    @property
    def planned(self) -> int:
        """The budget, along the run's own axis."""
        if self.axis == STEPS:
            return self.settings["steps"]
        per_round = self.settings["num_envs"]
        return math.ceil(self.settings["episodes"] / per_round) * per_round

    @functools.cached_property
    def finished(self) -> bool:
        if self.axis == EPISODES:
            return self.reached >= self.planned
        episodes, steps = self.checkpointed
        return steps >= self.planned and self.reached >= episodes

    @property
    def roles(self) -> list[str]:
        return metrics_csv.roles(self.columns)

    def length(self, axis: str) -> int:
        """The budget along `axis`. One in episodes counts the steps that they have taken so far."""
        if axis == self.axis:
            return self.planned
        return round(float(self.total(axis, min(self.planned, self.reached))))

    def span(self, axis: str, ends: Any, width: float) -> Span:
        """The episodes in the `width` up to each of `ends`, both measured along `axis`."""
        edges, episodes = (np.append(0, self.columns[name]) for name in (axis, EPISODES))
        if self.finished:
            # The rows stop short of a budget in steps by the episodes that were in flight.
            ends = np.where(np.greater(ends, self.length(axis)), ends, np.minimum(ends, edges[-1]))
        last = np.interp(ends, edges, episodes, right=np.nan)
        return Span(last, last - np.interp(np.subtract(ends, width), edges, episodes))

    def means(self, values: np.ndarray, span: Span, weights: str) -> np.ndarray:
        """The means of a column's `values`, its rows weighted by their EPISODES or their STEPS.

        They are NaN beyond the run's last episode.
        """
        edges, known = np.append(0, self.columns[EPISODES]), ~np.isnan(values)
        counts = np.diff(self.columns[weights], prepend=0) * known

        def within(terms: np.ndarray) -> np.ndarray:
            running = np.append(0, np.cumsum(terms))
            upto = np.interp(span.ends, edges, running, right=np.nan)
            return upto - np.interp(np.subtract(span.ends, span.episodes), edges, running)

        # Rounding can leave a sliver of a neighbouring row in a span that has only blanks.
        count = within(counts)
        return within(np.where(known, values, 0) * counts) / np.where(count > 1e-6, count, np.nan)

    def total(self, column: str, episodes: Any) -> np.ndarray:
        """A running total, such as `seconds`, at each of `episodes`."""
        edges, totals = (np.append(0, self.columns[name]) for name in (EPISODES, column))
        return np.interp(episodes, edges, totals, right=np.nan)


def _with_returns(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Derives returns and lengths for rows that were written before those columns existed."""
    lengths = np.diff(columns[STEPS], prepend=0) / np.diff(columns[EPISODES], prepend=0)
    # The deviation of reward per step gives that of returns only if episodes are equally long.
    fixed = lengths if len(set(lengths)) == 1 and lengths[0] % 1 == 0 else lengths * np.nan
    derived = {"episode_length": lengths}
    for role in ["", *(f"_{role}" for role in metrics_csv.roles(columns))]:
        derived[f"reward_per_episode{role}"] = columns[f"reward_per_step{role}"] * lengths
        derived[f"return_std{role}"] = columns.get(f"reward_std{role}", np.nan) * fixed
    for name in derived.keys() & columns:
        derived[name] = np.where(np.isnan(columns[name]), derived[name], columns[name])
    return columns | derived


def _against_opponent(
    columns: dict[str, np.ndarray], evaluations: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """In a zero-sum game, the scores of the evaluations at each row, as training's are always 0."""
    if "win_rate" not in evaluations:
        return {}
    order = np.argsort(evaluations[STEPS])
    steps = np.append(0, evaluations[STEPS][order])
    return {
        name: np.interp(
            columns[STEPS], steps, np.append(columns[name][0], evaluations[name][order])
        )
        for name in columns.keys() & evaluations
        if "reward" in name or "return" in name
    }


def read(folder: RunFolder, name: str) -> Log:
    settings = folder.settings()
    budget = "steps" if "steps" in settings else "episodes"
    if missing := {"env", "algorithm", "seed", budget, "num_envs", "log_every"} - set(settings):
        raise UserError(f"{folder.record} is damaged: it has no {min(missing)}")
    checkpointed = folder.reached() if budget == "steps" else (0, 0)
    columns = metrics_csv.read(folder.metrics, settings["log_every"])
    if settings.get("zero_sum", "false") != "false" and len(columns[STEPS]):
        columns |= _against_opponent(columns, metrics_csv.read(folder.evaluations))
    return Log(name, settings, _with_returns(columns), checkpointed)


def find(roots: Iterable[Path]) -> list[Log]:
    """Every run in or under `roots`, each named by its path from what they have in common."""
    folders: set[Path] = set()
    for root in roots:
        if not (found := {record.parent.resolve() for record in root.rglob("run.json")}):
            raise UserError(f"{root} holds no runs" if root.is_dir() else f"{root} is not a folder")
        folders |= found
    common = os.path.commonpath([folder.parent for folder in folders])
    return [read(RunFolder(f), f.relative_to(common).as_posix()) for f in sorted(folders)]
