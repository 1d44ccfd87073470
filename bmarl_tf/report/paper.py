"""The figures that Du et al. report in their Tables 3, 4 and 5."""

import collections
import csv
from pathlib import Path

from bmarl_tf.report.grouping import Task

# Algorithm -> episode -> the score and its ±. Table 5 gives no episode, which here is 0.
Reported = dict[str, dict[int, tuple[float, float]]]


def reported(task: Task) -> Reported:
    """The paper's figures for the task's algorithms, if the paper has this very task."""
    found: Reported = collections.defaultdict(dict)
    ours = {group.algorithm for group in task.groups}
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            same = (row["env"], row["role"]) == (task.env, task.role or "all") and not task.variant
            # The paper's BMARL is the mark to beat, whether or not it was run.
            if same and row["algorithm"] in {*ours, "bmarl"}:
                figures = float(row["reward_per_step"]), float(row["std"])
                found[row["algorithm"]][int(row["episode"] or 0)] = figures
    return found
