"""Finished runs in marl-eval's layout: environment, task, method, run, step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bmarl_tf.report.grouping import Task

STEPS = 20  # marl-eval wants the same number from every run


def layout(tasks: Sequence[Task], window: int) -> dict[str, Any]:
    """A task's methods are compared up to the length of the shortest."""
    data: dict[str, Any] = {}
    for task in tasks:
        if not (groups := [group for group in task.groups if group.finished]):
            continue
        ends = np.linspace(0, min(group.planned for group in groups), STEPS + 1)[1:]
        counts = np.mean([log.total("env_steps", ends) for g in groups for log in g.finished], 0)
        # marl-eval pools the tasks of an environment, which must not mix opposed sides.
        env = (
            task.env + (task.role and f"_{task.role}")
            if task.role or ":" in task.env
            else "mpe_envs"
        )
        methods = data.setdefault(env, {}).setdefault(task.title, {})
        for group in groups:
            for log in group.finished:
                reward = task.column(log)
                scores = [*log.means(reward, ends, ends[0]), log.means(reward, ends[-1], window)]
                *steps, last = (
                    {"reward_per_step": [] if np.isnan(x) else [float(x)]} for x in scores
                )
                run = {
                    f"step_{k + 1}": {"step_count": round(counts[k])} | step
                    for k, step in enumerate(steps)
                }
                seeds = methods.setdefault(group.label, {})
                seeds[f"seed_{log.settings['seed']}"] = run | {"absolute_metrics": last}
    return data
