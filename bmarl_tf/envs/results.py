"""Checks what a Python environment's `reset` and `step` return, and says what to change."""

import contextlib
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bmarl_tf.errors import EnvError

EVERYONE = "__all__"  # RLlib's key for the end of the episode


class BadResultError(EnvError):
    """The caller adds the step and the episode to the message."""


def unpack_reset(result: Any) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise BadResultError(
            "reset returned one value, as in the old API of Gym and PettingZoo; "
            "make it `return observations, infos`"
        )
    return result


def unpack_step(result: Any) -> Any:
    count = len(result) if isinstance(result, tuple | list) else 1
    if count != 5:
        old = ", as in the old API of Gym and PettingZoo, whose `dones` is now two" * (count == 4)
        raise BadResultError(
            f"step returned {count} value{'s' * (count != 1)}{old}; "
            "make it `return observations, rewards, terminations, truncations, infos`"
        )
    return result


def require_by_agent(**results: Any) -> None:
    for name, result in results.items():
        if not isinstance(result, Mapping):
            example = {"infos": "{}", "rewards": "reward", "observations": "observation"}
            raise BadResultError(
                f"{name} is {result!r:.40}, not a dictionary by agent; return "
                f"{{agent: {example.get(name, 'flag')} for agent in agents}}"
            )


def reward_of(agent: Any, rewards: Mapping) -> float:
    if agent not in rewards:
        raise BadResultError(f"{agent} acted, but has no entry in rewards")
    reward, value = rewards[agent], math.nan
    if isinstance(reward, float) and abs(reward) < 1e38:  # The usual case, made quick.
        return reward
    with contextlib.suppress(TypeError, ValueError):
        if (values := np.asarray(reward, np.float32)).size != 1:
            raise BadResultError(
                f"{agent}'s reward has shape {values.shape}; return one number for each agent, "
                "such as a weighted sum"
            )
        value = values.item()
    if not math.isfinite(value):
        raise BadResultError(f"{agent}'s reward is {reward!r}, not a finite number")
    return value


def flagged(flags: Mapping, name: str) -> set[Any]:
    """The keys of `flags`, the terminations or the truncations, whose flag is set."""
    try:
        return {agent for agent, flag in flags.items() if flag}
    except ValueError:
        raise BadResultError(f"{name} holds an array; give each agent True or False") from None


def info_numbers(infos: Iterable[tuple[Any, Any]]) -> dict[str, float]:
    """The mean over agents of each finite number or flag in their infos, by a plain word."""
    found: dict[str, list[float]] = {}
    for owner, info in infos:
        for key, value in info.items() if isinstance(info, Mapping) else [(owner, info)]:
            single = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
            if isinstance(single, numbers.Real | np.bool_) and math.isfinite(single):
                found.setdefault(re.sub(r"\W", "_", str(key).lower()), []).append(float(single))
    return {name: math.fsum(values) / len(values) for name, values in sorted(found.items())}
