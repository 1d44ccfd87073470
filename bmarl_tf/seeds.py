"""Stateless seeds: each random number follows from the run's seed, a purpose and a counter.

No generator has state to save, so a resumed run draws what an unbroken one would.
"""

import enum

import numpy as np
import tensorflow as tf


class Purpose(enum.IntEnum):
    ACTOR_WEIGHTS = 0
    ROLLOUT = 1
    REFIT = 2
    UPDATE = 4
    EVALUATE = 5
    ACT = 6
    CRITIC_WEIGHTS = 7
    VIDEO = 8
    HEAD_WEIGHTS = 9
    MIXER_WEIGHTS = 10


def derive(seed: int, purpose: Purpose, counter: int) -> tf.Tensor:
    """A stateless seed, int32 [2]."""
    words = np.random.SeedSequence(seed, spawn_key=(purpose, counter)).generate_state(2)
    return tf.constant(words.view(np.int32))


def split(seed: tf.Tensor, count: int = 2) -> list[tf.Tensor]:
    """Independent stateless seeds from one, inside compiled code."""
    return tf.unstack(tf.random.split(seed, count))
