"""Rollout, then learning, one round at a time. It knows nothing of files."""

import collections
import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from bmarl_tf import state
from bmarl_tf.envs.env import Env
from bmarl_tf.errors import DivergedError
from bmarl_tf.networks.policy import Policy
from bmarl_tf.seeds import Purpose, generator
from bmarl_tf.state import Arrays
from bmarl_tf.training.algorithm import Algorithm
from bmarl_tf.training.episodes import EpisodeTotals, Records
from bmarl_tf.training.exploration import Exploration
from bmarl_tf.training.league import League
from bmarl_tf.training.metrics import LEARNER
from bmarl_tf.training.rollout import Rollout
from bmarl_tf.training.sightings import Sightings

_COUNTERS = ("rounds", "episode", "step")
_STAGGERED_ROUNDS = 32

_log = logging.getLogger(__name__)


class Loop:
    """The agents named in `fixed` play their seats in it, and the rest play the algorithm's."""

    def __init__(
        self,
        env: Env,
        algorithm: Algorithm,
        seed: int,
        fixed: tuple[Policy, list[str]] | None = None,
        league: League | None = None,
    ) -> None:
        self.env, self.algorithm, self._seed = env, algorithm, seed
        self.policy = algorithm.policy.with_seats(*fixed) if fixed else algorithm.policy
        marked = np.isin(env.team.agents, fixed[1]) if fixed else None
        marked, self._league = league.earlier_seats if league else marked, league
        self.rollout = Rollout(env, league or self.policy, algorithm.rollout_length, marked)
        self.rounds = self.episode = self.step = 0
        self.seconds: dict[str, float] = collections.defaultdict(float)  # spent on each phase
        self._slot_names, self._warned = state.slots(algorithm).keys(), False
        self._totals, self._started = EpisodeTotals(env.team, env.copies), False
        if isinstance(algorithm.exploration, Exploration):
            algorithm.exploration.check()
        self._sightings = Sightings(env.team)

    def round(self) -> Records:
        """Plays a trajectory and learns. Returns the episodes that ended, with the metrics."""
        rng, copies = generator(self._seed, Purpose.ROLLOUT, self.rounds), self.env.copies
        with self.timing("rollout"):
            if self._league:
                self._league.start_round(self.rounds, rng)
            if not self._started:
                self.rollout.start(rng)
                self._started = True
            elif self.algorithm.staggers_copies and self.rounds < _STAGGERED_ROUNDS:
                self._stagger()
            due = [copies - self.episode % copies] if self.algorithm.ends_rounds_early else []
            trajectory = self.rollout.play(rng, *due)
            records = self._totals.add(trajectory, self.env.info_names)
            self._sightings.add(trajectory, rng)
        self.rounds += 1
        self.episode += len(records["length"])
        self.step += int(trajectory.acted.any(2).sum())
        self._require_finite("the policy or the reward", trajectory.entropy + trajectory.reward)
        with self.timing("learning"):
            if isinstance(self.algorithm.exploration, Exploration):
                self.algorithm.exploration.follow(records, self.step)
            metrics = self.algorithm.learn(
                trajectory.with_memory_size(self.algorithm.policy.memory_size)
            )
        for name, value in metrics.items():
            self._require_finite(f"the {name.replace('_', ' ')}", value)
        return records | {LEARNER + name: np.array(value, float) for name, value in metrics.items()}

    def state(self) -> Arrays:
        """All but replay. It refuses to hand over weights that are not finite."""
        found = state.slots(self.algorithm)
        if (late := found.keys() - self._slot_names) and not self._warned:
            self._warned = True
            _log.warning(
                "%s did not exist after the algorithm's __init__, so resuming will not restore "
                "it; create it there, with a buffer as arrays and not as a list that grows",
                min(late),
            )
        found = {name: slot for name, slot in found.items() if name not in late}
        learned = state.capture(found)
        for name, slot in found.items():
            if slot.is_variable:
                self._require_finite(name, learned[name])
        learned |= {name: np.array(getattr(self, name)) for name in _COUNTERS}
        playing = self.rollout.state() | {"totals": self._totals.totals} if self._started else {}
        return (
            learned
            | (self._league.state() if self._league else {})
            | state.prefixed(rollout=playing, sightings=self._sightings.state())
        )

    def restore(self, saved: Arrays) -> None:
        state.restore(state.slots(self.algorithm), saved)
        self._sightings.restore(state.under("sightings", saved))
        if self._league:
            self._league.restore(saved)
        for name in _COUNTERS:
            setattr(self, name, int(saved[name]))
        if playing := state.under("rollout", saved):
            self._totals.totals, self._started = playing["totals"], True
            self._totals.discard(self.rollout.restore(playing))

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - started

    def _stagger(self) -> None:
        """Cuts copy c's episode before round c. Those episodes are learned from, but not scored."""
        due = np.arange(self.env.copies) % _STAGGERED_ROUNDS == self.rounds
        due &= self.rollout.carry.timestep.step.numpy() > 0
        self.rollout.truncate(due)
        self._totals.discard(due)

    def _require_finite(self, what: str, value: Any) -> None:
        if not np.isfinite(value).all():
            raise DivergedError(f"{what} became non-finite at episode {self.episode}")
