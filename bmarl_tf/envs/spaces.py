"""An agent's Gymnasium spaces, as a flat observation and its `Actions`.

These are plain data, so a run can act and be exported without its environment. What does
not fit a space raises a ValueError, to which the caller adds the agent and the step.
"""

import dataclasses
import functools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from bmarl_tf.envs.actions import Actions, ranges_of
from bmarl_tf.envs.masks import MASK
from bmarl_tf.envs.nests import Path, at, from_lists, parts_of, spelled

SHORTEST_SIDE = 16  # of a picture


@dataclasses.dataclass(frozen=True)
class Leaf:
    """One array of an observation, reached by the keys of `path`."""

    path: Path
    shape: tuple[int, ...]
    ranges: tuple[tuple[int, int], ...] = ()  # (first, count) of each number that is one-hot
    picture: str = ""  # its type, if it is one

    @functools.cached_property
    def size(self) -> int:
        return sum(count for _, count in self.ranges) or math.prod(self.shape)

    @property
    def is_bytes(self) -> bool:
        return self.picture == "uint8"

    @property
    def stored_bytes(self) -> int:
        return self.size * (1 if self.is_bytes else 4)

    def flatten(self, observation: Any) -> np.ndarray:
        """[size], as uint8 for a picture of that type, and as float32 otherwise."""
        try:
            given = at(observation, self.path)
            as_is = self.is_bytes and getattr(given, "dtype", None) == np.uint8
            values = np.asarray(given, None if as_is else "d" if self.ranges else "f")
        except (LookupError, TypeError, ValueError):
            raise self._error("is missing, or is not an array of numbers") from None
        if values.shape != self.shape:
            raise self._error(f"has shape {values.shape}, not {self.shape}")
        if not (as_is or np.isfinite(values).all()):
            raise self._error("is not finite")
        if self.is_bytes and not as_is:
            if (values != values.clip(0, 255).round()).any():
                raise self._error("is declared as uint8, but is not whole numbers from 0 to 255")
            values = values.astype(np.uint8)
        if not self.ranges:
            return values.ravel()
        flat, offset = np.zeros(self.size, np.float32), 0
        for value, (first, count) in zip(values.ravel().tolist(), self.ranges, strict=True):
            if value % 1 or not first <= value < first + count:
                raise self._error(f"holds {value:g}, outside {first} to {first + count - 1}")
            flat[offset + int(value) - first] = 1
            offset += count
        return flat

    def _error(self, fault: str) -> ValueError:
        return ValueError(f"{spelled('observation', self.path)} {fault}")


@dataclasses.dataclass(frozen=True)
class Spaces:
    """What one agent sees and does."""

    leaves: tuple[Leaf, ...]
    actions: Actions

    @classmethod
    def plain(cls, obs_dim: int, n_actions: int) -> "Spaces":
        """A vector in, and a number from 0 out."""
        return cls((Leaf((), (obs_dim,)),), Actions.plain(n_actions))

    @classmethod
    def of(
        cls,
        observation: gymnasium.Space,
        action: gymnasium.Space,
        bins: int = 0,
        factored: bool = False,
    ) -> "Spaces":
        if not (leaves := tuple(_leaves(observation))):
            raise ValueError(f"observation space {observation} holds nothing to observe")
        return cls(leaves, Actions.of(action, bins, factored))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Spaces":
        leaves = tuple(Leaf(*map(from_lists, leaf.values())) for leaf in data["leaves"])
        return cls(leaves, Actions.from_json(data["actions"]))

    @functools.cached_property
    def obs_dim(self) -> int:
        return sum(leaf.size for leaf in self.leaves)

    @functools.cached_property
    def obs_bytes(self) -> int:
        return sum(leaf.stored_bytes for leaf in self.leaves)

    def fits(self, other: "Spaces") -> bool:
        """Whether they are equal but for being pictures, which a run of format 2 does not know."""
        plain = (
            [dataclasses.replace(leaf, picture="") for leaf in s.leaves] for s in (self, other)
        )
        return operator.eq(*plain) and self.actions == other.actions

    def spans(self) -> Iterator[tuple[Leaf, slice]]:
        """Each leaf, with its place in the flat observation."""
        end = 0
        for leaf in self.leaves:
            yield leaf, slice(end, end := end + leaf.size)

    def flatten(self, observation: Any, packed: bool = False) -> np.ndarray:
        """float32 [obs_dim], as `gymnasium.spaces.flatten` gives it, less any action mask.

        If `packed`, it is each leaf's bytes instead, uint8 [obs_bytes].
        """
        # PettingZoo's own tutorial wraps an observation so without saying so in its space.
        if not self.leaves[0].path and isinstance(observation, Mapping) and MASK in observation:
            observation = observation.get("observation")
        flat = [leaf.flatten(observation) for leaf in self.leaves]
        if packed:
            return np.concatenate([values.view(np.uint8) for values in flat])
        return np.concatenate(flat, dtype=np.float32)

    def __str__(self) -> str:
        return f"observation [{self.obs_dim}] and {self.actions}"


def plane_of(shape: tuple[int, ...]) -> int:
    """The axis of a picture's height, which its width follows. The others are its channels."""
    return max(range(len(shape) - 1), key=lambda axis: min(shape[axis : axis + 2]))


def _is_picture(space: gymnasium.Space) -> bool:
    """Two axes of floats are more often a table of things, whose order means nothing."""
    shape = space.shape or ()
    if not isinstance(space, gymnasium.spaces.Box) or len(shape) < 3 - (space.dtype == np.uint8):
        return False
    return min(shape[plane_of(shape) :][:2]) >= SHORTEST_SIDE


def _leaves(space: gymnasium.Space) -> Iterator[Leaf]:
    kinds = gymnasium.spaces
    for path, own in parts_of(space):
        if path[:1] == (MASK,) or isinstance(own, kinds.Dict | kinds.Tuple):
            continue
        if not isinstance(
            own, kinds.Box | kinds.MultiBinary | kinds.Discrete | kinds.MultiDiscrete
        ):
            raise ValueError(
                f"{spelled('observation space', path)} {own!s:.60} has no fixed size; use Box, "
                "Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them"
            )
        shape = tuple(map(int, own.shape or ()))
        yield Leaf(path, shape, ranges_of(own), str(own.dtype) * _is_picture(own))
