"""What the seeds of a group say together. NaN stands for what they cannot tell."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy import stats

from bmarl_tf.report.grouping import Group, Task
from bmarl_tf.report.measures import ENTROPY, Measure
from bmarl_tf.report.reading import Log, Span
from bmarl_tf.training.metrics import CONFIDENCE

RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan


def across_seeds(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The count, mean, deviation and half-width of the t interval of [seeds, ...], NaN aside."""
    known = np.ma.masked_invalid(values)
    count = known.count(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = known.filled(0).sum(0) / count
        squares = np.square(known - mean).filled(0).sum(0)
        deviation = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
        return count, mean, deviation, deviation / np.sqrt(count) * _quantile(count)


@np.vectorize
@functools.cache
def _quantile(count: int) -> float:
    return stats.t.ppf((1 + CONFIDENCE) / 2, count - 1)


def interquartile_mean(scores: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(scores, 0.25, axis)


def improvement(ours: np.ndarray, theirs: np.ndarray, axis: int = -1) -> np.ndarray:
    """The chance that one of our seeds beats one of theirs, a tie counting half."""
    return (1 + np.sign(ours[..., :, None] - theirs[..., None, :]).mean((-2, -1))) / 2


def bootstrapped(statistic: Callable, *samples: np.ndarray) -> Estimate:
    """With a percentile interval from resampling seeds, if each sample has at least two."""
    if not (fewest := min(map(len, samples))):
        return Estimate(math.nan)
    if fewest == 1:
        return Estimate(float(statistic(*samples)))
    result = stats.bootstrap(
        samples,
        statistic,
        n_resamples=RESAMPLES,
        batch=200,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    )
    return Estimate(float(statistic(*samples)), *map(float, result.confidence_interval))


def checkpoints(task: Task, group: Group, ends: npt.ArrayLike, window: int | None) -> np.ndarray:
    """Each seed's score over the `window` episodes up to each of `ends`, [seeds, ends]."""
    return np.array(
        [task.means(log, task.score, task.span(log, ends, window)) for log in group.logs]
    )


def _final(task: Task, log: Log, window: int | None) -> Span:
    return task.span(log, log.length(task.axis), window)


def finals(task: Task, group: Group, measure: Measure, window: int | None) -> np.ndarray:
    """A measure over the last `window` episodes of each finished run."""
    return np.array([task.means(log, measure, _final(task, log, window)) for log in group.finished])


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    """A group's finished runs, over their last `window` episodes."""

    group: Group
    scores: np.ndarray  # one per seed
    mean: Estimate
    across: float  # the standard deviation between seeds
    within: float  # that between a run's episodes, as a mean over seeds
    entropy: float
    seconds: float
    iqm: Estimate

    @classmethod
    def of(cls, task: Task, group: Group, window: int | None) -> "Summary":
        figures = []
        for log in group.finished:
            span = _final(task, log, window)
            score, entropy = (task.means(log, measure, span) for measure in (task.score, ENTROPY))
            # The variance within rows, and that between them.
            squares = task.column(log, task.score, deviation=True) ** 2
            squares += (task.column(log, task.score) - score) ** 2
            variance = log.means(squares, span, task.score.weights)
            seconds = log.total("seconds", span.ends) if log.reached else math.nan
            figures.append([score, abs(variance) ** 0.5, entropy, seconds])
        table = np.array(figures).reshape(-1, 4)
        _, (mean, within, entropy, seconds), deviation, reach = across_seeds(table)
        scores = table[~np.isnan(table[:, 0]), 0]
        interval = Estimate(mean, mean - reach[0], mean + reach[0])
        iqm = bootstrapped(interquartile_mean, scores)
        return cls(group, scores, interval, deviation[0], within, entropy, seconds, iqm)

    @property
    def rank(self) -> float:
        """Larger is better, and a group with no finished run comes last."""
        return self.iqm.value if len(self.scores) else -math.inf
