"""Each random number follows from the run's seed, a purpose and a counter.

No generator has state to save, so a resumed run draws what an unbroken one would.
"""

import contextlib
import enum
import random
from collections.abc import Iterator

import numpy as np


class Purpose(enum.IntEnum):
    WEIGHTS = 0
    ROLLOUT = 1
    REFIT = 2
    UPDATE = 3
    EVALUATE = 4
    VALIDATE = 5
    ACT = 6
    VIDEO = 7
    NOVELTY = 8


def generator(seed: int, purpose: Purpose, *counters: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *counters)))


def stateless(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Seeds for TensorFlow's stateless draws, int32 [*shape, 2]."""
    return rng.integers(2**31, size=(*shape, 2), dtype=np.int32)


@contextlib.contextmanager
def initial_weights(seed: int) -> Iterator[None]:
    """Seeds the Keras layers that are made in this block, which draw from Python's generator."""
    before = random.getstate()
    random.seed(int(generator(seed, Purpose.WEIGHTS).integers(2**63)))
    try:
        yield
    finally:
        random.setstate(before)
