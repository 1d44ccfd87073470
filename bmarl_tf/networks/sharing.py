"""Which agents use which network. Its methods also take Keras' symbolic tensors."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.envs.team import Team


class Sharing:
    """Agents with equal `kinds` share a network, which takes their rows as one batch."""

    def __init__(self, kinds: Iterable[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self.owner = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds])
        self.networks = len(numbers)
        self.members = [np.flatnonzero(self.owner == network) for network in range(self.networks)]
        self.membership = np.eye(self.networks, dtype=np.float32)[self.owner].T  # [networks, N]
        self._order = np.concatenate(self.members)
        self._shuffled = bool((np.diff(self._order) < 0).any())

    @classmethod
    def of(cls, team: Team, by_role: bool) -> "Sharing":
        """A network per agent, or one for the agents of a role whose spaces agree."""
        if not by_role:
            return cls(team.agents)
        if team.shares_across_roles:
            return cls(team.spaces)
        return cls(zip(team.roles, team.spaces, strict=True))

    def per_network(self, values: Sequence[Any]) -> list[Any]:
        """From a value per agent, that of each network's first agent."""
        return [values[members[0]] for members in self.members]

    def split(self, values: tf.Tensor) -> list[tf.Tensor]:
        """[batch, N, ...] -> for each network, [batch · its agents, ...]."""
        if self._shuffled:
            values = ops.take(values, self._order.tolist(), axis=1)
        edges = np.cumsum([len(members) for members in self.members])[:-1].tolist()
        parts = ops.split(values, edges, axis=1) if edges else [values]
        return [ops.reshape(part, (-1, *values.shape[2:])) for part in parts]

    def join(self, parts: Sequence[tf.Tensor], width: int = 0) -> tf.Tensor:
        """For each network [rows, size] -> [batch, N, the largest size, or `width`], padded."""
        width, blocks = max(width, *(part.shape[-1] for part in parts)), []
        for part, members in zip(parts, self.members, strict=True):
            padding = width - part.shape[-1]
            padded = ops.pad(part, [[0, 0], [0, padding]]) if padding else part
            blocks.append(ops.reshape(padded, (-1, len(members), width)))
        joined = ops.concatenate(blocks, 1) if len(blocks) > 1 else blocks[0]
        if self._shuffled:
            return ops.take(joined, np.argsort(self._order).tolist(), axis=1)
        return joined

    def apply(self, networks: Sequence[Callable[..., Any]], *inputs: tf.Tensor) -> tf.Tensor:
        """Calls each network on its own agents' rows. [batch, N, ...] -> [batch, N, size]."""
        rows = zip(networks, *map(self.split, inputs), strict=True)
        return self.join([network(*own) for network, *own in rows])
