"""Finds all that an algorithm has learned, by walking its attributes."""

import collections
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.errors import UserError

Arrays = dict[str, np.ndarray]


class Stateful:
    """An object whose attributes go into checkpoints, also inside lists, tuples and dictionaries.

    Those are its Keras layers and optimizers, its variables, its NumPy generators and its other
    `Stateful`s, and the arrays and numbers under names that do not start with an underscore.
    """


class Slot(NamedTuple):
    value: Any
    assign: Callable[[Any], Any]
    learned: bool  # false for an optimizer's variables and for counters, which a new run restarts

    @property
    def is_variable(self) -> bool:
        return isinstance(self.value, keras.Variable | tf.Variable)


def _walk(
    value: Any, name: str, seen: set[int], public: bool = True, learned: bool = True
) -> Iterator:
    """Each name and `Slot` in `value`, less what is reached again and so is among the `seen`."""
    if isinstance(value, Stateful | keras.Variable | tf.Variable):
        if id(value) in seen:
            return
        seen.add(id(value))
    if isinstance(value, keras.Layer | keras.Optimizer):
        if not value.built:
            raise UserError(f"build {name} in the algorithm's __init__, so that it can be restored")
        layer = isinstance(value, keras.Layer)
        yield from _walk(
            list(value.weights if layer else value.variables), name, seen, public, layer
        )
    elif isinstance(value, keras.Variable | tf.Variable):
        yield name, Slot(value, value.assign, learned)
    elif isinstance(value, np.random.Generator):
        text = np.array(json.dumps(value.bit_generator.state))
        yield name, Slot(text, functools.partial(_reseed, value), False)
    elif isinstance(value, Stateful | dict | list | tuple | collections.deque):
        owner = vars(value) if isinstance(value, Stateful) else value
        for key, item in owner.items() if isinstance(owner, dict) else enumerate(owner):
            shown = not str(key).startswith("_") if isinstance(value, Stateful) else public
            is_array = isinstance(item, np.ndarray)
            if not (is_array or isinstance(item, np.generic | int | float)):
                yield from _walk(item, f"{name}/{key}", seen, shown, learned)
            elif shown and (is_array or not isinstance(owner, tuple)):
                yield f"{name}/{key}", Slot(item, functools.partial(_set, owner, key), is_array)


def _set(owner: Any, key: Any, value: np.ndarray) -> None:
    if isinstance(owner, tuple):
        owner[key][...] = value
    else:
        owner[key] = value.copy() if isinstance(owner[key], np.ndarray) else value.item()


def _reseed(rng: np.random.Generator, text: np.ndarray) -> None:
    rng.bit_generator.state = json.loads(str(text))


def slots(owner: Stateful, prefix: str = "algorithm") -> dict[str, Slot]:
    """Each piece of state once, under the first name that leads to it."""
    return dict(_walk(owner, prefix, set()))


def capture(found: Mapping[str, Slot]) -> Arrays:
    return {k: np.array(s.value.numpy() if s.is_variable else s.value) for k, s in found.items()}


def restore(targets: Mapping[str, Slot], state: Mapping[str, np.ndarray]) -> None:
    for name, slot in targets.items():
        if name not in state or (slot.is_variable and state[name].shape != tuple(slot.value.shape)):
            raise UserError(f"the checkpoint does not fit the algorithm's networks, at {name}")
        slot.assign(state[name])


def under(prefix: str, state: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays whose names start with `prefix` and a slash, without those."""
    start = f"{prefix}/"
    return {name.removeprefix(start): x for name, x in state.items() if name.startswith(start)}


def prefixed(**groups: Mapping[str, np.ndarray]) -> Arrays:
    """Merges dictionaries, putting each one's keyword and a slash before its keys."""
    return {f"{name}/{key}": x for name, group in groups.items() for key, x in group.items()}
