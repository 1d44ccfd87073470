"""The report's tables."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bmarl_tf.report import statistics
from bmarl_tf.report.grouping import CHECKPOINTS, Group, Task
from bmarl_tf.report.markup import BLANK, Cell, Figures, Table, number
from bmarl_tf.report.measures import Measure
from bmarl_tf.report.paper import Reported
from bmarl_tf.report.reading import EPISODES, STEPS, Log
from bmarl_tf.report.statistics import Estimate, Summary
from bmarl_tf.training.metrics import SCORE_EPISODES

MOST_COMPARED = 14  # groups, beyond which a table of all pairs is unreadable


def _plain(value: float, like: float = 0) -> Figures:
    return Figures(number(value, like), {"": value})


def _whole(value: float) -> Figures:
    return Figures(f"{value:,.0f}" if math.isfinite(value) else BLANK, {"": value})


def _share(value: float) -> Figures:
    return Figures(f"{value:.1%}" if math.isfinite(value) else BLANK, {"": value})


def interval(estimate: Estimate, like: float | None = None) -> Figures:
    """It has the digits of a score `like` that, which is its value unless it is given."""
    value, low, high = estimate
    like = value if like is None else like
    bounds = f" ({number(low, like)} to {number(high, like)})" if math.isfinite(low) else ""
    return Figures(number(value, like) + bounds, {"": value, "low": low, "high": high})


def plus_minus(
    mean: float, deviation: float, seeds: float = math.nan, like: float | None = None
) -> Figures:
    """Both have the digits of a score `like` that, which is the mean unless it is given."""
    like = mean if like is None else like
    shown = number(mean, like) + (
        f" ± {number(deviation, like)}" if math.isfinite(deviation) else ""
    )
    return Figures(
        shown + (f" ({seeds})" if seeds > 0 else ""), {"": mean, "sd": deviation, "seeds": seeds}
    )


def _named(group: Group) -> str:
    unfinished = len(group.logs) - len(group.finished)
    return group.label + (f" ({unfinished} unfinished)" if unfinished else "")


def _episodes(window: int | None) -> str:
    if window:
        return f"{window:,} episodes"
    return f"{SCORE_EPISODES:,} episodes (or a fifth of the run, if that is less)"


def checkpoints(task: Task, window: int | None, paper: Reported) -> Table:
    fifths = np.linspace(0, task.planned, CHECKPOINTS + 1)[1:].round()
    theirs = {episode for figures in paper.values() for episode in figures if episode}
    ends = sorted({*map(int, theirs or fifths), task.planned} - {0})
    rows: list[list[Cell]] = []
    for group in task.groups:
        count, mean, deviation, _ = statistics.across_seeds(
            statistics.checkpoints(task, group, ends, window)
        )
        rows.append([_named(group), *map(plus_minus, mean, deviation, count)])
    for algorithm, figures in paper.items():
        at = {task.planned: figures[0]} if 0 in figures else figures
        rows.append(
            [f"{algorithm} (paper)", *(plus_minus(*at.get(end, [math.nan] * 2)) for end in ends)]
        )
    caption = (
        f"{task.score.short} over the {_episodes(window)} up to each checkpoint: the mean ± the "
        "standard deviation across seeds, and in brackets the seeds that got that far."
    )
    if task.axis == STEPS:
        caption += " Checkpoints count environment steps."
    if paper:
        caption += " The paper does not define its ±, which is mostly the spread within a run."
    if paper and not theirs:
        caption += " Nor does it say for how long it trained here."
    return Table("checkpoints", caption, ["method", *(f"{end:,}" for end in ends)], rows)


def spread(summaries: Sequence[Summary], window: int | None) -> Table:
    known = [s.within for s in summaries if math.isfinite(s.within)]
    least, span = min(known, default=math.nan), np.ptp(known or 0) or math.nan
    rows: list[list[Cell]] = [
        [
            _named(s.group),
            _whole(len(s.scores)),
            interval(s.mean),
            *(_plain(deviation, s.mean.value) for deviation in (s.across, s.within)),
            _share(s.within / (abs(s.mean.value) or math.nan)),
            *map(_plain, ((s.within - least) / span, s.entropy)),
            _whole(s.seconds),
        ]
        for s in summaries
    ]
    header = [
        "method",
        "seeds",
        "mean",
        "sd across seeds",
        "sd within a run",
        "coefficient of variation",
    ]
    caption = (
        f"Finished runs, over their last {_episodes(window)}. The mean has its 95% t interval. "
        "The coefficient of variation is the deviation within a run over the size of the mean, and "
        "the normalised deviation puts the former between the least (0) and the greatest (1) here."
    )
    return Table("spread", caption, [*header, "normalised deviation", "entropy", "seconds"], rows)


def outcomes(task: Task, measures: Sequence[Measure], window: int | None) -> Table:
    def cell(group: Group, measure: Measure) -> Figures:
        finals = statistics.finals(task, group, measure, window)
        count, mean, deviation, _ = map(float, statistics.across_seeds(finals))
        return plus_minus(mean, deviation, int(count))

    rows: list[list[Cell]] = [[_named(g), *(cell(g, m) for m in measures)] for g in task.groups]
    caption = (
        f"The other figures of finished runs, over their last {_episodes(window)}: the mean ± the "
        "standard deviation across seeds, and in brackets the seeds that have the figure."
    )
    return Table("outcomes", caption, ["method", *(measure.label for measure in measures)], rows)


def ranking(summaries: Sequence[Summary]) -> Table:
    best, *_ = ranked = sorted(summaries, key=lambda summary: -summary.rank)
    rows: list[list[Cell]] = [
        [
            _named(s.group),
            _whole(len(s.scores)),
            interval(s.iqm),
            _plain(min(s.scores, default=math.nan), s.iqm.value),
            interval(
                Estimate(math.nan)
                if s is best
                else statistics.bootstrapped(statistics.improvement, best.scores, s.scores)
            ),
        ]
        for s in ranked
    ]
    caption = (
        "Final scores by interquartile mean, and the probability that a seed of the first method "
        "beats one of each other. The 95% bootstrap intervals are too narrow with few seeds."
    )
    header = [
        "method",
        "seeds",
        "interquartile mean",
        "worst seed",
        "chance that the top row beats it",
    ]
    return Table("ranking", caption, header, rows)


def pairs(summaries: Sequence[Summary]) -> Iterator[Table]:
    ranked = sorted((s for s in summaries if len(s.scores)), key=lambda s: -s.rank)[:MOST_COMPARED]
    if len(ranked) > 2:
        rows: list[list[Cell]] = [
            [
                f"{place}. {ours.group.label}",
                _whole(len(ours.scores)),
                *(
                    _share(
                        math.nan
                        if s is ours
                        else float(statistics.improvement(ours.scores, s.scores))
                    )
                    for s in ranked
                ),
            ]
            for place, ours in enumerate(ranked, 1)
        ]
        caption = f"The probability that a row improves on a column, among the best {len(ranked)}."
        header = ["method", "seeds", *(f"on {place + 1}" for place in range(len(ranked)))]
        yield Table("improvement", caption, header, rows)


def runs(logs: Sequence[Log], tasks: Sequence[Task]) -> Table:
    labels = {log: group.label for task in tasks for group in task.groups for log in group.logs}

    def row(log: Log) -> list[Cell]:
        state = "finished" if log.finished else "unfinished"
        state += ", with no whole episode" * (log.finished and not log.reached)
        settings = log.settings
        return [
            log.name,
            settings["env"],
            labels.get(log, settings["algorithm"]),
            Figures(str(settings["seed"]), {"": settings["seed"]}),
            _whole(log.reached),
            _whole(max(log.checkpointed[1], log.columns[STEPS].max(initial=0))),
            _whole(log.planned),
            "episodes" if log.axis == EPISODES else "steps",
            state if log in labels else "left out: it repeats a seed",
        ]

    header = [
        "run",
        "environment",
        "method",
        "seed",
        "episodes",
        "steps",
        "planned",
        "unit",
        "state",
    ]
    return Table("runs", "Every run that was read.", header, list(map(row, logs)))
