"""Sums episodes into the rows of `metrics.csv`. It does not load TensorFlow."""

import math
from collections.abc import Mapping

import numpy as np

from bmarl_tf.envs.team import Team
from bmarl_tf.training.table import Table

SCORE_EPISODES = 1000
CONFIDENCE = 0.95
LEARNER = "learner/"  # starts the name of an algorithm's metric, in an episode's record
RATES = ("win_rate", "loss_rate")  # start the names of the columns of games against an opponent
_ALWAYS_LOGGED = ("critic_loss", "actor_loss", "posterior_std")


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return known.mean() if len(known) else math.nan


def _deviation(values: np.ndarray) -> float:
    return _mean((values - _mean(values)) ** 2) ** 0.5


def summarise(records: Mapping[str, np.ndarray], team: Team) -> dict[str, float]:
    """The figures of some episodes, whose `records` are those of `EpisodeTotals`."""
    roles, count = list(team.groups), len(team.role_names)
    reward, steps = (
        np.array([records[f"{kind}/{role}"] for role in roles]) for kind in ("reward", "steps")
    )
    # The whole team comes first, then each role and side.
    reward, steps = (np.vstack([x[:count].sum(0), x]) for x in (reward, steps))
    returns = reward / np.array([team.size, *map(np.sum, team.groups.values())])[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):  # A role may never have been in play.
        per_step = np.where(steps > 0, reward / steps, math.nan)
        mean_per_step = np.where(steps.any(1), reward.sum(1) / steps.sum(1), math.nan)
        entropy = records["entropy"].sum() / steps[0].sum()

    def by_role(name: str, figures: list[float] | np.ndarray) -> dict[str, float]:
        return dict(zip([name, *(f"{name}_{role}" for role in roles)], figures, strict=True))

    deviations = by_role("reward_std", [_deviation(x) for x in per_step])
    row = by_role("reward_per_step", mean_per_step)
    row |= {"reward_std": deviations["reward_std"], "entropy": entropy} | deviations
    row |= dict.fromkeys(_ALWAYS_LOGGED, math.nan)
    row |= by_role("reward_per_episode", returns.mean(1)) | by_role("return_std", returns.std(1))
    row |= {"team_reward_per_episode": reward[0].mean(), "episode_length": records["length"].mean()}
    row |= {name: _mean(records[name]) for name in records if name.startswith(("info_", *RATES))}
    taken = {*row, "episode", "env_steps", "seconds"} - {*_ALWAYS_LOGGED}
    for name in (name.removeprefix(LEARNER) for name in records if name.startswith(LEARNER)):
        row[f"learner_{name}" if name in taken else name] = _mean(records[LEARNER + name])
    return row


class Metrics:
    """Finished rows, and the episodes that wait for theirs."""

    def __init__(self, team: Team, interval: int) -> None:
        self._team, self._interval = team, interval
        names = (f"{kind}/{role}" for kind in ("reward", "steps") for role in team.groups)
        self.pending = Table(["length", "entropy", *names])
        blank = summarise(dict.fromkeys(self.pending.names, np.ones(1)), team)
        self.rows = Table(["episode", "env_steps", "seconds", *blank])

    def add(self, records: Mapping[str, np.ndarray], seconds: float) -> None:
        self.pending = self.pending.extended(records)
        while len(self.pending) >= self._interval:
            self.rows = self._with_row(self.pending[: self._interval], seconds)
            self.pending = self.pending[self._interval :]

    def with_remainder(self, seconds: float) -> Table:
        """The rows and a last, short one. That is not kept, so an extended run completes it."""
        return self._with_row(self.pending, seconds) if len(self.pending) else self.rows

    def state(self) -> dict[str, np.ndarray]:
        return self.rows.state("metrics") | self.pending.state("pending")

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.rows, self.pending = Table.restored(state, "metrics"), Table.restored(state, "pending")

    def _with_row(self, episodes: Table, seconds: float) -> Table:
        before, records = self.rows.last(), episodes.columns()
        totals = {
            "episode": before.get("episode", 0) + len(episodes),
            "env_steps": before.get("env_steps", 0) + records["length"].sum(),
            "seconds": round(seconds, 2),
        }
        return self.rows.extended(totals | summarise(records, self._team))


def recent_mean(
    table: Mapping[str, np.ndarray], column: str, episodes: int = SCORE_EPISODES
) -> tuple[float, int]:
    """A column's mean over the rows within the last `episodes`, and how many those hold."""
    counts = np.diff(table["episode"], prepend=0)
    recent = table["episode"] - counts >= table["episode"][-1] - episodes
    per_step = column.startswith("reward_per_step")
    weights = np.diff(table["env_steps"], prepend=0) if per_step else counts
    # A role whose agents never took part in a row has no figure there.
    mean = np.ma.average(np.ma.masked_invalid(table[column][recent]), weights=weights[recent])
    return float(np.ma.filled(mean, math.nan)), int(counts[recent].sum())
