"""The critic as one signature, for the whole team, with the batch first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.spaces import MASK
from bmarl_tf.exports.agents import Agent
from bmarl_tf.networks.standalone import action_table, legal_from
from bmarl_tf.run import Run


def _specs(agent: Agent, may_be_absent: bool) -> dict[str, tf.TensorSpec]:
    table, prefix = action_table(agent.spaces), f"{agent.key}_"
    more = {"action": ([None, *table.shape[1:]], table.dtype)}
    more |= {"present": ([None], np.dtype("float32"))} if may_be_absent else {}
    named = {prefix + name: tf.TensorSpec(*spec, prefix + name) for name, spec in more.items()}
    return agent.specs(prefix) | named


def _padded(agent: Agent, inputs: dict[str, tf.Tensor], run: Run) -> list[tf.Tensor]:
    """One agent's part of what `Critic.values` takes. An action counts as the nearest known."""
    table, prefix = (
        np.float32(agent.spaces.table).reshape(len(agent.spaces.table), -1),
        f"{agent.key}_",
    )
    given = tf.reshape(tf.cast(inputs[f"{prefix}action"], tf.float32), [-1, 1, table.shape[1]])
    distance = tf.reduce_sum(tf.abs(given - table), 2)
    action = tf.argmin(distance, 1, tf.int32)
    legal = legal_from(inputs.get(prefix + MASK, tf.ones_like(distance)))
    return [
        tf.pad(
            inputs[f"{prefix}observation"], [[0, 0], [0, run.team.obs_dim - agent.spaces.obs_dim]]
        ),
        tf.pad(legal, [[0, 0], [0, run.team.actions - len(table)]]),
        action,
        inputs.get(f"{prefix}present", tf.ones_like(action)) > 0,
    ]


def signature(run: Run, agents: Sequence[Agent]) -> Any:
    critic = run.critic

    def values(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = zip(*(_padded(agent, inputs, run) for agent in agents), strict=True)
        return {
            f"{agent.key}_{name}": figures[:, index, : len(agent.spaces.table)]
            for name, figures in critic.values(*(tf.stack(part, 1) for part in parts))
            ._asdict()
            .items()
            for index, agent in enumerate(agents)
        }

    specs = {k: v for agent in agents for k, v in _specs(agent, run.config.outside).items()}
    return tf.function(values, autograph=False).get_concrete_function(**specs)
