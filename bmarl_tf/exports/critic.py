"""The critic as one signature, for the whole team, with the batch first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.spaces import MASK
from bmarl_tf.exports.agents import Agent
from bmarl_tf.runs.run import Run


def _specs(agent: Agent, may_be_absent: bool) -> dict[str, tf.TensorSpec]:
    table, prefix = agent.table(), f"{agent.key}_"
    more = {"action": ([None, *table.shape[1:]], table.dtype)}
    more |= {"present": ([None], np.dtype("float32"))} if may_be_absent else {}
    named = {prefix + name: tf.TensorSpec(*spec, prefix + name) for name, spec in more.items()}
    return agent.specs(prefix) | named


def _padded(agent: Agent, inputs: dict[str, tf.Tensor], run: Run) -> list[tf.Tensor]:
    """One agent's part of what `Critic.values` takes. An action counts as the nearest known."""
    table, prefix = np.float32(agent.table()).reshape(len(agent.table()), -1), f"{agent.key}_"
    observation = tf.transpose(inputs[f"{prefix}observation"])
    given = tf.reshape(tf.cast(inputs[f"{prefix}action"], tf.float32), [-1, 1, table.shape[1]])
    action = tf.argmin(tf.reduce_sum(tf.abs(given - table), 2), 1, tf.int32)
    legal = agent.legal(inputs.get(prefix + MASK))[0] & (action >= 0)
    present = inputs.get(f"{prefix}present", tf.ones_like(action)) > 0
    return [
        tf.pad(observation, [[0, run.team.obs_dim - agent.spaces.obs_dim], [0, 0]]),
        tf.pad(legal, [[0, run.team.actions - len(table)], [0, 0]]),
        action,
        present,
    ]


def signature(run: Run, agents: Sequence[Agent]) -> Any:
    critic = run.critic

    def values(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = zip(*(_padded(agent, inputs, run) for agent in agents), strict=True)
        return {
            f"{agent.key}_{name}": tf.transpose(figures[index, : len(agent.spaces.table)])
            for name, figures in critic.values(*map(tf.stack, parts))._asdict().items()
            for index, agent in enumerate(agents)
        }

    specs = {k: v for agent in agents for k, v in _specs(agent, run.config.outside).items()}
    return tf.function(values, autograph=False).get_concrete_function(**specs)
