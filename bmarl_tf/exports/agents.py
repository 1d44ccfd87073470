"""Each agent's policy under the names that an export gives it."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from bmarl_tf.envs.spaces import MASK, Spaces
from bmarl_tf.networks.standalone import action_table
from bmarl_tf.ops import distributions
from bmarl_tf.run import Run

TEAM_SIGNATURE, CRITIC_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY, "critic"
# Every tensor that a signature of the whole team may name after an agent.
_TENSORS = (
    *("observation", MASK, "memory", "present", "probabilities", "action", "greedy_action"),
    *("next_memory", "mean", "std", "probability_best"),
)
_LONGEST_KEY = 200  # so that it fits in a file's name


@dataclasses.dataclass(frozen=True)
class Agent:
    """Maps the tensors that `specs` names to probabilities and the environment's actions."""

    name: str
    key: str  # the name in letters, digits and underscores, for files and tensors
    signature: str
    spaces: Spaces
    policy: keras.Model

    def specs(self, prefix: str = "") -> dict[str, tf.TensorSpec]:
        named = {prefix + name: values.shape for name, values in self.policy.input.items()}
        return {name: tf.TensorSpec(shape, name=name) for name, shape in named.items()}

    def __call__(self, inputs: dict[str, tf.Tensor], prefix: str = "") -> dict[str, tf.Tensor]:
        outputs = dict(self.policy({name: inputs[prefix + name] for name in self.policy.input}))
        probabilities = outputs["probabilities"]
        # The raw op has no seed, so draws vary whatever the process has seeded.
        uniform = tf.raw_ops.RandomUniform(shape=tf.shape(probabilities[:, :1]), dtype=tf.float32)
        drawn = distributions.inverse_cdf(probabilities, uniform)
        outputs["action"] = tf.gather(action_table(self.spaces), drawn)
        return {prefix + name: values for name, values in outputs.items()}

    def description(self) -> dict[str, Any]:
        """What a client needs to build the inputs and read the outputs."""
        return {
            "key": self.key,
            "signature": self.signature,
            "inputs": {name: spec.shape[1] for name, spec in self.specs().items()},
            "observation": [
                {"path": leaf.path, "shape": leaf.shape, "size": leaf.size, "one_hot": leaf.ranges}
                for leaf in self.spaces.leaves
            ],
            "actions": self.spaces.table.tolist(),
        }


def keys_of(names: Sequence[str]) -> list[str]:
    """Plain words with which no two tensors or files are named alike, in any letter case."""
    keys = [re.sub(r"\W", "_", name, flags=re.ASCII)[:_LONGEST_KEY] for name in names]
    tensors = {f"{key}_{tensor}".lower() for key in keys for tensor in _TENSORS}
    if len(tensors) == len(keys) * len(_TENSORS) and all(key[:1].isalpha() for key in keys):
        return keys
    return [f"agent{index}_{key}" for index, key in enumerate(keys)]


def agents_of(run: Run, critic: bool) -> list[Agent]:
    """Agents that shared a network in training share it here."""
    team, agents = run.team, []
    reserved = {"", TEAM_SIGNATURE, "__saved_model_init_op", *[CRITIC_SIGNATURE] * critic}
    taken = reserved | set(team.agents)
    for name, key, spaces in zip(team.agents, keys_of(team.agents), team.spaces, strict=True):
        signature = name
        while name in reserved and signature in taken:
            signature = f"agent_{signature}"
        agents.append(Agent(name, key, signature, spaces, run.policy(name)))
    return agents
