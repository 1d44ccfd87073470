"""The figures that a report can show of a run, and how each is averaged."""

from collections.abc import Iterable
from typing import NamedTuple

from bmarl_tf.report import metrics_csv
from bmarl_tf.report.reading import EPISODES, STEPS, Log


class Measure(NamedTuple):
    column: str
    label: str  # for an axis or a heading
    weights: str = EPISODES
    deviation: str = ""  # the column of its deviation between episodes; only scores have one
    short: str = ""  # a score's name at the start of a caption


RETURN = Measure("reward_per_episode", "return per agent", EPISODES, "return_std", "Return")
REWARD_PER_STEP = Measure(
    "reward_per_step", "reward per agent per step", STEPS, "reward_std", "Reward per step"
)
ENTROPY = Measure("entropy", "policy entropy in nats", STEPS)
_TEAM_RETURN = Measure("team_reward_per_episode", "team return")
_LENGTH = Measure("episode_length", "episode length")


def of_episodes(logs: Iterable[Log]) -> list[Measure]:
    """Return, team return, length and each info number, where any of `logs` has the column."""
    names = {name for log in logs for name in log.columns}
    infos = (Measure(name, name) for name in sorted(metrics_csv.infos(names)))
    return [
        measure for measure in (RETURN, _TEAM_RETURN, _LENGTH, *infos) if measure.column in names
    ]
