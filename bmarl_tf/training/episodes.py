"""Sums a rollout's rows into one record per finished episode."""

from collections.abc import Sequence

import numpy as np

from bmarl_tf.envs.team import Team
from bmarl_tf.state import Stateful
from bmarl_tf.training.trajectory import Trajectory

# Columns by name, with a value per episode: its last "row", "copy", "length", the summed "entropy",
# each role's and side's summed "reward/<role>" and "steps/<role>", and "info_<key>", which is NaN
# where it was missing.
Records = dict[str, np.ndarray]


class EpisodeTotals(Stateful):
    """Each copy's totals for the episode that it is playing."""

    def __init__(self, team: Team, copies: int) -> None:
        self._membership, roles = np.array([*team.groups.values()], float).T, team.groups
        self._names = ["entropy", *(f"{x}/{role}" for x in ("reward", "steps") for role in roles)]
        self.totals = np.zeros((copies, len(self._names)))
        self._discarded = np.zeros(copies, bool)

    def discard(self, copies: np.ndarray) -> None:
        """Gives no record to the episodes that end in the next row of `copies`, bool [C]."""
        self.totals[copies], self._discarded = 0, self._discarded | copies

    def add(self, trajectory: Trajectory, info_names: Sequence[str]) -> Records:
        """The episodes that end in `trajectory`, in the order of their ends."""
        acted, final = trajectory.acted, trajectory.final.copy()
        final[0] &= ~self._discarded
        self._discarded = np.zeros_like(self._discarded)
        entropy = np.where(acted, trajectory.entropy, 0).sum(2, np.float64, keepdims=True)
        by_role = (values @ self._membership for values in (trajectory.raw_reward, acted))
        finished = []
        for terms, ends in zip(np.concatenate([entropy, *by_role], 2), final, strict=True):
            self.totals += terms
            finished.append(self.totals[ends])
            self.totals[ends] = 0
        infos = zip(info_names, trajectory.info[final].T, strict=False)
        return {
            **dict(zip(("row", "copy"), np.nonzero(final), strict=True)),
            "length": trajectory.step[final],
            **dict(zip(self._names, np.concatenate(finished).T, strict=True)),
            **{f"info_{name}": values for name, values in infos},
        }
