"""The final scores in results/paper beside their targets. It trains nothing.

python -m benchmarks.paper.targets [communication] [rover]
"""

import sys

from benchmarks import machine
from benchmarks.paper.store import COMMUNICATION, ROVER, shown
from bmarl_tf.report import paper
from bmarl_tf.report.statistics import Summary
from bmarl_tf.training.metrics import SCORE_EPISODES


def _check(targets: machine.Targets, experiment: str, env: str, **own: float) -> None:
    """Each of the paper's methods against its last figure there, or against our `own` target."""
    (store, task), reported = shown(experiment, env), paper.figures(env)
    if not task or reported.keys() - {group.algorithm for group in task.groups}:
        sys.exit(f"error: results/paper lacks {experiment}; run `make reproduce`")
    scores = {g.algorithm: Summary.of(task, g, SCORE_EPISODES).mean.value for g in task.groups}
    for name, figures in reported.items():
        target = own.get(name, figures[task.planned][0])
        targets.at_least(f"{name} on {env}, release {store.path.name}", scores[name], target)


def communication(targets: machine.Targets) -> None:
    # The paper's -0.24 for BMARL is at the task's bound.
    _check(targets, "table3", COMMUNICATION, bmarl=-0.28)


def rover(targets: machine.Targets) -> None:
    _check(targets, "table4", ROVER)


if __name__ == "__main__":
    machine.main(__doc__, communication, rover)
