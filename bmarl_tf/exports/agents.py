"""Each agent's policy under the names that an export gives it."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from typing import Any

import keras
import tensorflow as tf

from bmarl_tf.envs.masks import MASK
from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.networks import standalone
from bmarl_tf.ops import distributions
from bmarl_tf.run import Run

TEAM_SIGNATURE, CRITIC_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY, "critic"
# Every tensor that a signature of the whole team may name after an agent.
_TENSORS = (
    *("observation", MASK, "memory", "present", "probabilities", "action", "greedy_action"),
    *("next_memory", "mean", "std", "probability_best", "picture", "loc", "scale", "novelty"),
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
        named = {prefix + name: values for name, values in self.policy.input.items()}
        return {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in named.items()}

    def __call__(self, inputs: dict[str, tf.Tensor], prefix: str = "") -> dict[str, tf.Tensor]:
        outputs = dict(self.policy({name: inputs[prefix + name] for name in self.policy.input}))
        return {prefix + name: values for name, values in (outputs | self._drawn(outputs)).items()}

    def description(self) -> dict[str, Any]:
        """What a client needs to build the inputs and read the outputs."""
        actions, specs = self.spaces.actions, self.specs()
        pictures = {k: v for k, v in standalone.named_pictures(self.spaces).items() if k in specs}
        described = {
            "key": self.key,
            "signature": self.signature,
            "inputs": {
                k: x.shape[1:].as_list() if k in pictures else x.shape[1] for k, x in specs.items()
            },
            "observation": [
                {"path": leaf.path, "shape": leaf.shape, "size": leaf.size, "one_hot": leaf.ranges}
                for leaf in self.spaces.leaves
                if leaf not in pictures.values()
            ],
            "pictures": {name: leaf.path for name, leaf in pictures.items()},
            "parts": {
                f"action{suffix}": dataclasses.asdict(part)
                for suffix, part in standalone.named_parts(actions).items()
            },
        }
        if standalone.is_listed(actions):
            columns = [table.tolist() for table in actions.tables]
            described["actions"] = list(map(actions.nested, zip(*columns, strict=True)))
        return described

    def _drawn(self, outputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        actions, batch = self.spaces.actions, tf.shape(next(iter(outputs.values())))[0]
        listed, count = standalone.is_listed(actions), len(actions.sizes) + 2 * actions.continuous
        # The raw op has no seed, so draws vary whatever the process has seeded. It is the only
        # one, as converters merge those that are alike.
        uniform = tf.raw_ops.RandomUniform(shape=[batch, 1 if listed else count], dtype=tf.float32)
        if listed:
            number = distributions.inverse_cdf(outputs["probabilities"], uniform)
            return standalone.listed_actions(actions, number, "action")
        drawn = {}
        for suffix, (part, span) in zip(
            standalone.named_parts(actions), actions.spans(), strict=True
        ):
            own = uniform[:, span]
            if part.levels:
                blocks = distributions.blocks(outputs["probabilities" + suffix], part.sizes)
                quantiles = tf.split(own[..., None], [block.shape[1] for block in blocks], 1)
                components = tf.concat(list(map(distributions.inverse_cdf, blocks, quantiles)), 1)
            else:  # The Box–Muller transform.
                angle = 2 * math.pi * uniform[:, actions.continuous :][:, span]
                normal = tf.sqrt(-2 * tf.math.log(1 - own)) * tf.cos(angle)
                components = outputs["loc" + suffix] + outputs["scale" + suffix] * normal
            drawn["action" + suffix] = standalone.part_action(part, components)
        return drawn


def keys_of(names: Sequence[str], suffixes: Collection[str] = ("",)) -> list[str]:
    """Plain words with which no two tensors or files are named alike, in any letter case."""
    keys = [re.sub(r"\W", "_", name, flags=re.ASCII)[:_LONGEST_KEY] for name in names]
    own = {(tensor + suffix).lower() for tensor in _TENSORS for suffix in suffixes}
    tensors = {f"{key.lower()}_{tensor}" for key in keys for tensor in own}
    if len(tensors) == len(keys) * len(own) and all(key[:1].isalpha() for key in keys):
        return keys
    return [f"agent{index}_{key}" for index, key in enumerate(keys)]


def agents_of(run: Run, critic: bool, novelty: bool = False) -> list[Agent]:
    """Agents that shared a network in training share it here."""
    team, agents = run.team, []
    reserved = {"", TEAM_SIGNATURE, "__saved_model_init_op", *[CRITIC_SIGNATURE] * critic}
    taken = reserved | set(team.agents)
    suffixes = {""}
    for spaces in set(team.spaces):
        suffixes |= {k.removeprefix(standalone.PICTURE) for k in standalone.named_pictures(spaces)}
        suffixes |= standalone.named_parts(spaces.actions).keys()
    keys = keys_of(team.agents, suffixes)
    for name, key, spaces in zip(team.agents, keys, team.spaces, strict=True):
        signature = name
        while name in reserved and signature in taken:
            signature = f"agent_{signature}"
        agents.append(Agent(name, key, signature, spaces, run.policy(name, novelty)))
    return agents
