"""Tries settings, drops those that start badly, and checks the best on fresh seeds."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import distribution_to_json
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from bmarl_tf.config import Config, merged
from bmarl_tf.errors import UserError
from bmarl_tf.report import reading
from bmarl_tf.sweeps import plan
from bmarl_tf.sweeps.cluster import Trainings
from bmarl_tf.tuning.space import Space

FINALISTS = 3
_STAGES = (1 / 3, 1)  # of the budget
_SCORED = 0.1  # the last share of a stage that its score is the mean over
# Neither range holds the seeds from 0, on which users will judge the result.
_TRIAL_SEEDS, _CHECK_SEEDS = 100, 100_000


class Finalist(NamedTuple):
    name: str
    settings: dict[str, Any]
    scores: list[float]  # on each fresh seed; NaN where the run failed

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))


class _Unlocked:
    """Optuna's own lock outlives a kill. The command holds one that does not."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Search:
    """A study in `folder`, which holds a run for each trial. It goes on where it was stopped."""

    def __init__(self, base: Config, space: Space, folder: Path) -> None:
        self.base, self.space, self._runs = base, space, folder / "runs"
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        journal: Any = JournalFileBackend(str(folder / "study.jsonl"), _Unlocked())  # type: ignore
        self.study = study = optuna.create_study(
            storage=JournalStorage(journal),
            study_name="bmarl",
            direction="maximize",
            pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
            load_if_exists=True,
        )
        # Seeded by the count, or a search that goes on would draw its first trials again.
        study.sampler = optuna.samplers.TPESampler(seed=len(study.trials))
        asked = base.stored() | {k: distribution_to_json(own) for k, own in space.items()}
        before = study.user_attrs.get("asked", asked)
        if changed := [name for name in asked | before if asked.get(name) != before.get(name)]:
            raise UserError(
                f"{folder} holds a search with another {changed[0]}; choose another --tune_dir"
            )
        study.set_user_attr("asked", asked)
        for cut in study.get_trials(states=[TrialState.RUNNING]):
            # The same settings and seed find its run, which resumes.
            study.enqueue_trial(cut.params, cut.user_attrs)
            study.tell(cut.number, state=TrialState.FAIL)

    @property
    def trials(self) -> list[FrozenTrial]:
        """Those with an outcome, from best to worst."""

        def rank(trial: FrozenTrial) -> tuple[bool, float]:
            return trial.state == TrialState.COMPLETE, trial.user_attrs.get("score", -math.inf)

        ended = (trial for trial in self.study.trials if "outcome" in trial.user_attrs)
        return sorted((t for t in ended if t.state.is_finished()), key=rank, reverse=True)

    def explore(self, runs: Trainings, count: int, width: int, say: Callable[[str], None]) -> None:
        """Keeps `width` trials going, until the study has `count`."""
        active: dict[str, tuple[optuna.Trial, int]] = {}

        def train(trial: optuna.Trial, stage: int) -> None:
            try:
                job = self._job(trial.params, trial.user_attrs["seed"], _STAGES[stage])
            except UserError as error:  # Settings that are right alone may not go together.
                return end(trial, TrialState.FAIL, f"failed: {str(error).splitlines()[0]}")
            active[job.name] = trial, stage
            return runs.add(job)

        def end(trial: optuna.Trial, state: TrialState, outcome: str) -> None:
            trial.set_user_attr("outcome", outcome)
            score = trial.user_attrs.get("score", math.nan)
            self.study.tell(trial, score if state == TrialState.COMPLETE else None, state)
            figure = "" if state == TrialState.FAIL else f" at {score:.4g}"
            say(f"{len(self.trials)}/{count}: trial {trial.number} {outcome}{figure}")

        def fill() -> None:
            while len(active) < min(width, count - len(self.trials)):
                trial = self.study.ask(self.space)
                trial.set_user_attr(
                    "seed", trial.user_attrs.get("seed", _TRIAL_SEEDS + trial.number)
                )
                train(trial, 0)

        fill()
        for job, cause in runs:
            trial, stage = active.pop(job.name)
            if cause or math.isnan(score := self._score(job, _STAGES[stage])):
                end(trial, TrialState.FAIL, f"failed: {cause or 'no episode ended'}")
            else:
                trial.set_user_attr("score", score)
                trial.report(score, stage + 1)
                if stage + 1 == len(_STAGES):
                    end(trial, TrialState.COMPLETE, "finished")
                elif trial.should_prune():
                    end(trial, TrialState.PRUNED, "pruned")
                else:
                    train(trial, stage + 1)
            fill()

    def check(self, runs: Trainings, seeds: int) -> list[Finalist]:
        """The defaults and the best trials, from best to worst. A trial's own score is lucky."""
        best = [trial for trial in self.trials if trial.state == TrialState.COMPLETE][:FINALISTS]
        if not best:
            raise UserError(f"no trial finished; one {self.trials[0].user_attrs['outcome']}")
        named: dict[str, dict[str, Any]] = {"defaults": {}}
        named |= {f"trial {trial.number}": trial.params for trial in best}
        jobs = {
            name: [self._job(own, _CHECK_SEEDS + i, 1) for i in range(seeds)]
            for name, own in named.items()
        }
        for job in {job.name: job for own in jobs.values() for job in own}.values():
            runs.add(job)
        scores = {job.name: math.nan if cause else self._score(job, 1) for job, cause in runs}
        found = [Finalist(k, named[k], [scores[job.name] for job in jobs[k]]) for k in named]
        return sorted(found, key=lambda own: math.inf if math.isnan(own.mean) else -own.mean)

    def _length(self, share: float) -> int:
        return math.ceil(share * getattr(self.base, self.base.budget_unit))

    def _job(self, settings: dict[str, Any], seed: int, share: float) -> plan.Job:
        own = {"seed": seed, self.base.budget_unit: self._length(share)}
        return plan.plan(plan.grid([merged(self.base.given, settings, own)], {}), self._runs)[0]

    def _score(self, job: plan.Job, share: float) -> float:
        """The return. In a zero-sum game, the log holds that against the fixed opponent."""
        log, length = reading.read(job.folder, job.name), self._length(share)
        span = log.span(log.axis, length, _SCORED * length)
        return float(log.means(log.columns["reward_per_episode"], span, reading.EPISODES))
