"""Run folders with known curves, written without training."""

import numpy as np

from bmarl_tf import Config
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.metrics import Metrics, csv_line


def write(path, rewards, roles=("a",), **settings):
    """`rewards` is [episodes] or [episodes, roles], per step, in episodes of 25 steps."""
    rewards = np.reshape(rewards, (len(rewards), -1))
    config = Config(**{"episodes": len(rewards)} | settings)
    metrics, ones = Metrics(roles, config.log_every), np.ones((len(rewards), 1))
    steps = 25 * ones.repeat(len(roles), 1)
    records = np.hstack(
        [25 * ones, steps.sum(1, keepdims=True), rewards * steps, steps, ones.repeat(3, 1)]
    )
    for at in range(0, len(records), 100):
        metrics.add(records[at : at + 100], (at + 100) / 50)
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.write_config(config)
    folder.metrics.write_text(
        ",".join(metrics.columns) + "\n" + "".join(map(csv_line, metrics.rows))
    )
    return folder
