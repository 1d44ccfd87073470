"""The critic as one signature, for the whole team, with the batch first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.spaces import MASK
from bmarl_tf.exports.agents import Agent
from bmarl_tf.networks.standalone import action_table, legal_from
from bmarl_tf.run import Run

STATE = "state"


def _specs(agent: Agent, run: Run) -> dict[str, tf.TensorSpec]:
    table, prefix = action_table(agent.spaces), f"{agent.key}_"
    more = (
        {"action": ([None, *table.shape[1:]], table.dtype)} if "action" in run.critic.inputs else {}
    )
    more |= {"present": ([None], np.dtype("float32"))} if run.config.outside else {}
    named = {prefix + name: tf.TensorSpec(*spec, prefix + name) for name, spec in more.items()}
    return agent.specs(prefix) | named


def _own_inputs(agent: Agent, inputs: dict[str, tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
    """One agent's part of what `Critic.values` takes. An action counts as the nearest known."""

    def given(name: str, otherwise: Any = None) -> Any:
        return inputs.get(f"{agent.key}_{name}", otherwise)

    def padded(values: tf.Tensor, size: int) -> tf.Tensor:
        return tf.pad(values, [[0, 0], [0, size - values.shape[1]]])

    table = np.float32(agent.spaces.table).reshape(len(agent.spaces.table), -1)
    ones = tf.ones_like(given("observation")[:, :1])
    own = {
        "observation": padded(given("observation"), run.team.obs_dim),
        "legal": padded(legal_from(given(MASK, ones * np.ones(len(table), "f"))), run.team.actions),
        "present": given("present", ones[:, 0]) > 0,
    }
    if "memory" in run.critic.inputs:
        own["memory"] = padded(given("memory", ones[:, :0]), run.team_policy.memory_size)
    if "action" in run.critic.inputs:
        action = tf.reshape(tf.cast(given("action"), tf.float32), [-1, 1, table.shape[1]])
        own["action"] = tf.argmin(tf.reduce_sum(tf.abs(action - table), 2), 1, tf.int32)
    return own


def signature(run: Run, agents: Sequence[Agent]) -> Any:
    def values(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = [_own_inputs(agent, inputs, run) for agent in agents]
        team = {name: tf.stack([part[name] for part in parts], 1) for name in parts[0]}
        figures = run.critic.values(team | {"global_state": inputs.get(STATE)})
        return {
            f"{agent.key}_{name}": own
            for index, agent in enumerate(agents)
            for name, own in figures.of(index, len(agent.spaces.table))._asdict().items()
        }

    specs = {k: v for agent in agents for k, v in _specs(agent, run).items()}
    if "global_state" in run.critic.inputs:
        specs[STATE] = tf.TensorSpec([None, run.team.state_size], name=STATE)
    return tf.function(values, autograph=False).get_concrete_function(**specs)
