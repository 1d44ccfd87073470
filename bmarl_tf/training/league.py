"""Earlier versions of the policy, which play a share of a zero-sum game's episodes."""

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.networks.policy import Choice, Policy
from bmarl_tf.state import Arrays

VERSIONS = 16
_EVERY = 4  # rounds between the versions that may be kept
# The first version plays at random, and so reaches positions that no good player would.
_FIRST_SHARE = 0.5


class League:
    """Plays like `policy`, but in every other copy one side meets an earlier version.

    A policy that meets only itself forgets how to beat what it no longer plays.
    """

    def __init__(self, policy: Policy, copy: Policy, copies: int) -> None:
        """`copy` has the same networks with weights of its own, for the earlier versions."""
        team = policy.team
        self.memory_size = policy.memory_size
        seats = {a: seat._replace(actor=copy.seats[a].actor) for a, seat in policy.seats.items()}
        self._earlier, self._policy = Policy(team, seats), policy
        self._versions = [np.zeros((VERSIONS, *w.shape), w.dtype) for w in _weights(policy)]
        sides, index = np.array([team.groups[side] for side in team.sides]), np.arange(copies)
        # bool [copies, N]
        self.earlier_seats = ~sides[index // 2 % len(sides)] & (index % 2 == 1)[:, None]

    def state(self) -> Arrays:
        return {f"league/{i}": kept.copy() for i, kept in enumerate(self._versions)}

    def restore(self, saved: Arrays) -> None:
        self._versions = [saved[f"league/{i}"].copy() for i in range(len(self._versions))]

    def start_round(self, number: int, rng: np.random.Generator) -> None:
        """Keeps the first version and a uniform sample of the others, and seats one of those."""
        count = number // _EVERY + 1
        place = count - 1 if count <= VERSIONS else rng.integers(1, count)
        if number % _EVERY == 0 and place < VERSIONS:
            for kept, weight in zip(self._versions, _weights(self._policy), strict=True):
                kept[place] = weight.numpy()
        chosen = 0 if rng.random() < _FIRST_SHARE else rng.integers(min(count, VERSIONS))
        for kept, weight in zip(self._versions, _weights(self._earlier), strict=True):
            weight.assign(kept[chosen])

    def act(self, *arguments: tf.Tensor) -> Choice:
        """As `Policy.act`."""

        def seated(earlier: tf.Tensor, now: tf.Tensor) -> tf.Tensor:
            seats = self.earlier_seats
            return tf.where(seats[..., None] if now.shape.rank > 2 else seats, earlier, now)

        return Choice(*map(seated, self._earlier.act(*arguments), self._policy.act(*arguments)))


def _weights(policy: Policy) -> list[keras.Variable]:
    return [weight for actor in policy.actors for weight in actor.weights]
