"""The one policy that training, acting, cross-play and exports use. N counts agents."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from bmarl_tf.envs.team import Team
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.ops import distributions
from bmarl_tf.state import Stateful

# AutoGraph, which a user's own `tf.function` turns on, has nothing to convert here and would warn.
_untouched = tf.autograph.experimental.do_not_convert


class Seat(NamedTuple):
    """How one agent plays."""

    actor: keras.Model  # with the inputs and outputs of `actors.actor`
    agent_id: int  # its place among the agents that share this actor
    # None draws from the softmax. A number takes the best action, or with that chance any.
    epsilon: tf.Variable | float | None = None

    @property
    def memory_size(self) -> int:
        inputs = self.actor.input
        return inputs["memory"].shape[-1] if "memory" in inputs else 0

    @property
    def last_action_at(self) -> int | None:
        """Where the memory holds the one-hot last action: after what the actor itself writes."""
        written = self.actor.output["next_memory"].shape[-1] if self.memory_size else 0
        return written if written < self.memory_size else None


class Choice(NamedTuple):
    action: tf.Tensor  # int32 [batch, N]; -1 for those who do not act
    log_prob: tf.Tensor  # [batch, N]
    entropy: tf.Tensor  # [batch, N]
    memory: tf.Tensor  # [batch, N, memory_size]; unchanged for those who do not act


class Policy(Stateful):
    """A Keras actor for each agent of `team`, matched by name. Agents may share one."""

    def __init__(self, team: Team, seats: Mapping[str, Seat]) -> None:
        ordered = [seats[agent] for agent in team.agents]
        self._sharing = Sharing(id(seat.actor) for seat in ordered)
        self.actors = [seat.actor for seat in self._sharing.per_network(ordered)]
        self._firsts: list[Seat] = self._sharing.per_network(ordered)
        self.team, self.seats = team, dict(zip(team.agents, ordered, strict=True))

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        return [weight for actor in self.actors for weight in actor.trainable_weights]

    @property
    def memory_size(self) -> int:
        return max(seat.memory_size for seat in self._firsts)

    def with_seats(self, other: "Policy", agents: Iterable[str]) -> "Policy":
        """The same, but `agents` play as in `other`."""
        return Policy(self.team, self.seats | {agent: other.seats[agent] for agent in agents})

    def with_epsilon(self, epsilon: float, agents: Iterable[str]) -> "Policy":
        """The same, but `agents` are greedy for an `epsilon` of 0, and random for 1."""
        changed = {agent: self.seats[agent]._replace(epsilon=epsilon) for agent in agents}
        return Policy(self.team, self.seats | changed)

    @_untouched
    def logits(
        self, observation: tf.Tensor, memory: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Raw [batch, N, obs_dim] and any memory -> [batch, N, actions] and the next memory."""
        sharing, batch = self._sharing, tf.shape(observation)[0]
        ids = np.array([seat.agent_id for seat in self.seats.values()], np.int32)
        memories = sharing.split(memory) if self.memory_size else [None] * sharing.networks
        logits, next_memories = [], []
        for seat, members, rows, kept in zip(
            self._firsts, sharing.members, sharing.split(observation), memories, strict=True
        ):
            inputs = {"observation": rows[:, : self.team.obs_dims[members[0]]]}
            if "agent_id" in seat.actor.input:
                inputs["agent_id"] = tf.tile(ids[members], [batch])
            if seat.memory_size:
                inputs["memory"] = kept[:, : seat.memory_size]  # type: ignore[index]
            outputs = seat.actor(inputs)
            logits.append(outputs["logits"])
            next_memories.append(outputs.get("next_memory", kept))
        size = self.memory_size
        return sharing.join(logits), sharing.join(next_memories, size) if size else memory

    @_untouched
    def __call__(
        self, observation: tf.Tensor, legal: tf.Tensor, memory: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """log π [batch, N, actions] under the masks `legal`, and the next memory."""
        logits, memory = self.logits(observation, memory)
        log_policy = distributions.log_policy(logits, legal)
        epsilons = [seat.epsilon for seat in self.seats.values()]
        if (greedy := np.array([epsilon is not None for epsilon in epsilons])).any():
            chances = tf.stack([0.0 if epsilon is None else epsilon for epsilon in epsilons])
            mixed = distributions.epsilon_greedy(logits, legal, chances[:, None])
            log_policy = tf.where(greedy[:, None], mixed, log_policy)
        return log_policy, memory

    def act(
        self,
        observation: tf.Tensor,
        legal: tf.Tensor,
        acting: tf.Tensor,
        memory: tf.Tensor,
        seed: tf.Tensor,
    ) -> Choice:
        """Draws an action for each agent that is `acting`, bool [batch, N]."""
        log_policy, next_memory = self(observation, legal, memory)
        action = tf.where(acting, distributions.sample(log_policy, seed), -1)
        return Choice(
            action,
            distributions.taken(log_policy, action),
            distributions.entropy(log_policy),
            self._after(action, memory, next_memory),
        )

    def unroll(
        self,
        observation: tf.Tensor,
        action: tf.Tensor,
        memory: tf.Tensor,
        restart: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits of L consecutive rows, [L, batch, N, actions], and the memory before each.

        `memory` [L, batch, N, size] is read where `restart` [L, batch] is set. Without `restart`
        it is that of the first row alone, [1, batch, N, size].
        """
        if not self.memory_size:
            logits, _ = self.logits(tf.reshape(observation, [-1, *observation.shape[2:]]))
            return tf.reshape(logits, [*action.shape, -1]), tf.zeros([*action.shape, 0])

        def step(carry: tuple, row: tuple) -> tuple:
            seen, taken, stored = row
            before = tf.where(stored[0][:, None, None], stored[1], carry[2]) if stored else carry[2]
            logits, written = self.logits(seen, before)
            outputs = logits, before, self._after(taken, before, written)
            return tuple(tf.ensure_shape(x, y.shape) for x, y in zip(outputs, carry, strict=True))

        blank = tf.zeros([*action.shape[1:], self.team.actions])
        rows = observation, action, () if restart is None else (restart, memory)
        return tf.scan(step, rows, (blank, memory[0], memory[0]))[:2]

    def _after(self, action: tf.Tensor, before: tf.Tensor, written: tf.Tensor) -> tf.Tensor:
        """The memory after `action` [batch, N]. It stands still for those who did not act."""
        places = [seat.last_action_at for seat in self.seats.values()]
        if any(places):
            offsets = tf.constant([self.memory_size if at is None else at for at in places])
            written += tf.one_hot(offsets + action, self.memory_size)
        return tf.where(action[..., None] >= 0, written, before)
