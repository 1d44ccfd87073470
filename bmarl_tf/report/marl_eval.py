"""Finished runs in marl-eval's layout: environment, task, method, run, step.

marl-eval takes an environment's methods, runs and metrics from its first entries, and expects the
same of all others. So only comparisons of one shape share an environment key.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmarl_tf.report import measures
from bmarl_tf.report.grouping import Task
from bmarl_tf.report.markup import unique
from bmarl_tf.report.reading import EPISODES, STEPS, Log

POINTS = 20  # marl-eval wants the same number of steps from every run
# marl-eval pools the tasks of an environment key, which suits these cooperative ones.
_POOLED = ("cooperative_communication", "cooperative_navigation", "rover_tower")

Methods = dict[str, dict[str, Any]]  # method -> run -> steps


class _Shape(NamedTuple):
    methods: frozenset[str]
    runs: tuple[str, ...]
    metrics: tuple[str, ...]


def _scored(task: Task, notes: list[str]) -> dict[str, list[Log]]:
    """Each method's finished runs, under a name that marl-eval takes."""
    methods: dict[str, list[Log]] = {}
    for group in task.groups:
        logs = [log for log in group.finished if task.has(log, measures.RETURN)]
        if left := [log.name for log in group.logs if log not in logs]:
            notes.append(f"leaves out runs that are unfinished or have no score: {', '.join(left)}")
        if logs:
            methods[unique(group.label.replace(",", ";"), methods)] = logs
    return methods


def _runs(
    task: Task, logs: list[Log], window: int | None, notes: list[str]
) -> dict[Log, dict[str, Any]]:
    """Each run's steps and final figures, up to the length of the shortest run."""
    lengths = [log.length(task.axis) for log in logs]
    ends = counts = np.linspace(0, min(lengths), POINTS + 1)[1:]
    if min(lengths) < max(lengths):
        notes.append(f"cuts all runs to the shortest, at {min(lengths):,} {task.unit}s")
    if task.axis == EPISODES:
        counts = np.mean([log.total(STEPS, ends) for log in logs], 0)
    series: dict[Log, dict[str, np.ndarray]] = {log: {} for log in logs}
    for measure in (*measures.of_episodes(logs), measures.REWARD_PER_STEP):
        if lacking := [log.name for log in logs if not task.has(log, measure)]:
            notes.append(f"leaves out {measure.column}, which {lacking[0]} lacks")
            continue
        # marl-eval takes any name that holds "step_count" for the count itself.
        name, gaps = unique(measure.column.replace("step_count", "step-count"), series[logs[0]]), 0
        for log in logs:
            steps, final = log.span(task.axis, ends, ends[0]), task.span(log, ends[-1], window)
            values = np.hstack([task.means(log, measure, span) for span in (steps, final)])
            # marl-eval cannot take a blank.
            column, blank = task.column(log, measure), np.isnan(values)
            rows = log.columns[EPISODES][~np.isnan(column)], column[~np.isnan(column)]
            values[blank] = np.interp(np.append(steps.ends, final.ends)[blank], *rows)
            series[log][name], gaps = values, gaps + blank.sum()
        if gaps:
            notes.append(f"fills {gaps:,} blanks in {name} from the nearest rows")

    def run(own: dict[str, np.ndarray]) -> dict[str, Any]:
        *steps, final = ({name: [v[k]] for name, v in own.items()} for k in range(POINTS + 1))
        return {
            f"step_{k + 1}": {"step_count": round(counts[k])} | step for k, step in enumerate(steps)
        } | {"absolute_metrics": final}

    return {log: run(own) for log, own in series.items()}


def _comparisons(
    task: Task, window: int | None, notes: list[str]
) -> Iterator[tuple[_Shape, Methods]]:
    """For each number of seeds that a method has, the methods with at least that many."""
    if not (methods := _scored(task, notes)):
        return
    runs = _runs(task, [log for logs in methods.values() for log in logs], window, notes)
    metrics = tuple(next(iter(runs.values()))["absolute_metrics"])
    for count in sorted(set(map(len, methods.values()))):
        chosen = {method: logs[:count] for method, logs in methods.items() if len(logs) >= count}
        names, *others = {
            tuple(f"seed_{log.settings['seed']}" for log in c) for c in chosen.values()
        }
        if others:
            names = tuple(f"run_{k + 1}" for k in range(count))
        yield (
            _Shape(frozenset(chosen), names, metrics),
            {m: dict(zip(names, map(runs.get, logs), strict=True)) for m, logs in chosen.items()},
        )


def layout(tasks: Sequence[Task], window: int | None) -> tuple[dict[str, Any], list[str]]:
    """The file's content, and a sentence for each thing that is left out, cut, filled or split."""
    envs: dict[str, dict[_Shape, dict[str, Methods]]] = collections.defaultdict(dict)
    notes = []
    for task in tasks:
        env = "mpe_envs" if task.env in _POOLED else task.env
        env = f"{task.env}_{task.role}" if task.role else env
        own: list[str] = []
        for shape, methods in _comparisons(task, window, own):
            titles = envs[env].setdefault(shape, {})
            titles[unique(task.title, titles)] = methods
        notes += [f"For {task.title}, marl_eval.json {note}." for note in own]
    data: dict[str, Any] = {}
    for env, shapes in envs.items():
        for shape, titles in shapes.items():
            key = unique(f"{env}_{len(shape.runs)}_seeds" if len(shapes) > 1 else env, data)
            data[key] = titles
            if len(shapes) > 1:
                notes.append(
                    "marl-eval needs equal methods, seeds and metrics under a key, so "
                    f"{key} in marl_eval.json has the first {len(shape.runs)} of the seeds of "
                    f"{', '.join(sorted(shape.methods))} on {', '.join(titles)}."
                )
    return data, notes
