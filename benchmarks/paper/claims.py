"""A verdict on each of the paper's claims, from Welch's 95% intervals across seeds."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.paper.store import COMMUNICATION, RESULTS, ROVER, Store, runs_of, shown
from bmarl_tf.report import measures
from bmarl_tf.report.grouping import Group, Task
from bmarl_tf.report.statistics import Estimate, Summary, finals
from bmarl_tf.training.metrics import CONFIDENCE, SCORE_EPISODES

HOLDS, FAILS, OPEN, NOT_RUN = "holds", "does not hold", "cannot tell", "not run"
IN_PART = "run in part"
# A tenth of the way from a random policy's score to the best possible one.
LITTLE = {COMMUNICATION: 0.14, ROVER: 0.55}
TABLE_2 = {"learning_rate": 5e-4, "prior_variance": 1e-3}
ABOVE, BELOW = (0, math.inf), (-math.inf, 0)

Figures = Callable[[Task, Group], Sequence[float]]  # a figure for each seed


@dataclasses.dataclass(frozen=True)
class Comparison:
    """BMARL's figure less another's, and the range in which the claim puts that."""

    env: str
    what: str
    claimed: tuple[float, float]
    difference: Estimate | None = None
    seeds: int = 0
    release: str = ""

    def judged(
        self, ours: Sequence[float] | None, theirs: Sequence[float] | None, store: Store
    ) -> "Comparison":
        """With each seed's figure for both sides, if both were run."""
        if not (ours and theirs):
            return self
        found, release = difference(ours, theirs), store.path.name
        return dataclasses.replace(self, difference=found, seeds=len(ours), release=release)

    @property
    def verdict(self) -> str:
        if self.difference is None:
            return NOT_RUN
        (_, low, high), (least, most) = self.difference, self.claimed
        if least < low and high < most:
            return HOLDS
        return FAILS if high < least or low > most else OPEN


def overall(comparisons: Sequence[Comparison]) -> str:
    """A claim fails with any of its parts, and holds only with all of them."""
    verdicts = {comparison.verdict for comparison in comparisons}
    worst = next(verdict for verdict in (FAILS, NOT_RUN, OPEN, HOLDS) if verdict in verdicts)
    return IN_PART if worst == NOT_RUN and len(verdicts) > 1 else worst


def difference(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    interval = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval(CONFIDENCE)
    return Estimate(float(np.mean(ours) - np.mean(theirs)), *map(float, interval))


def _seeds(task: Task, group: Group) -> list[Summary]:
    alone = (dataclasses.replace(group, logs=[log]) for log in group.logs)
    return [Summary.of(task, seed, SCORE_EPISODES) for seed in alone]


def _score(task: Task, group: Group) -> list[float]:
    return Summary.of(task, group, SCORE_EPISODES).scores.tolist()


def _deviation(task: Task, group: Group) -> list[float]:
    return [seed.within for seed in _seeds(task, group)]


def _variation(task: Task, group: Group) -> list[float]:
    return [seed.within / abs(seed.mean.value) for seed in _seeds(task, group)]


def _throughout(measure: measures.Measure) -> Figures:
    return lambda task, group: finals(task, group, measure, group.length(task.axis)).tolist()


def claims(results: Path = RESULTS) -> dict[str, list[Comparison]]:
    def against(
        experiment: str,
        env: str,
        what: str,
        measure: Figures,
        claimed: tuple[float, float],
        *rivals: str,
    ) -> Iterator[Comparison]:
        store, task = shown(experiment, env, results)
        figures = {g.algorithm: measure(task, g) for g in task.groups} if task else {}
        for rival in rivals:
            asked = Comparison(env, f"{what}, less that of {rival}", claimed)
            yield asked.judged(figures.get("bmarl"), figures.get(rival), store)

    def sensitivity(experiment: str, env: str, flag: str) -> Iterator[Comparison]:
        store, task = shown(experiment, env, results)
        scores = {g.varied[flag]: _score(task, g) for g in task.groups} if task else {}
        values = {getattr(config, flag) for config in runs_of(experiment).values()}
        for value in sorted(values - {TABLE_2[flag]}):
            what = f"score, less that at {flag} {value:g}"
            asked = Comparison(env, what, (-LITTLE[env], LITTLE[env]))
            yield asked.judged(scores.get(TABLE_2[flag]), scores.get(value), store)

    def beside(maac: str, name: str, on_rover: str, on_communication: str) -> dict:
        return {
            f"BMARL learns Rover Tower faster than {name}": [
                *against(on_rover, ROVER, "reward over all episodes", reward, ABOVE, maac)
            ],
            f"It varies less than {name}": [
                *against(
                    on_communication, COMMUNICATION, "sd within a run", _deviation, BELOW, maac
                ),
                *against(on_rover, ROVER, "coefficient of variation", _variation, BELOW, maac),
            ],
        }

    reward, entropy = map(_throughout, (measures.REWARD_PER_STEP, measures.ENTROPY))
    ablations = "bmarl_no_entropy", "bmarl_point", "bmarl_point_no_entropy"
    heads = "bmarl_ensemble", "bmarl_c51"
    return {
        **beside("maac_published", "MAAC as published", "maac_published", "maac_published"),
        **beside("maac", "our tuned MAAC", "table4", "table3"),
        "Its entropy is the highest among the ablations": [
            *against("figure7", ROVER, "entropy over all episodes", entropy, ABOVE, *ablations)
        ],
        "It beats the ensemble and C51": [
            comparison
            for env in LITTLE
            for comparison in against("figure8", env, "score", _score, ABOVE, *heads)
        ],
        "It is insensitive to learning rate and prior": [
            comparison
            for env in LITTLE
            for name, flag in zip(("learning_rate", "prior"), TABLE_2, strict=True)
            for comparison in sensitivity(f"figure9_{name}", env, flag)
        ],
    }
