import math

import numpy as np

from bmarl_tf.training.metrics import Metrics, csv_line, recent_mean


def test_a_row_by_hand():
    metrics = Metrics(["cat", "dog"], interval=2)
    # length, entropy, reward of cats and dogs, their steps, and the learner's three figures
    first = [10, 20, 30, -10, 30, 10, math.nan, math.nan, math.nan]
    second = [5, 10, 15, 25, 15, 5, 4, 6, math.nan]
    assert metrics.add(np.array([first]), 1.0) == []
    (row,) = metrics.add(np.array([second, second]), 2.5)
    assert csv_line(row) == "2,15,2.5,1,1,1,0.75,0.5,0,3,4,6,\n"
    assert csv_line(metrics.remainder(3.0)[0]) == "3,20,3,2,1,5,0,0.5,0,0,4,6,\n"


def test_the_recent_mean_weighs_a_short_last_row_by_its_length():
    table = {"episode": [100, 200, 250], "env_steps": [1000, 2000, 2500], "reward": [9, 1, 4]}
    table = {name: np.array(column) for name, column in table.items()}
    assert recent_mean(table, "reward", 150) == (2.0, 150)


def test_rows_of_format_1_keep_their_columns():
    metrics = Metrics(["a", "b"], 100)
    metrics.restore({"metrics/rows": np.arange(11.0)[None], "metrics/pending": np.zeros((0, 9))})
    row = dict(zip(metrics.columns, metrics.rows[0], strict=True))
    assert (row["entropy"], row["critic_loss"]) == (7, 8) and np.isnan(row["reward_std_b"])
