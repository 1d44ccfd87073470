"""The report's figures."""

import collections
import colorsys
import dataclasses
import io
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from bmarl_tf.report import grouping, statistics
from bmarl_tf.report.grouping import Task
from bmarl_tf.report.measures import ENTROPY, Measure
from bmarl_tf.report.paper import Reported
from bmarl_tf.report.reading import STEPS
from bmarl_tf.report.statistics import Summary

# From Okabe and Ito's palette and Paul Tol's muted one. No palette keeps so many colours
# apart for every reader, so each algorithm has its own marker too.
STYLES = {
    "bmarl": ("#0072B2", "o"),
    "bmarl_plus": ("#000000", "*"),
    "maac": ("#D55E00", "s"),
    "maac_published": ("#EE8866", "1"),
    "maddpg": ("#009E73", "^"),
    "mad3pg": ("#E69F00", "v"),
    "iql": ("#999999", "x"),
    "vdn": ("#56B4E9", "D"),
    "qmix": ("#CC79A7", "P"),
    "mmd_mix": ("#882255", "X"),
    "bmarl_no_entropy": ("#44AA99", "<"),
    "bmarl_point": ("#CC6677", ">"),
    "bmarl_point_no_entropy": ("#999933", "p"),
    "bmarl_ensemble": ("#332288", "d"),
    "bmarl_c51": ("#AA4499", "h"),
    "bmarl_ppo": ("#117733", "H"),
    "mappo": ("#661100", "+"),
    "ippo": ("#DDCC77", "8"),
}
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))
_POINTS = 50
_MOST_LINES = 14
SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # A run's name may hold a dollar sign.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "bmarl",
}


@dataclasses.dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure

    def saved(self, format: str) -> bytes:
        file, undated = io.BytesIO(), {"CreationDate" if format == "pdf" else "Date": None}
        with matplotlib.rc_context(SETTINGS):
            self.figure.savefig(file, format=format, metadata=undated)
        return file.getvalue()


def _plug_in_style(place: int) -> tuple[Any, Any]:
    """A star or an asterisk. Steps of the golden ratio keep any number of hues apart."""
    return colorsys.hsv_to_rgb((0.8 + 0.618 * place) % 1, 0.9, 0.75), (
        4 + place // 2,
        1 + place % 2,
        0,
    )


def _style(task: Task, algorithm: str, variant: int = 0) -> dict[str, Any]:
    plug_ins = [name for name in task.algorithms if name not in STYLES]
    colour, marker = STYLES.get(algorithm) or _plug_in_style(plug_ins.index(algorithm))
    return {"color": colour, "marker": marker, "linestyle": _DASHES[variant % len(_DASHES)]}


class _Chart:
    """Axes, and below them a legend that the figure grows to hold."""

    def __init__(self, task: Task, xlabel: str, measure: Measure) -> None:
        self._task = task
        self.axes: Axes = Figure(layout="constrained").subplots()
        self.axes.set(xlabel=xlabel, ylabel=measure.label)
        self._drawn: collections.Counter[str] = collections.Counter()
        self._legend: list[tuple[Any, str]] = []

    def line(self, algorithm: str, label: str, x: Any, seeds: np.ndarray, **more: Any) -> None:
        """The mean of `seeds` [seeds, points], in the band of its 95% interval."""
        count, mean, _, reach = statistics.across_seeds(seeds)
        if not count.any():
            return
        if np.allclose(mean[count > 0], first := mean[count > 0][0], 1e-9, 0):
            # The axis would otherwise zoom in on a constant's rounding errors.
            mean, reach = np.where(count, float(f"{first:.9g}"), np.nan), reach.round(9)
        style = _style(self._task, algorithm, self._drawn[algorithm])
        every = max(int(count.astype(bool).sum()) // 5, 1)
        style["markevery"] = len(self._legend) % every, every
        if not count[: np.flatnonzero(count)[-1]].all():
            style["markevery"] = 1  # A point between two blanks has no line to show it.
        self._drawn[algorithm] += 1
        (line,) = self.axes.plot(x, mean, linewidth=1.4, **(style | more))
        self.axes.fill_between(
            x, mean - reach, mean + reach, color=style["color"], alpha=0.13, lw=0
        )
        fewest, most = count[count > 0].min(), count.max()
        self._legend.append((line, f"{label} (n={most if fewest == most else f'{fewest}–{most}'})"))

    def marks(self, algorithm: str, label: str, x: Any, y: Any) -> None:
        hollow: dict[str, Any] = {"linestyle": "", "markerfacecolor": "none", "markersize": 7}
        self._legend.append(
            (self.axes.plot(x, y, **(_style(self._task, algorithm) | hollow))[0], label)
        )

    def done(self, name: str, caption: str) -> Plot:
        figure = self.axes.get_figure()
        assert isinstance(figure, Figure)
        # The band of two or three seeds can be far taller than all the curves.
        heights = np.concatenate(
            [[np.nan], *(np.ravel(line.get_ydata()) for line in self.axes.lines)]
        )
        if self.axes.lines and (span := np.nanmax(heights) - np.nanmin(heights)):
            low, high = self.axes.get_ylim()
            reach = np.nanmin(heights) - span / 3, np.nanmax(heights) + span / 3
            self.axes.set_ylim(max(low, reach[0]), min(high, reach[1]))
        labels = [textwrap.fill(label, 70) for _, label in self._legend]
        columns = 2 if max(map(len, labels), default=0) < 32 else 1
        lines = sum(label.count("\n") + 1 for label in labels)
        figure.set_size_inches(4.8, 3.1 + 0.17 * -(-lines // columns))
        if labels:
            handles = [handle for handle, _ in self._legend]
            figure.legend(
                handles, labels, loc="outside lower center", ncols=columns, handlelength=3
            )
        return Plot(name, caption, figure)


def _shown(summaries: Sequence[Summary]) -> tuple[list[Summary], str]:
    """The groups that one figure can tell apart, and a note if that is not all.

    They are not picked by score, as the best of many is partly lucky on the seeds that it shows.
    """
    ranked = sorted(summaries, key=lambda s: (s.group.departures, -len(s.group.finished)))
    algorithms = [summary.group.algorithm for summary in ranked]
    each = min(max(_MOST_LINES // len(set(algorithms)), 1), len(_DASHES))
    each = len(_DASHES) if len(ranked) <= _MOST_LINES else each
    kept = {s for i, s in enumerate(ranked) if algorithms[:i].count(algorithms[i]) < each}
    note = f" Of each algorithm's settings, only the {each} nearest its defaults are drawn."
    note *= len(kept) < len(ranked)
    return [summary for summary in summaries if summary in kept], note


def _curves(
    task: Task, summaries: Sequence[Summary], measure: Measure, timed: bool = False
) -> _Chart:
    """A line for each group, against the task's axis or against time."""
    chart = _Chart(
        task, "wall time in seconds, compiling included" if timed else task.unit, measure
    )
    if task.axis == STEPS and not timed:
        chart.axes.xaxis.set_major_formatter(EngFormatter(sep=""))  # Whole counts would overlap.
    for group in (summary.group for summary in summaries):
        # More points than rows would only repeat their values.
        length, logs = group.length(task.axis), group.logs
        row = min(
            np.diff(log.columns[task.axis], prepend=0).max(initial=0) or np.inf for log in logs
        )
        points = int(np.clip(np.ceil(length / row), 1, _POINTS))
        ends = np.linspace(0, length, points + 1)[1:]
        spans = {log: log.span(task.axis, ends, length / points) for log in logs}
        if timed:
            seconds = np.array([log.total("seconds", span.ends) for log, span in spans.items()])
            ends = statistics.across_seeds(seconds)[1]
        seeds = np.array([task.means(log, measure, span) for log, span in spans.items()])
        label = group.label + ", unfinished" * (len(group.finished) < len(logs))
        chart.line(group.algorithm, label, ends, seeds)
    return chart


def curves(task: Task, summaries: Sequence[Summary], paper: Reported) -> Iterator[Plot]:
    shown, note = _shown(summaries)
    scores = _curves(task, shown, task.score)
    for algorithm, figures in paper.items():
        ends = [end or task.planned for end in figures]
        scores.marks(algorithm, f"{algorithm} (paper)", ends, [x for x, _ in figures.values()])
    yield scores.done(
        "curves", f"Learning curves: the mean of n seeds, in its 95% t interval.{note}"
    )
    yield _curves(task, shown, task.score, timed=True).done(
        "wall_time", "The same against time, which compares only on one machine."
    )
    yield _curves(task, shown, ENTROPY).done(
        "entropy", "The entropy of the policies in training, over all agents."
    )


def outcomes(
    task: Task, summaries: Sequence[Summary], measures: Sequence[Measure]
) -> Iterator[Plot]:
    shown, note = _shown(summaries)
    for measure in measures:
        caption = f"The mean {measure.label} of the episodes in training.{note}"
        yield _curves(task, shown, measure).done(measure.column, caption)


def intervals(task: Task, summaries: Sequence[Summary]) -> Iterator[Plot]:
    shown, note = _shown(summaries)
    if not (ranked := sorted((s for s in shown if len(s.scores)), key=lambda s: s.rank)):
        return
    labels = [textwrap.fill(s.group.label, 26) for s in ranked]
    height = max(0.28, 0.16 * max(label.count("\n") + 1 for label in labels))
    figure = Figure((4.8, 0.9 + height * len(ranked)), layout="constrained")
    axes = figure.subplots()
    for row, summary in enumerate(ranked):
        style, (value, low, high) = _style(task, summary.group.algorithm), summary.iqm
        axes.plot(
            [low, high], [row, row], color=style["color"], lw=7, alpha=0.35, solid_capstyle="butt"
        )
        axes.plot(summary.scores, [row] * len(summary.scores), "|", color="#444444", markersize=5)
        axes.plot(value, row, markersize=7, **style)
    axes.set(xlabel=task.score.label, ylim=(-0.6, len(ranked) - 0.4))
    axes.set_yticks(range(len(ranked)), labels)
    yield Plot(
        "iqm", f"Interquartile means in 95% bootstrap intervals. Each tick is a seed.{note}", figure
    )


def sweeps(task: Task, summaries: Sequence[Summary]) -> Iterator[Plot]:
    """Final score against each flag that varies, a line for each setting of the others."""
    scored = [summary for summary in summaries if len(summary.scores)]
    for flag in dict.fromkeys(name for summary in scored for name in summary.group.varied):
        lines: dict[tuple[str, str], dict[str, Summary]] = collections.defaultdict(dict)
        values = {}
        for summary in (s for s in scored if flag in s.group.varied):
            rest = dict(summary.group.varied)
            value = rest.pop(flag)
            values[grouping.text(value)] = grouping.order(value)
            label = dataclasses.replace(summary.group, varied=rest).label
            lines[summary.group.algorithm, label][grouping.text(value)] = summary
        swept = [(key, points) for key, points in lines.items() if len(points) > 1]
        swept.sort(key=lambda line: min(s.group.departures for s in line[1].values()))
        ticks, chart = sorted(values, key=values.__getitem__), _Chart(task, flag, task.score)
        for (algorithm, label), points in swept[:_MOST_LINES]:
            present = [tick for tick in ticks if tick in points]
            seeds = np.full((max(len(s.scores) for s in points.values()), len(present)), np.nan)
            for column, tick in enumerate(present):
                seeds[: len(points[tick].scores), column] = points[tick].scores
            places = list(map(ticks.index, present))
            chart.line(algorithm, label, places, seeds, markevery=1)
            colour = _style(task, algorithm)["color"]
            chart.axes.plot(places * len(seeds), seeds.ravel(), "_", color=colour, markersize=8)
        chart.axes.set_xticks(range(len(ticks)), ticks, rotation=45 * (len("".join(ticks)) > 40))
        caption = f"The final score against {flag}, in its 95% t interval. Each dash is a seed."
        note = f" Only the {_MOST_LINES} lines nearest the defaults are drawn."
        note *= len(swept) > _MOST_LINES
        if swept:
            yield chart.done(f"against_{flag}", caption + note)
