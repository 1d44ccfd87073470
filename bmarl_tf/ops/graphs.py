"""Turns a method into a TensorFlow graph."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def compiled(function: Callable[..., Any], xla: bool = True) -> Any:
    """`tf.function`, without AutoGraph."""
    # As a partial it is a function of its own. TensorFlow would otherwise take each new run's
    # first trace for a retrace of the same method, and warn.
    return tf.function(functools.partial(function), jit_compile=xla, autograph=False)
