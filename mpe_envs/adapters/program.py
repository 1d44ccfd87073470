"""A batched environment's compiled functions, taking and giving NumPy arrays.

Calling into TensorFlow costs far more than a step does, and the cost grows with the
number of tensors. So a world travels as one column of an int32 matrix, floats by their bits,
and a call's results come back as one array.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from mpe_envs.catalog import make
from mpe_envs.task import Task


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


def _to_bits(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.int32) if values.dtype == tf.bool else tf.bitcast(values, tf.int32)


def _from_bits(bits: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return bits != 0 if dtype == tf.bool else tf.bitcast(bits, dtype)


class _Compiled:
    """A function under XLA on the CPU, behind the cheapest public call that TensorFlow offers.

    A session takes longer to read its feeds than to run a step. So the graph has none, and
    fetches its arguments through `tf.numpy_function`.
    """

    def __init__(self, function: Callable[..., list[tf.Tensor]], *inputs: tf.TensorSpec) -> None:
        self._arguments: tuple[np.ndarray, ...] = ()
        self._lock = threading.Lock()
        self._results: list[tuple[slice, list[int], np.dtype]] = []

        @tf.function(jit_compile=True, autograph=False)
        def flat(*arguments: tf.Tensor) -> tf.Tensor:
            results, end = function(*arguments), 0
            for result in results:
                start, end = end, end + result.shape.num_elements()
                dtype = np.dtype(result.dtype.name)
                self._results.append((slice(start, end), result.shape.as_list(), dtype))
            return tf.concat([tf.reshape(_to_bits(result), [-1]) for result in results], 0)

        traced = flat.get_concrete_function(*inputs)
        with tf.Graph().as_default() as graph, tf.device("/CPU:0"):
            arguments = tf.numpy_function(lambda: self._arguments, [], [x.dtype for x in inputs])
            arguments = tf.nest.flatten(arguments)
            for argument, spec in zip(arguments, inputs, strict=True):
                argument.set_shape(spec.shape)
            output = traced(*arguments)
        # No GPU, whose memory belongs to the user's trainer, and no hand-over between threads.
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
        self._run = tf.compat.v1.Session(graph=graph, config=config).make_callable(output)

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        with self._lock:
            self._arguments = arguments
            try:
                bits = self._run()
            except tf.errors.UnknownError as error:
                # TensorFlow wraps a Ctrl-C that lands while it fetches the arguments.
                if "KeyboardInterrupt" in error.message:
                    raise KeyboardInterrupt from None
                raise
        return [bits[part].view(dtype).reshape(shape) for part, shape, dtype in self._results]


class Program:
    """Pure functions over packed worlds, int32 [rows, batch]."""

    def __init__(self, task: Task, batch_size: int) -> None:
        self.env = env = make(task, batch_size)
        self._layout = (
            tf.function(lambda: env.reset(0)[0]).get_concrete_function().structured_outputs
        )
        self._rows = [part.shape[:-1].num_elements() for part in tf.nest.flatten(self._layout)]
        worlds = tf.TensorSpec([sum(self._rows), batch_size], tf.int32)
        # seed -> worlds, observation [batch, agents, size]
        self.reset = _Compiled(self._reset, tf.TensorSpec([2], tf.int32))
        # worlds -> observation
        self.observe = _Compiled(lambda packed: [env.observe(self._unpack(packed))], worlds)
        # worlds, actions -> worlds, observation, reward [batch, agents], and int32 [2, batch]:
        # terminated and truncated
        self.step = _Compiled(self._step, worlds, env.action_spec)

    def unpack(self, packed: np.ndarray) -> Any:
        """Packed worlds as the environment's state, in NumPy arrays."""
        parts = zip(self._split(packed), tf.nest.flatten(self._layout), strict=True)
        arrays = [
            bits != 0 if like.dtype == tf.bool else bits.view(like.dtype.name)
            for bits, like in parts
        ]
        return tf.nest.pack_sequence_as(self._layout, arrays)

    def overwrite(self, packed: np.ndarray, fields: dict[str, Any]) -> None:
        """Gives every packed world the `fields` of `BatchedEnv.read_start`."""
        views = tf.nest.pack_sequence_as(self._layout, self._split(packed))
        for name, field in fields.items():
            for view, values in zip(
                *map(tf.nest.flatten, (getattr(views, name), field)), strict=True
            ):
                values = np.asarray(values)[..., None]
                view[...] = values if values.dtype == bool else values.view(np.int32)

    def _split(self, packed: np.ndarray) -> list[np.ndarray]:
        """A view of each leaf's bits, in the leaf's shape."""
        parts = np.split(packed, np.cumsum(self._rows)[:-1])
        layout = tf.nest.flatten(self._layout)
        return [rows.reshape(like.shape) for rows, like in zip(parts, layout, strict=True)]

    def _reset(self, seed: tf.Tensor) -> list[tf.Tensor]:
        state, timestep = self.env.reset(seed)
        return [self._pack(state), timestep.observation]

    def _step(self, packed: tf.Tensor, actions: tf.Tensor) -> list[tf.Tensor]:
        state, timestep = self.env.step(self._unpack(packed), actions)
        endings = tf.cast(tf.stack([timestep.terminated, timestep.truncated]), tf.int32)
        return [self._pack(state), timestep.observation, timestep.reward, endings]

    def _pack(self, state: Any) -> tf.Tensor:
        parts = zip(tf.nest.flatten(state), self._rows, strict=True)
        batch = self.env.batch_size
        return tf.concat([tf.reshape(_to_bits(part), [n, batch]) for part, n in parts], 0)

    def _unpack(self, packed: tf.Tensor) -> Any:
        parts = zip(tf.split(packed, self._rows), tf.nest.flatten(self._layout), strict=True)
        tensors = [_from_bits(tf.reshape(rows, like.shape), like.dtype) for rows, like in parts]
        return tf.nest.pack_sequence_as(self._layout, tensors)


@functools.lru_cache(maxsize=32)
def program(task: Task, batch_size: int) -> Program:
    """Shared by alike environments, which then compile once and hold nothing unpicklable."""
    return Program(task, batch_size)
