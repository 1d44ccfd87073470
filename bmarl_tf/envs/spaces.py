"""An agent's Gymnasium spaces, as a flat observation and one choice among numbered actions.

These are plain data, so a run can act and be exported without its environment. What does
not fit a space raises a ValueError, to which the caller adds the agent and the step.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

MAX_ACTIONS = 4096
MASK = "action_mask"


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of an observation, reached by the keys of `path`."""

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    ranges: tuple[tuple[int, int], ...] = ()  # (first, count) of each number that is one-hot

    @property
    def size(self) -> int:
        return sum(count for _, count in self.ranges) or math.prod(self.shape)

    def flatten(self, observation: Any) -> np.ndarray:
        what = "observation" + "".join(f"[{key!r}]" for key in self.path)
        try:
            for key in self.path:
                observation = observation[key]
            values = np.asarray(observation, np.float64 if self.ranges else np.float32)
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"{what} is missing, or is not an array of numbers") from None
        if values.shape != self.shape:
            raise ValueError(f"{what} has shape {values.shape}, not {self.shape}")
        if not np.isfinite(values).all():
            raise ValueError(f"{what} is not finite")
        if not self.ranges:
            return values.ravel()
        flat, offset = np.zeros(self.size, np.float32), 0
        for value, (first, count) in zip(values.ravel().tolist(), self.ranges, strict=True):
            if value % 1 or not first <= value < first + count:
                raise ValueError(f"{what} holds {value:g}, outside {first} to {first + count - 1}")
            flat[offset + int(value) - first] = 1
            offset += count
        return flat


@dataclasses.dataclass(frozen=True)
class Spaces:
    """What one agent sees and does. Its actions are all combinations of `levels`, in order."""

    leaves: tuple[Leaf, ...]
    levels: tuple[tuple[float, ...], ...]  # the values of each component of the action
    action_shape: tuple[int, ...] = ()
    action_dtype: str = "int64"

    @classmethod
    def plain(cls, obs_dim: int, n_actions: int) -> "Spaces":
        """A vector in, and a number from 0 out."""
        return cls((Leaf((), (obs_dim,)),), (tuple(range(n_actions)),))

    @classmethod
    def of(cls, observation: gymnasium.Space, action: gymnasium.Space, bins: int) -> "Spaces":
        if not (leaves := tuple(_leaves(observation, ()))):
            raise ValueError(f"observation space {observation} holds nothing to observe")
        return cls(leaves, _levels(action, bins), action.shape or (), str(action.dtype))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Spaces":
        leaves = tuple(Leaf(*map(_tuples, leaf.values())) for leaf in data["leaves"])
        return cls(leaves, *map(_tuples, list(data.values())[1:]))

    @functools.cached_property
    def obs_dim(self) -> int:
        return sum(leaf.size for leaf in self.leaves)

    @functools.cached_property
    def table(self) -> np.ndarray:
        """The environment's action for each number, [actions, *action_shape]."""
        combinations = np.array(list(itertools.product(*self.levels)), self.action_dtype)
        return combinations.reshape(-1, *self.action_shape)

    def action(self, number: int) -> Any:
        return self.table[number].copy() if self.action_shape else self.table[number].item()

    def number(self, action: Any) -> int:
        """The inverse of `action`."""
        table, given = self.table.reshape(len(self.table), -1), np.ravel(action)
        if given.size == table.shape[1] and given.dtype.kind in "biuf":
            slack = 1e-4 * np.ptp(table, axis=0) * (table.dtype.kind == "f")
            if (matches := (np.abs(table - given) <= slack).all(1)).any():
                return int(matches.argmax())
        raise ValueError(f"action {action!r} is not one of its own; it has {self}")

    def flatten(self, observation: Any) -> np.ndarray:
        """float32 [obs_dim], as `gymnasium.spaces.flatten` gives it, less any action mask."""
        # PettingZoo's own tutorial wraps an observation so without saying so in its space.
        if isinstance(observation, Mapping) and MASK in observation and not self.leaves[0].path:
            observation = observation.get("observation")
        return np.concatenate([leaf.flatten(observation) for leaf in self.leaves])

    def legal(self, mask: Any) -> np.ndarray:
        """bool [actions], from a mask over all actions, or from one mask per component."""
        sizes, count = [len(values) for values in self.levels], len(self.table)
        if len(sizes) > 1 and np.shape(mask[:1])[1:]:
            parts = [np.ravel(part) for part in mask]
        elif len(sizes) > 1 and np.size(mask) == sum(sizes):
            if sum(sizes) == count:
                raise ValueError(f"{MASK} is ambiguous; give a tuple of one mask per component")
            parts = np.split(np.ravel(mask), np.cumsum(sizes)[:-1])
        else:
            parts, sizes = [np.ravel(mask)], [count]
        if [len(part) for part in parts] != sizes:
            raise ValueError(f"{MASK} has sizes {[len(part) for part in parts]}, not {sizes}")
        if not all(((part == 0) | (part == 1)).all() for part in parts):
            raise ValueError(f"{MASK} holds something other than 0 and 1")
        # Where nothing is allowed the first is taken, as Gymnasium's `sample` does.
        allowed = [part == 1 if part.any() else np.arange(len(part)) == 0 for part in parts]
        return np.ravel(functools.reduce(np.logical_and.outer, allowed))

    def __str__(self) -> str:
        first, last = self.table[[0, -1]].tolist()
        return f"observation [{self.obs_dim}] and {len(self.table)} actions ({first} to {last})"


def mask_in(container: Any) -> Any:
    """The action mask in an observation or an info, if there is one."""
    return container.get(MASK) if isinstance(container, Mapping) else None


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _ranges(space: gymnasium.Space) -> tuple[tuple[int, int], ...]:
    if isinstance(space, gymnasium.spaces.Discrete):
        return ((int(space.start), int(space.n)),)
    if isinstance(space, gymnasium.spaces.MultiDiscrete):
        return tuple(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    return ()


def _leaves(space: gymnasium.Space, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    kinds = gymnasium.spaces
    if isinstance(space, kinds.Dict | kinds.Tuple):
        parts = space.items() if isinstance(space, kinds.Dict) else enumerate(space)
        for key, part in parts:
            if path or key != MASK:
                yield from _leaves(part, (*path, key))
    elif isinstance(space, kinds.Box | kinds.MultiBinary | kinds.Discrete | kinds.MultiDiscrete):
        yield Leaf(path, tuple(map(int, space.shape or ())), _ranges(space))
    else:
        raise ValueError(
            f"observation space {space} has no fixed size; use Box, Discrete, MultiDiscrete or "
            "MultiBinary, or a Dict or Tuple of them"
        )


def _levels(space: gymnasium.Space, bins: int) -> tuple[tuple[float, ...], ...]:
    levels: list[Any]
    if isinstance(space, gymnasium.spaces.Box):
        if not bins:
            raise ValueError(
                f"action space {space} is continuous; give --action_bins=5, say, to choose "
                "among five evenly spaced values of each component"
            )
        if not space.is_bounded():
            raise ValueError(f"action space {space} is unbounded; give it finite bounds")
        grid = np.linspace(space.low.ravel(), space.high.ravel(), bins, dtype=space.dtype)
        levels = [np.unique(values).tolist() for values in grid.T]
    elif isinstance(space, gymnasium.spaces.MultiBinary):
        levels = [range(2)] * math.prod(space.shape)
    elif not (levels := [range(first, first + count) for first, count in _ranges(space)]):
        raise ValueError(
            f"action space {space} is not supported; use Discrete, MultiDiscrete for several "
            "choices at once, MultiBinary or Box"
        )
    if (count := math.prod(map(len, levels))) > MAX_ACTIONS:
        raise ValueError(
            f"action space {space} makes {count:,} combinations, and the limit is "
            f"{MAX_ACTIONS:,}; use fewer action_bins, or split it among several agents"
        )
    return tuple(map(tuple, levels))
