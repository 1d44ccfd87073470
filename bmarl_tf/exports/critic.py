"""The critic as one signature, for the whole team, with the batch first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.envs.actions import Actions
from bmarl_tf.envs.masks import MASK
from bmarl_tf.exports.agents import Agent
from bmarl_tf.networks import standalone
from bmarl_tf.run import Run

STATE = "state"


def _specs(agent: Agent, run: Run) -> dict[str, tf.TensorSpec]:
    prefix, more = f"{agent.key}_", dict[str, Any]()
    if run.critic.takes_actions:
        for suffix, part in standalone.named_parts(agent.spaces.actions).items():
            more["action" + suffix] = [None, *part.shape], standalone.exported_type(part)
    more |= {"present": ([None], "float32")} if run.config.outside else {}
    named = {prefix + name: tf.TensorSpec(*spec, prefix + name) for name, spec in more.items()}
    return agent.specs(prefix) | named


def _components(actions: Actions, given: dict[str, tf.Tensor]) -> tf.Tensor:
    """The row [batch, width] of the nearest action that the agent has."""
    found = {}
    for suffix, (part, span) in zip(standalone.named_parts(actions), actions.spans(), strict=True):
        values = tf.reshape(
            tf.cast(given["action" + suffix], tf.float32), [-1, span.stop - span.start]
        )
        found[span.start] = tf.cast(part.components(values, ops), tf.float32)
    row = tf.concat([found[start] for start in sorted(found)], 1)
    return row if actions.factored else tf.reduce_sum(row * np.float32(actions.strides), 1)[:, None]


def _own_inputs(agent: Agent, inputs: dict[str, tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
    """One agent's part of what `Critic.values` takes."""

    def padded(values: tf.Tensor, size: int) -> tf.Tensor:
        return tf.pad(values, [[0, 0], [0, size - values.shape[1]]])

    team, actions, prefix = run.team, agent.spaces.actions, f"{agent.key}_"
    given = {name.removeprefix(prefix): inputs[name] for name in _specs(agent, run)}
    observation = standalone.flat_observation(given, agent.spaces)
    ones = tf.ones_like(observation[:, :1])
    own = {"observation": padded(observation, team.obs_dim)}
    own["present"] = given.get("present", ones[:, 0]) > 0
    if not team.components:
        mask = given.get(MASK, ones * np.ones(actions.slots, "f"))
        own["legal"] = padded(standalone.legal_from(mask), team.actions)
    if "memory" in run.critic.inputs:
        own["memory"] = padded(given.get("memory", ones[:, :0]), run.team_policy.memory_size)
    if run.critic.takes_actions:
        own["components"] = padded(_components(actions, given), max(team.components, 1))
        own["action"] = tf.cast(own["components"][:, 0], tf.int32)
    return own


def signature(run: Run, agents: Sequence[Agent]) -> Any:
    def values(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = [_own_inputs(agent, inputs, run) for agent in agents]
        team = {name: tf.stack([part[name] for part in parts], 1) for name in parts[0]}
        figures = run.critic.values(team | {"global_state": inputs.get(STATE)})
        return {
            f"{agent.key}_{name}": own
            for index, agent in enumerate(agents)
            for name, own in figures.of(index, agent.spaces.actions.slots)._asdict().items()
        }

    specs = {k: v for agent in agents for k, v in _specs(agent, run).items()}
    if "global_state" in run.critic.inputs:
        specs[STATE] = tf.TensorSpec([None, run.team.state_size], name=STATE)
    return tf.function(values, autograph=False).get_concrete_function(**specs)
