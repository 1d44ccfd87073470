"""A batched environment's compiled functions, taking and giving NumPy arrays.

Calling into TensorFlow costs far more than a step does, and the cost grows with the
number of tensors. So a world travels as one column of a float32 matrix.
"""

import functools
import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from mpe_envs.env import BatchedEnv
from mpe_envs.scenario import Scenario
from mpe_envs.world import World


@functools.cache
def _first_process() -> int:
    return os.getpid()


def require_unforked() -> None:
    """XLA's threads do not survive a fork, and a child would wait on them for ever."""
    if _first_process() != os.getpid():
        raise RuntimeError(
            "this process was forked from one that had already reset an environment, which "
            "TensorFlow cannot survive; start workers with 'spawn', or use gymnasium.make_vec's "
            "default mode, which needs none"
        )


def _compile(function: Callable, *inputs: tf.TensorSpec) -> Callable:
    """`function` under XLA on the CPU, behind the cheapest call that TensorFlow offers."""
    traced = tf.function(function, jit_compile=True, autograph=False).get_concrete_function(*inputs)
    with tf.Graph().as_default() as graph, tf.device("/CPU:0"):
        feeds = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in inputs]
        results = tf.nest.flatten(traced(*feeds))
    # No GPU, whose memory belongs to the user's trainer, and no hand-over between threads.
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
    options = CallableOptions(feed=[x.name for x in feeds], fetch=[x.name for x in results])
    # The public `make_callable` spends three times the call's own cost in Python.
    call = tf.compat.v1.Session(graph=graph, config=config)._make_callable_from_options(options)
    return call if len(results) > 1 else lambda *arrays: call(*arrays)[0]


class Program:
    """Pure functions over packed worlds, float32 [rows, batch]."""

    def __init__(self, scenario: Scenario, batch_size: int) -> None:
        self.env = env = BatchedEnv(scenario, batch_size)
        self._layout = (
            tf.function(lambda: env.reset(0)[0]).get_concrete_function().structured_outputs
        )
        self._rows = [part.shape[:-1].num_elements() for part in tf.nest.flatten(self._layout)]
        worlds = tf.TensorSpec([sum(self._rows), batch_size])
        actions = tf.TensorSpec([batch_size, len(env.agents)], tf.int32)
        # seed -> worlds
        self.reset = _compile(
            lambda seed: self._pack(env.reset(seed)[0]), tf.TensorSpec([2], tf.int32)
        )
        # worlds -> observation [batch, agents, size]
        self.observe = _compile(lambda packed: env.observe(self._unpack(packed)), worlds)
        # worlds, actions -> worlds, observation, reward [batch, agents]
        self.step = _compile(self._step, worlds, actions)

    def pack(self, world: World) -> np.ndarray:
        """A world in NumPy arrays, as a matrix."""
        parts = [part.reshape(-1, part.shape[-1]) for part in tf.nest.flatten(world)]
        return np.concatenate(parts, dtype=np.float32)

    def unpack(self, packed: np.ndarray) -> World:
        """The reverse of `pack`."""
        parts = zip(
            np.split(packed, np.cumsum(self._rows)[:-1]), tf.nest.flatten(self._layout), strict=True
        )
        arrays = [rows.reshape(like.shape).astype(like.dtype.name) for rows, like in parts]
        return tf.nest.pack_sequence_as(self._layout, arrays)

    def _step(self, packed: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, ...]:
        world, timestep = self.env.step(self._unpack(packed), actions)
        return self._pack(world), timestep.observation, timestep.reward

    def _pack(self, world: World) -> tf.Tensor:
        parts = zip(tf.nest.flatten(world), self._rows, strict=True)
        batch = self.env.batch_size
        return tf.concat([tf.reshape(tf.cast(p, tf.float32), [n, batch]) for p, n in parts], 0)

    def _unpack(self, packed: tf.Tensor) -> World:
        parts = zip(tf.split(packed, self._rows), tf.nest.flatten(self._layout), strict=True)
        tensors = [tf.cast(tf.reshape(rows, like.shape), like.dtype) for rows, like in parts]
        return tf.nest.pack_sequence_as(self._layout, tensors)


@functools.lru_cache(maxsize=32)
def program(scenario: Scenario, batch_size: int) -> Program:
    """Shared by alike environments, which then compile once and hold nothing unpicklable."""
    return Program(scenario, batch_size)
