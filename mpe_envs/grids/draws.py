"""Random numbers from a key for each world.

TensorFlow's generators take one seed for a whole batch, and under XLA on a CPU they cost more
than all the rest of a reset. These hash a key and a counter instead.
"""

import tensorflow as tf

from mpe_envs.grids.ops import shift_right, stored


def _hash(key: tf.Tensor, counter: tf.Tensor) -> tf.Tensor:
    """int32 -> int32, by two rounds of MurmurHash3's finaliser."""

    def mix(bits: tf.Tensor) -> tf.Tensor:
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = (bits ^ shift_right(bits, shift)) * multiplier
        return bits ^ shift_right(bits, 16)

    # The finaliser maps zero to zero, so the counter gets an offset.
    stream = mix(tf.bitcast(counter, tf.uint32) + 0x9E3779B9)
    return tf.bitcast(mix(tf.bitcast(key, tf.uint32) ^ stream), tf.int32)


def world_keys(seed: tf.Tensor, batch: int) -> tf.Tensor:
    """A stateless seed, int32 [2] -> int32 [batch], all different."""
    return stored(_hash(_hash(seed[1], seed[0]), _hash(seed[0], seed[1]) + tf.range(batch)))


def uniform(keys: tf.Tensor, counter: tf.Tensor) -> tf.Tensor:
    """int32 `keys` and `counter`, which broadcast -> float32 in [0, 1)."""
    return tf.cast(_hash(keys, counter) & (2**24 - 1), tf.float32) / 2**24


def for_start(keys: tf.Tensor, counts: list[int]) -> list[tf.Tensor]:
    """A `uniform` [count, batch] for each count. Counters from zero up are left to the steps."""
    return tf.split(stored(uniform(keys, tf.range(-sum(counts), 0)[:, None])), counts)
