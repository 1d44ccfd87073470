"""Sums episodes into the rows of `metrics.csv`. It does not load TensorFlow."""

import math
from collections.abc import Sequence

import numpy as np

LEARNER_COLUMNS = ("critic_loss", "actor_loss", "posterior_std")
SCORE_EPISODES = 1000
CONFIDENCE = 0.95


class Metrics:
    """Finished rows, and the episodes that wait for theirs.

    An episode's record is its length, summed entropy, the summed reward of each role, the
    steps that each role's agents took, and the learner's figures (NaN before learning).
    """

    def __init__(self, roles: Sequence[str], interval: int) -> None:
        self.columns = [
            *("episode", "env_steps", "seconds", "reward_per_step"),
            *(f"reward_per_step_{role}" for role in roles),
            *("reward_std", "entropy"),
            *(f"reward_std_{role}" for role in roles),
            *LEARNER_COLUMNS,
        ]
        self.rows: list[list[float]] = []
        self._roles = len(roles)
        self._interval = interval
        self._pending = np.zeros((0, 2 + 2 * len(roles) + len(LEARNER_COLUMNS)))

    def add(self, records: np.ndarray, seconds: float) -> list[list[float]]:
        """Takes one record per episode, and returns the rows that these complete."""
        before = len(self.rows)
        self._pending = np.concatenate([self._pending, records])
        while len(self._pending) >= self._interval:
            self.rows.append(self._row(self._pending[: self._interval], seconds))
            self._pending = self._pending[self._interval :]
        return self.rows[before:]

    def remainder(self, seconds: float) -> list[list[float]]:
        """A last, short row, if any. It is not kept, so an extended run completes it."""
        return [self._row(self._pending, seconds)] if len(self._pending) else []

    def state(self) -> dict[str, np.ndarray]:
        return {"metrics/rows": np.array(self.rows), "metrics/pending": self._pending}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.rows, self._pending = state["metrics/rows"].tolist(), state["metrics/pending"]
        for row in self.rows:  # Format 1 has no deviation by role.
            at = -len(LEARNER_COLUMNS)
            row[at:at] = [math.nan] * (len(self.columns) - len(row))

    def _row(self, records: np.ndarray, seconds: float) -> list[float]:
        edges = np.cumsum([1, 1, self._roles, self._roles])
        length, entropy, reward, steps, learner = np.split(records, edges, axis=1)
        episode, env_steps = self.rows[-1][:2] if self.rows else (0, 0)
        known = [column[~np.isnan(column)] for column in learner.T]
        return [
            episode + len(records),
            env_steps + length.sum(),
            round(seconds, 2),
            reward.sum() / steps.sum(),
            *(reward.sum(0) / np.where(steps.any(0), steps.sum(0), math.nan)),
            np.std(reward.sum(1) / steps.sum(1)),
            entropy.sum() / steps.sum(),
            *(reward / np.ma.masked_equal(steps, 0)).std(0).filled(math.nan),
            *(column.mean() if len(column) else math.nan for column in known),
        ]


def csv_line(row: Sequence[float]) -> str:
    """Counts in full, the rest to seven digits, and a blank where nothing was measured."""
    figures = ("" if math.isnan(value) else f"{value:.7g}" for value in row[2:])
    return ",".join([f"{row[0]:.0f}", f"{row[1]:.0f}", *figures]) + "\n"


def recent_mean(
    table: dict[str, np.ndarray], column: str, episodes: int = SCORE_EPISODES
) -> tuple[float, int]:
    """A column's mean over the rows within the last `episodes`, and how many those hold."""
    counts = np.diff(table["episode"], prepend=0)
    recent = table["episode"] - counts >= table["episode"][-1] - episodes
    steps = np.diff(table["env_steps"], prepend=0)[recent]
    # A role whose agents never took part in a row has no figure there.
    mean = np.ma.average(np.ma.masked_invalid(table[column][recent]), weights=steps)
    return float(np.ma.filled(mean, math.nan)), int(counts[recent].sum())
