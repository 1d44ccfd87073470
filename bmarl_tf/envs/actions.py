"""An agent's action space, as discrete choices and continuous components.

A policy gives a row of components: the index of each choice, then an unbounded number for each
continuous entry. This turns such rows into the environment's actions and back. Methods that take
`xp` work with NumPy, `jax.numpy` or `keras.ops`. It does not load TensorFlow.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from bmarl_tf.envs.nests import Path, at, from_lists, nested, parts_of

MAX_COMBINATIONS = 4096  # of several choices that are taken as one
MAX_OUTPUTS = 65_536
_FAR = 1e30  # A bound beyond this stands for none.
NEAR_ONE = 1 - 1e-6


@dataclasses.dataclass(frozen=True)
class Part:
    """One array of an action, reached by the keys of `path`. It has `levels`, or else bounds."""

    path: Path
    shape: tuple[int, ...]
    dtype: str
    levels: tuple[tuple[float, ...], ...] = ()  # the values that each entry may take
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels))

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @functools.cached_property
    def bounded(self) -> np.ndarray:
        """Whether each continuous entry has both bounds, and so passes through a tanh."""
        return (np.array(self.low) > -_FAR) & (np.array(self.high) < _FAR)

    def values(self, components: Any, xp: Any = np) -> Any:
        """Its own components [rows, entries] -> [rows, *shape], not yet in its `dtype`."""
        if self.levels:
            # Keras would make a BiasAdd of a sum, and LiteRT has none for integers.
            values = xp.take(self._levels, xp.subtract(components, -self._starts), axis=0)
        else:
            centre, reach, low, high = self._affine
            unit = xp.where(self.bounded, xp.tanh(components), components)
            values = xp.minimum(xp.maximum(unit * reach + centre, low), high)
            values = values if self.is_float else xp.round(values)
        return xp.reshape(values, (-1, *self.shape))

    def components(self, values: Any, xp: Any = np) -> Any:
        """float32 [rows, entries] -> the components of the nearest action that it has."""
        if self.levels:
            most = max(self.sizes)
            grid = np.array([(*own, *own[-1:] * (most - len(own))) for own in self.levels], "f")
            return xp.argmin(xp.abs(xp.expand_dims(values, -1) - grid), -1)
        centre, reach, _, _ = self._affine
        unit = (values - centre) / np.maximum(reach, np.float32(1e-30))
        return xp.where(self.bounded, xp.arctanh(xp.clip(unit, -NEAR_ONE, NEAR_ONE)), unit)

    @functools.cached_property
    def _levels(self) -> np.ndarray:
        return np.concatenate(self.levels).astype(self.dtype if self.is_float else np.int64)

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *self.sizes[:-1]], dtype=np.int32)

    @functools.cached_property
    def _affine(self) -> np.ndarray:
        """The centre, the reach and the bounds, in float32 and rounded inwards."""
        low, high = np.array([self.low, self.high])
        start = np.clip(0, np.minimum(low + 1, high), np.maximum(high - 1, low))
        middle = np.where(self.bounded, [(low + high) / 2, (high - low) / 2], [start, 1 + 0 * low])
        if not self.is_float:
            limits = np.iinfo("int8" if self.dtype == "bool" else self.dtype)
            low, high = np.clip([low, high], max(limits.min, -(2**24)), min(limits.max, 2**24))
        near = np.array([low, high], np.float32)
        outside = np.array([near[0] < low, near[1] > high])
        return np.array([*middle, *np.where(outside, np.nextafter(near, near[::-1]), near)], "f")


@dataclasses.dataclass(frozen=True)
class Actions:
    """Unless they are `factored`, the entries are one choice among all their combinations."""

    parts: tuple[Part, ...]
    factored: bool = False
    tuples: tuple[Path, ...] = ()  # the paths that lead to a tuple, and not to a dictionary

    @classmethod
    def plain(cls, count: int) -> "Actions":
        """A number from 0."""
        return cls((Part((), (), "int64", (tuple(range(count)),)),))

    @classmethod
    def of(cls, space: gymnasium.Space, bins: int = 0, factored: bool = False) -> "Actions":
        """They are factored if that is asked for, or if they cannot be numbered."""
        found = list(parts_of(space))
        parts = tuple(_part(path, own, bins) for path, own in found if not _is_nest(own))
        if not (parts := tuple(part for part in parts if part.levels or part.low)):
            raise ValueError(f"action space {space} holds nothing to choose")
        tuples = tuple(path for path, own in found if isinstance(own, gymnasium.spaces.Tuple))
        numbered = cls(parts, False, tuples)
        several = len(numbered.sizes) > 1 and (factored or not numbered.has_table)
        actions = cls(parts, several or bool(numbered.continuous), tuples)
        if actions.outputs > MAX_OUTPUTS:
            raise ValueError(
                f"action space {space} needs more than the limit of {MAX_OUTPUTS:,} outputs; "
                "split it into a MultiDiscrete, or among several agents"
            )
        return actions

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Actions":
        parts = tuple(Part(*map(from_lists, part.values())) for part in data["parts"])
        return cls(parts, data["factored"], from_lists(data["tuples"]))

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """The values of each discrete entry."""
        return tuple(size for part in self.parts for size in part.sizes)

    @functools.cached_property
    def choices(self) -> tuple[int, ...]:
        """The options of each choice that the policy makes."""
        return self.sizes if self.factored else (math.prod(self.sizes),)

    @functools.cached_property
    def bounded(self) -> np.ndarray:
        """bool [continuous]."""
        return np.concatenate([part.bounded for part in self.parts])

    @property
    def continuous(self) -> int:
        return len(self.bounded)

    @functools.cached_property
    def width(self) -> int:
        """Of a row of components."""
        return len(self.choices) + self.continuous

    @functools.cached_property
    def slots(self) -> int:
        """Of a mask: one for each option, then one for each continuous component."""
        return sum(self.choices) + self.continuous

    @property
    def outputs(self) -> int:
        """Of an actor: the logits, then the means, then the logarithms of the deviations."""
        return self.slots + self.continuous

    @property
    def is_nested(self) -> bool:
        return bool(self.parts[0].path)

    @functools.cached_property
    def has_table(self) -> bool:
        """Whether all actions can be listed."""
        few = len(self.sizes) == 1 or math.prod(self.sizes) <= MAX_COMBINATIONS
        return few and not self.continuous

    @property
    def strides(self) -> np.ndarray:
        """What each entry's index adds to the number of a combination."""
        return np.cumprod([1, *self.sizes[:0:-1]])[::-1]

    @functools.cached_property
    def indices(self) -> np.ndarray:
        """Each entry's index in each combination, int32 [combinations, entries]."""
        numbers = np.arange(math.prod(self.sizes))[:, None]
        return (numbers // self.strides % self.sizes).astype(np.int32)

    @functools.cached_property
    def tables(self) -> list[np.ndarray]:
        """Each part's value in each combination, [combinations, *shape]."""
        return [p.values(self.indices[:, span]).astype(p.dtype) for p, span in self.spans()]

    def spans(self) -> Iterator[tuple[Part, slice]]:
        """Each part, with its place in a factored row."""
        starts = [len(self.sizes), 0]
        for part in self.parts:
            start, discrete = starts[bool(part.levels)], bool(part.levels)
            starts[discrete] += len(part.levels or part.low)
            yield part, slice(start, starts[discrete])

    def decode(self, rows: np.ndarray) -> list[Any]:
        """The environment's action for each of `rows` of components. A number is a row of one."""
        if self.factored:
            rows = rows.astype(np.float32)
            own = (
                (p, rows[:, span].astype(int) if p.levels else rows[:, span])
                for p, span in self.spans()
            )
            arrays = [part.values(components).astype(part.dtype) for part, components in own]
        else:
            arrays = [table[rows[:, 0].astype(int)] for table in self.tables]
        # Gymnasium wants an array for a Box of any shape, and takes a number for the rest.
        columns = [
            [x[i, ...] for i in range(len(x))] if part.shape or part.low else x.tolist()
            for part, x in zip(self.parts, arrays, strict=True)
        ]
        return list(map(self.nested, zip(*columns, strict=True))) if self.is_nested else columns[0]

    def encode(self, action: Any) -> np.ndarray:
        """The row that `decode` turns into `action`, float32 [width]."""
        row = np.zeros((1, len(self.sizes) + self.continuous), np.float32)
        try:
            for part, span in self.spans():
                given = np.reshape(np.float32(at(action, part.path)), (1, span.stop - span.start))
                row[:, span] = own = part.components(given)
                known = part._levels if part.levels else part._affine[1]
                slack = 1e-4 * np.abs(known).max() * part.is_float
                np.testing.assert_allclose(part.values(own).ravel(), given[0], 1e-6, slack, False)
        except (AssertionError, LookupError, TypeError, ValueError):
            raise ValueError(f"action {action!r} is not one of its own; it has {self}") from None
        return row[0] if self.factored else (row @ self.strides).astype("f")

    def nested(self, values: Sequence[Any]) -> Any:
        """A value for each part, in the structure of the space."""
        if not self.is_nested:
            return values[0]
        return nested([part.path for part in self.parts], values, self.tuples)

    def __str__(self) -> str:
        if self.factored:
            counts = {"discrete choice": len(self.sizes), "continuous component": self.continuous}
            return " and ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n)
        ends = (self.nested([table[i].tolist() for table in self.tables]) for i in (0, -1))
        return "{} actions ({} to {})".format(self.slots, *ends)


def ranges_of(space: gymnasium.Space) -> tuple[tuple[int, int], ...]:
    """The first value and the count of each entry of a Discrete or a MultiDiscrete."""
    if isinstance(space, gymnasium.spaces.Discrete):
        return ((int(space.start), int(space.n)),)
    if isinstance(space, gymnasium.spaces.MultiDiscrete):
        return tuple(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
    return ()


def _is_nest(space: gymnasium.Space) -> bool:
    return isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple)


def _part(path: Path, space: gymnasium.Space, bins: int) -> Part:
    levels: list[Any]
    if isinstance(space, gymnasium.spaces.Box):
        if not bins:
            # An integer type has no infinity. Beyond 2**24 a float32 no longer counts in ones.
            far = _FAR if space.dtype.kind == "f" else 2**24
            bounds = (np.ravel(x).astype(float) for x in (space.low, space.high))
            low, high = (
                tuple(np.where(abs(x) < far, x, np.sign(x) * _FAR).tolist()) for x in bounds
            )
            return Part(path, space.shape, str(space.dtype), (), low, high)
        if not space.is_bounded():
            raise ValueError(f"action space {space} is unbounded, so it cannot be cut into bins")
        grid = np.linspace(space.low.ravel(), space.high.ravel(), bins, dtype=space.dtype)
        levels = [np.unique(values).tolist() for values in grid.T]
    elif isinstance(space, gymnasium.spaces.MultiBinary):
        levels = [range(2)] * math.prod(space.shape)
    elif not (levels := [range(first, first + count) for first, count in ranges_of(space)]):
        raise ValueError(
            f"action space {space} is not supported; use Discrete, MultiDiscrete, MultiBinary or "
            "Box, or a Dict or Tuple of them"
        )
    # One more than the limit is enough to be refused, and a billion would not fit in memory.
    kept = tuple(tuple(values[: MAX_OUTPUTS + 1]) for values in levels)
    return Part(path, space.shape or (), str(space.dtype), kept)
