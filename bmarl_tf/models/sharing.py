"""Which agents use which network, and the layout that lets them share one product."""

import itertools
import math

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.team import Team


class Sharing:
    """A network per agent, or one for the agents of a role whose spaces agree.

    Neighbouring agents with one network form a block, whose batches lie side by side:
    [N, ..., K] folds to [G, ..., K'], where G counts blocks and K' = K * N / G. Networks
    and losses work on folded tensors. Without sharing, a block is one agent.
    """

    def __init__(self, team: Team, by_role: bool) -> None:
        self.agents = team.size
        kinds = zip(team.roles, team.spaces, strict=True) if by_role else team.agents
        numbers: dict[object, int] = {}
        self.owner = np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds])
        self.networks = int(self.owner.max()) + 1
        self._block = math.gcd(*(len(list(run)) for _, run in itertools.groupby(self.owner)))
        self.block_owner = self.owner[:: self._block]

    @classmethod
    def single(cls) -> "Sharing":
        """One network, which takes a tensor of any number of blocks."""
        return cls(Team.plain(["team"], ["team"], [1], [1]), by_role=False)

    def identities(self) -> np.ndarray:
        """One-hot [N, places]: each agent's place among those of its network, if any share."""
        place = np.tril(self.owner[:, None] == self.owner, -1).sum(1)
        return np.eye(place.max() + 1, place.max() and place.max() + 1, dtype=np.float32)[place]

    def fold(self, values: tf.Tensor) -> tf.Tensor:
        """[N, ..., K] -> [G, ..., K']."""
        agents, *middle, _ = values.shape
        blocks = agents // self._block
        apart = tf.reshape(values, [blocks, self._block, math.prod(middle), -1])
        return tf.reshape(tf.transpose(apart, [0, 2, 1, 3]), [blocks, *middle, -1])

    def unfold(self, values: tf.Tensor) -> tf.Tensor:
        """[G, ..., K'] -> [N, ..., K]."""
        blocks, *middle, _ = values.shape
        apart = tf.reshape(values, [blocks, math.prod(middle), self._block, -1])
        return tf.reshape(tf.transpose(apart, [0, 2, 1, 3]), [self.agents, *middle, -1])

    def for_blocks(self, weights: tf.Tensor) -> tf.Tensor:
        """Each block's copy of its network's weights: [networks, ...] -> [G, ...]."""
        if len(self.block_owner) == self.networks:
            return tf.convert_to_tensor(weights)
        # A product, because the gradient of a gather is sparse and Adam wants it dense.
        return tf.tensordot(tf.one_hot(self.block_owner, self.networks), weights, 1)

    def pool(self, values: tf.Tensor) -> tf.Tensor:
        """For each agent, the sum over all agents of its network: [N, ...] -> [N, ...]."""
        return tf.gather(
            tf.math.unsorted_segment_sum(values, self.owner, self.networks), self.owner
        )
