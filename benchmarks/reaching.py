"""When a run first reaches a reward per step."""

import math
from typing import NamedTuple

from bmarl_tf.report.reading import STEPS, Log, Span

WINDOW = 500  # episodes whose mean must reach the score


class Moment(NamedTuple):
    episode: float
    seconds: float


NEVER = Moment(math.inf, math.inf)


def first(log: Log, score: float, window: int = WINDOW) -> Moment:
    ends = log.columns["episode"]
    means = log.means(log.columns["reward_per_step"], Span(ends, window), STEPS)
    reached = (ends >= window) & (means >= score)
    return min(map(Moment, ends[reached], log.columns["seconds"][reached]), default=NEVER)
