"""Plays a set number of fresh episodes, in copies of its own."""

import math
from collections.abc import Iterator

import numpy as np

from bmarl_tf.envs.make import make_env
from bmarl_tf.envs.settings import EnvSettings, is_outside
from bmarl_tf.networks.policy import Policy
from bmarl_tf.seeds import Purpose, generator
from bmarl_tf.training.episodes import EpisodeTotals, Records
from bmarl_tf.training.rollout import Rollout
from bmarl_tf.training.table import Table
from bmarl_tf.training.trajectory import Trajectory

ROWS = 32  # per call of the rollout
_BATCH_BYTES = 2**24


class Arena:
    """Each copy has a fixed quota of episodes, as the first to finish would be the short ones.

    Episode number e is the (e // copies)-th of copy e % copies, and its start follows from the
    seed and that number. With `rows`, every trajectory has that many.
    """

    def __init__(
        self,
        settings: EnvSettings,
        policy: Policy,
        episodes: int,
        run: object,
        fixed: np.ndarray | None = None,
        rows: int | None = None,
    ) -> None:
        team, most = policy.team, settings.num_envs
        if not is_outside(settings.env):
            most = max(1, _BATCH_BYTES // (team.step_bytes * max(team.episode_length, ROWS)))
        copies = math.ceil(episodes / math.ceil(episodes / most))
        self.env, self.episodes = make_env(settings.replace(num_envs=copies), team, run), episodes
        self.rollout, self._whole = Rollout(self.env, policy, rows or ROWS, fixed), bool(rows)
        # A compiled batch draws all its starts from one seed, so it starts again for each episode.
        self._quota = 1 if self.env.compiled else math.ceil(episodes / copies)

    def batches(
        self, seed: int, purpose: Purpose
    ) -> Iterator[Iterator[tuple[Trajectory, np.ndarray]]]:
        """For each start of all copies, its trajectories with their rows' episode numbers [T, C].

        The number is -1 in rows beyond the quota.
        """
        for first in range(0, self.episodes, self._quota * self.env.copies):
            yield self._batch(generator(seed, purpose, first), first)

    def records(self, seed: int, purpose: Purpose) -> Records:
        """One record per episode, as from `EpisodeTotals`."""
        table = Table()
        for batch in self.batches(seed, purpose):
            totals = EpisodeTotals(self.env.team, self.env.copies)
            for trajectory, numbers in batch:
                records = totals.add(trajectory, self.env.info_names)
                table = table.extended(records | {"number": numbers[trajectory.final]})
        numbers = table.columns()["number"]
        return table[np.argsort(numbers)[(numbers < 0).sum() :]].columns()

    def close(self) -> None:
        self.env.close()

    def _batch(
        self, rng: np.random.Generator, first: int
    ) -> Iterator[tuple[Trajectory, np.ndarray]]:
        copies = self.env.copies
        ended = np.zeros(copies, int)
        self.rollout.start(rng)
        while left := np.maximum(self._quota - ended, 0).sum():
            trajectory = self.rollout.play(rng) if self._whole else self.rollout.play(rng, left)
            final = trajectory.final
            before = ended + final.cumsum(0) - final
            numbers = first + before * copies + np.arange(copies)
            yield (
                trajectory,
                np.where((before < self._quota) & (numbers < self.episodes), numbers, -1),
            )
            ended += final.sum(0)
