"""What an on-policy update reads, and the turns that outlast a round. C counts copies, N agents."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.team import Team
from bmarl_tf.ops.graphs import at_rows
from bmarl_tf.ops.turns import Phase
from bmarl_tf.state import Stateful

_TURN = ("observation", "legal", "memory", "action", "components", "log_prob")


class Samples(NamedTuple):
    """Each is [rows, batch, ...]."""

    observation: tf.Tensor
    legal: tf.Tensor
    memory: tf.Tensor
    action: tf.Tensor
    components: tf.Tensor
    log_prob: tf.Tensor
    advantage: tf.Tensor
    global_state: tf.Tensor
    phase: tf.Tensor
    target: tf.Tensor  # the scaled λ-return
    valued: tf.Tensor  # bool: the target is known
    restart: tf.Tensor  # bool [rows, batch]: the memory does not follow from the row before


class OpenTurns(Stateful):
    """Each agent's latest turn, so that a reward in a later trajectory still reaches its action."""

    def __init__(self, team: Team, copies: int, memory_size: int) -> None:
        agents, sizes = (copies, team.size), {"components": team.components, "memory": memory_size}
        blank = {name: tf.zeros([*agents, size]) for name, size in sizes.items()}
        blank["observation"] = np.zeros((*agents, team.row_size), team.row_dtype)
        blank |= {"legal": tf.ones([*agents, team.actions], tf.bool), "log_prob": tf.zeros(agents)}
        # These are int64, as TensorFlow keeps int32 variables off a GPU.
        blank |= {"action": np.full(agents, -1), "between": np.full(agents, Phase.UNSTARTED)}
        self.kept = {name: tf.Variable(values) for name, values in blank.items()}

    @property
    def between(self) -> tf.Tensor:
        """That of the last trajectory's `Turns`, [C, N]."""
        return self._read("between")

    def prepend(self, samples: Samples, between: tf.Tensor) -> Samples:
        """Puts the turns that were left open in a row before the first, and keeps the latest.

        Such a turn's advantage ended on the value of this trajectory's first row. What that row's
        return then adds is the rest of it.
        """
        first = Samples(*(values[0] for values in samples))
        still_open = first.valued & (first.phase != int(Phase.ACTING))
        turn = {name: self._read(name) for name in _TURN}
        turn["action"] = tf.where(still_open, turn["action"], -1)
        pairs = zip(first._replace(**turn, valued=tf.zeros_like(still_open)), samples, strict=True)
        samples = Samples(*(tf.concat([earlier[None], rest], 0) for earlier, rest in pairs))

        row = tf.range(samples.action.shape[0])
        latest = tf.reduce_max(tf.where(samples.action >= 0, row[:, None, None], 0), 0)
        turn = {name: at_rows(getattr(samples, name), latest[None])[0] for name in _TURN}
        for name, values in (turn | {"between": between}).items():
            self.kept[name].assign(tf.cast(values, self.kept[name].dtype))
        return samples._replace(restart=samples.restart | (row < 2)[:, None])

    def _read(self, name: str) -> tf.Tensor:
        values = self.kept[name].value()
        return tf.cast(values, tf.int32) if values.dtype == tf.int64 else values
