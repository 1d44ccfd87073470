"""The figures that Du et al. report in their Tables 3, 4 and 5."""

import collections
import csv
from pathlib import Path

from bmarl_tf.report.grouping import Task
from bmarl_tf.report.reading import STEPS

_EPISODE_STEPS = 25

# Algorithm -> episode -> the score and its ±. Table 5 gives no episode, which here is 0.
Reported = dict[str, dict[int, tuple[float, float]]]


def figures(env: str, role: str = "") -> Reported:
    found: Reported = collections.defaultdict(dict)
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if (row["env"], row["role"]) == (env, role or "all"):
                score = float(row["reward_per_step"]), float(row["std"])
                found[row["algorithm"]][int(row["episode"] or 0)] = score
    return found


def reported(task: Task) -> Reported:
    """Those of BMARL and of the task's algorithms, if the paper has this very task.

    Their episodes are turned into steps for a task that runs along steps.
    """
    shown = set() if task.variant else {"bmarl", *(group.algorithm for group in task.groups)}
    scale = _EPISODE_STEPS if task.axis == STEPS else 1
    return {
        name: {episode * scale: score for episode, score in own.items()}
        for name, own in figures(task.env, task.role).items()
        if name in shown
    }
