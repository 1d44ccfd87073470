"""The tables that docs/paper.md has beyond those of a report."""

import functools
from collections.abc import Sequence

import numpy as np

from benchmarks.paper.store import Store
from benchmarks.reaching import NEVER, WINDOW, first
from bmarl_tf.report.grouping import Task
from bmarl_tf.report.markup import BLANK, Cell, Figures, Table, number
from bmarl_tf.report.reading import Log
from bmarl_tf.report.statistics import Summary, across_seeds
from bmarl_tf.report.tables import plus_minus


def _header(task: Task) -> list[str]:
    return ["method", *(f"seed {log.settings['seed']}" for log in task.groups[0].logs)]


def seeds(task: Task, summaries: Sequence[Summary]) -> Table:
    rows: list[list[Cell]] = [
        [s.group.label, *(Figures(number(score), {}) for score in s.scores)] for s in summaries
    ]
    return Table("seeds", "Each seed's final score.", _header(task), rows)


def untimed(table: Table) -> Table:
    """For an experiment that borrows runs from another, which may have had another processor."""
    at = table.header.index("seconds")
    rows = [row[:at] + row[at + 1 :] for row in table.rows]
    return Table(table.name, table.caption, table.header[:at] + table.header[at + 1 :], rows)


def reaching(task: Task, score: float) -> Table:
    def when(log: Log) -> Figures:
        at = first(log, score)
        return Figures(BLANK if at == NEVER else f"{at.episode:,.0f} ({at.seconds:.0f} s)", {})

    cells = {group.label: list(map(when, group.logs)) for group in task.groups}
    rows: list[list[Cell]] = [
        [label, *own] for label, own in cells.items() if any(cell.text != BLANK for cell in own)
    ]
    caption = (
        f"The episode and time at which the mean over {WINDOW} episodes first reaches {score}, the "
        "paper's final score for BMARL. The methods that are left out never reach it."
    )
    return Table("reaching", caption, _header(task), rows)


def cross_play(store: Store, task: Task) -> Table:
    methods = [group.algorithm for group in task.groups]
    matrices = (store.cross_play(log.settings["seed"]) for log in task.groups[0].logs)
    scores = np.array([[[m[a][b] for b in methods] for a in methods] for m in matrices])
    _, mean, deviation, _ = across_seeds(np.dstack([scores, scores.mean(2)]))
    # A score near zero gets no more decimals than its neighbours.
    cell = functools.partial(plus_minus, like=np.abs(mean).max())
    rows: list[list[Cell]] = [
        [prey, *map(cell, mean[i], deviation[i])] for i, prey in enumerate(methods)
    ]
    caption = (
        "Cross-play: the reward of each row's prey against each column's predators of the same "
        "seed, on 1,000 fresh episodes. It is the mean ± the standard deviation across seeds."
    )
    return Table("cross_play", caption, ["prey", *methods, "mean"], rows)
