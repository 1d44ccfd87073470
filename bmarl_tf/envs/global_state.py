"""PettingZoo's `state()`, which critics and mixers may see. It does not load TensorFlow."""

import logging
from typing import Any

import numpy as np
import pettingzoo

from bmarl_tf.envs.results import BadResultError

MAX_SIZE = 4096  # Beyond this it is a picture of the screen, which a dense layer would not read.

_log = logging.getLogger(__name__)


def is_defined(env: Any) -> bool:
    """Whether `env` has a `state` method of its own."""
    method = getattr(type(getattr(env, "unwrapped", env)), "state", None)
    return callable(method) and method not in (
        pettingzoo.ParallelEnv.state,
        pettingzoo.AECEnv.state,
    )


def _leaves(state: Any) -> list[np.ndarray]:
    if isinstance(state, dict):
        state = tuple(state[key] for key in sorted(state, key=str))
    if isinstance(state, tuple):
        return [leaf for part in state for leaf in _leaves(part)]
    return [np.ravel(np.asarray(state, np.float32))]


def keys(state: Any) -> tuple[str, ...]:
    """Those of a dictionary, in the order that it is flattened in."""
    return tuple(sorted(map(str, state))) if isinstance(state, dict) else ()


def flattened(state: Any, size: int | None = None) -> np.ndarray:
    """An array, or a dictionary or tuple of them, as float32 [size]; else a ValueError."""
    try:
        values = np.concatenate(_leaves(state))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise ValueError(f"the state is {state!r:.40}, not an array of finite numbers")
    if size not in (None, len(values)):
        raise ValueError(f"the state has {len(values)} numbers, not {size}")
    return values


def read(env: Any, size: int) -> np.ndarray:
    state = env.state()
    try:
        return flattened(state, size)
    except ValueError as error:
        raise BadResultError(f"{error}; mend state(), or give --global_state=false") from None


def useful_size(env: Any, observations: np.ndarray) -> int:
    """The size of the state of `env`, just reset, or 0 if it is not worth asking for.

    It is not if it only repeats the agents' flat `observations`, as in `mpe2`.
    """
    try:
        state = flattened(env.state())
    except NotImplementedError:
        return 0
    except ValueError as error:
        _log.warning("state() is not used, as %s", error)
        return 0
    if len(state) > MAX_SIZE:
        _log.warning("state() is not used, as it has over %s numbers", f"{MAX_SIZE:,}")
        return 0
    repeats = np.ptp(observations) > 0 and np.array_equal(np.sort(state), np.sort(observations))
    return 0 if repeats else len(state)
