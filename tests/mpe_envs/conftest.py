"""Helpers that the tests of several grid worlds share."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats


@pytest.fixture
def state_of():
    def state_of(env, starts):
        """A state from one start for each world, or from one for all."""
        state, _ = env.reset(0)
        fields = [env.read_start(start) for start in starts]
        stacked = {name: np.stack([field[name] for field in fields], -1) for name in fields[0]}
        return state._replace(
            **{k: tf.broadcast_to(v, getattr(state, k).shape) for k, v in stacked.items()}
        )

    return state_of


@pytest.fixture
def assert_same_distribution():
    def check(ours, theirs):
        """A chi-squared test on each feature: two lists of samples of whole numbers."""
        for number, samples in enumerate(zip(ours, theirs, strict=True)):
            values = np.unique(np.concatenate(samples))
            counts = np.array([(sample[:, None] == values).sum(0) for sample in samples])
            # The test needs a few expected samples of each value, so rare ones are pooled.
            rare = counts.sum(0) * counts[1].sum() < 5 * counts.sum()
            table = np.column_stack([counts[:, ~rare], counts[:, rare].sum(1)])
            p = stats.chi2_contingency(table[:, table.any(0)]).pvalue
            assert p > 0.001 / len(ours), f"feature {number}: {values}, {counts}"

    return check
