"""Each agent's policy on its own, at its true sizes, with the batch first."""

import dataclasses
import re
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs.spaces import MASK, Spaces
from bmarl_tf.models import categorical
from bmarl_tf.models.actor import Actor, RecurrentActor, make_actor
from bmarl_tf.models.layers import named_weights
from bmarl_tf.models.policy import Policy
from bmarl_tf.models.scaling import standardise
from bmarl_tf.models.sharing import Sharing
from bmarl_tf.runs.run import Run


@dataclasses.dataclass(frozen=True)
class Agent:
    """Maps the tensors that `specs` names to probabilities and the environment's actions."""

    name: str
    key: str  # the name in letters, digits and underscores, for files and tensors
    spaces: Spaces
    masked: bool
    actor: Actor | RecurrentActor
    mean: np.ndarray
    deviation: np.ndarray
    identity: np.ndarray

    def specs(self, prefix: str = "") -> dict[str, tf.TensorSpec]:
        sizes = {
            "observation": self.spaces.obs_dim,
            MASK: self.masked * len(self.spaces.table),
            "memory": self.actor.memory_size,
        }
        named = {prefix + name: size for name, size in sizes.items() if size}
        return {name: tf.TensorSpec([None, size], name=name) for name, size in named.items()}

    def __call__(self, inputs: dict[str, tf.Tensor], prefix: str = "") -> dict[str, tf.Tensor]:
        def batch_last(values: tf.Tensor) -> tf.Tensor:
            return tf.transpose(values)[None]

        seen = standardise(inputs[f"{prefix}observation"], self.mean, self.deviation)
        batch = tf.shape(seen)[0]
        if self.identity.size:
            seen = tf.concat([seen, tf.tile(self.identity[None], [batch, 1])], axis=1)
        legal = self.legal(inputs.get(prefix + MASK))
        memory = batch_last(inputs[f"{prefix}memory"]) if self.actor.memory_size else None
        log_policy, memory = self.actor.act(batch_last(seen), legal, memory)
        # The raw op has no seed, so draws vary whatever the process has seeded.
        uniform = tf.raw_ops.RandomUniform(shape=[1, batch], dtype=tf.float32)
        outputs = {
            "probabilities": tf.transpose(tf.exp(log_policy)[0]),
            "action": tf.gather(self.table(), categorical.sample(log_policy, uniform)[0]),
            "greedy_action": tf.gather(self.table(), tf.argmax(log_policy[0], axis=0)),
        }
        if memory is not None:
            outputs["next_memory"] = tf.transpose(memory[0])
        return {prefix + name: values for name, values in outputs.items()}

    def legal(self, mask: tf.Tensor | None) -> tf.Tensor:
        """[batch, actions] -> bool [1, actions, batch], or everything if there is no mask."""
        if mask is None:
            return np.ones([1, len(self.spaces.table), 1], bool)
        legal = tf.transpose(mask)[None] > 0
        # With nothing allowed the first action is taken, as in training.
        first = np.arange(legal.shape[1])[:, None] == 0
        return legal | (first & ~tf.reduce_any(legal, axis=1, keepdims=True))

    def table(self) -> np.ndarray:
        table = self.spaces.table
        return table.astype(np.float32 if table.dtype.kind == "f" else np.int64)

    def description(self) -> dict[str, Any]:
        """What a client needs to build the inputs and read the outputs."""
        return {
            "key": self.key,
            "inputs": {name: spec.shape[1] for name, spec in self.specs().items()},
            "observation": [
                {"path": leaf.path, "shape": leaf.shape, "size": leaf.size, "one_hot": leaf.ranges}
                for leaf in self.spaces.leaves
            ],
            "actions": self.spaces.table.tolist(),
        }


def _cut_out(policy: Policy, index: int, spaces: Spaces) -> Actor | RecurrentActor:
    """The network of agent `index` alone, without the padding."""
    padded, places = policy.scaler.mean.shape[1], policy.scaler.identities.shape[1]
    actor = make_actor(policy.config, Sharing.single(), spaces.obs_dim + places, len(spaces.table))
    stacked = named_weights(policy.actor)
    for name, weight in named_weights(actor).items():
        own = stacked[name].numpy()[policy.sharing.owner[index], : weight.shape[1]]
        if name == "first/kernel":
            own = np.delete(own, slice(spaces.obs_dim, padded), axis=1)
        weight.assign(own[None])
    return actor


def agents_of(run: Run) -> list[Agent]:
    """Agents that shared a network in training share it here."""
    team, agents = run.team, []
    keys = [re.sub(r"\W", "_", name, flags=re.ASCII) for name in team.agents]
    if len({key.lower() for key in keys}) < len(keys) or not all(k[:1].isalpha() for k in keys):
        keys = [f"agent{index}_{key}" for index, key in enumerate(keys)]
    actors: dict[tuple[Policy, int], Actor | RecurrentActor] = {}
    for index, (policy, spaces) in enumerate(zip(run.policies, team.spaces, strict=True)):
        if (network := (policy, policy.sharing.owner[index])) not in actors:
            actors[network] = _cut_out(policy, index, spaces)
        name, identity = team.agents[index], policy.scaler.identities[index]
        mean, deviation = (x.numpy()[index, : spaces.obs_dim] for x in policy.scaler.standardiser())
        agents.append(
            Agent(
                name,
                keys[index],
                spaces,
                name in team.masks,
                actors[network],
                mean,
                deviation,
                identity,
            )
        )
    return agents
