"""One agent's policy as a Keras model of its own, which needs nothing of this library."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.envs.actions import Actions, Part
from bmarl_tf.envs.masks import MASK
from bmarl_tf.envs.nests import Path
from bmarl_tf.envs.spaces import Leaf, Spaces
from bmarl_tf.networks.action_distributions import mean_and_deviation
from bmarl_tf.networks.policy import Seat
from bmarl_tf.ops import distributions

OBSERVATION, PICTURE = "observation", "picture"


def suffixes(paths: Sequence[Path]) -> list[str]:
    """What follows a tensor's name for each path: `_gear`. They are numbered if two are alike."""
    words = [re.sub(r"\W", "_", "".join(f"_{key}" for key in p), flags=re.ASCII) for p in paths]
    alike = len({word.lower() for word in words}) < len(words)
    return [f"_{index}{word}" for index, word in enumerate(words)] if alike else words


def named_parts(actions: Actions) -> dict[str, Part]:
    """Each part, by the suffix of its tensors."""
    return dict(zip(suffixes([part.path for part in actions.parts]), actions.parts, strict=True))


def named_pictures(spaces: Spaces) -> dict[str, Leaf]:
    """The leaves that may be uint8 inputs of their own, by name."""
    leaves = [leaf for leaf in spaces.leaves if leaf.is_bytes]
    names = (PICTURE + suffix for suffix in suffixes([leaf.path for leaf in leaves]))
    return dict(zip(names, leaves, strict=True))


def is_listed(actions: Actions) -> bool:
    """Whether there is one mask and one probability for each combination."""
    return not actions.factored or (actions.has_table and not actions.is_nested)


def exported_type(part: Part) -> str:
    return "float32" if part.is_float else "int64"


def legal_from(mask: tf.Tensor) -> tf.Tensor:
    """float32 [..., actions] -> bool. With nothing allowed the first is, as in training."""
    nothing = ops.max(mask, -1, keepdims=True) <= 0
    return ops.logical_or(mask > 0, ops.logical_and(nothing, np.arange(mask.shape[-1]) == 0))


def flat_observation(inputs: Mapping[str, tf.Tensor], spaces: Spaces) -> tf.Tensor:
    """float32 [batch, obs_dim], from the "observation" and any pictures among `inputs`."""
    pictures = {leaf: name for name, leaf in named_pictures(spaces).items() if name in inputs}
    if not pictures:
        return inputs[OBSERVATION]
    pieces, end = [], 0
    for leaf in spaces.leaves:
        if leaf in pictures:
            pieces.append(ops.reshape(ops.cast(inputs[pictures[leaf]], "float32"), (-1, leaf.size)))
        else:
            pieces.append(inputs[OBSERVATION][:, end : (end := end + leaf.size)])
    return _joined(pieces)


def listed_actions(actions: Actions, number: tf.Tensor, name: str) -> dict[str, tf.Tensor]:
    """Each part of the combinations `number` [batch], as the tensor `name` with its suffix."""
    parts = zip(named_parts(actions).items(), actions.tables, strict=True)
    return {
        name + suffix: ops.take(table.astype(exported_type(part)), number, axis=0)
        for (suffix, part), table in parts
    }


def part_action(part: Part, components: tf.Tensor) -> tf.Tensor:
    return ops.cast(part.values(components, ops), exported_type(part))


def standalone_policy(seat: Seat, spaces: Spaces, masked: bool, flat: bool = False) -> keras.Model:
    """The tensors of docs/deployment.md, but for a drawn "action".

    If `flat`, pictures are part of the "observation" like any other numbers.
    """
    actions, pictures = spaces.actions, {} if flat else named_pictures(spaces)
    sizes = {OBSERVATION: spaces.obs_dim - sum(leaf.size for leaf in pictures.values())}
    if masked and is_listed(actions):
        sizes[MASK] = len(actions.indices)
    elif masked:
        sizes |= {MASK + suffix: sum(part.sizes) for suffix, part in named_parts(actions).items()}
    sizes["memory"] = seat.memory_size
    inputs = {name: keras.Input((size,), name=name) for name, size in sizes.items() if size}
    inputs |= {k: keras.Input(leaf.shape, dtype="uint8", name=k) for k, leaf in pictures.items()}

    given = {OBSERVATION: flat_observation(inputs, spaces)}
    given |= {"memory": inputs["memory"]} if seat.memory_size else {}
    if "agent_id" in seat.actor.input:
        given["agent_id"] = ops.zeros_like(given[OBSERVATION][:, 0], "int32") + seat.agent_id
    outputs = dict(seat.actor(given))
    logits, greedy = outputs.pop("logits"), seat.epsilon is not None
    if not is_listed(actions):
        return keras.Model(
            inputs, outputs | _by_part(actions, logits, inputs, greedy), name="policy"
        )
    if actions.factored:  # A combination's logit is the sum of its entries'.
        slots = actions.indices + np.cumsum([0, *actions.sizes[:-1]])
        logits = ops.sum(ops.take(logits, slots.T.astype(np.int32), axis=1), 1)
    outputs["probabilities"], best = _choice(logits, inputs.get(MASK), greedy)
    if seat.last_action_at:
        last = ops.one_hot(best, logits.shape[-1])
        outputs["next_memory"] = ops.concatenate([outputs["next_memory"], last], -1)
    return keras.Model(
        inputs, outputs | listed_actions(actions, best, "greedy_action"), name="policy"
    )


def _by_part(
    actions: Actions, logits: tf.Tensor, inputs: Mapping[str, tf.Tensor], greedy: bool
) -> dict[str, tf.Tensor]:
    outputs, end = {}, 0
    for suffix, (part, span) in zip(named_parts(actions), actions.spans(), strict=True):
        if part.levels:
            own = distributions.blocks(logits[:, end : (end := end + sum(part.sizes))], part.sizes)
            masks: Any = [None] * len(own)
            if MASK + suffix in inputs:
                masks = distributions.blocks(inputs[MASK + suffix], part.sizes)
            chosen = [_choice(*pair, greedy) for pair in zip(own, masks, strict=True)]
            flat = [keras.layers.Flatten()(probabilities) for probabilities, _ in chosen]
            outputs["probabilities" + suffix], best = _joined(flat), _joined([x for _, x in chosen])
        else:
            first, last = (edge - len(actions.sizes) for edge in (span.start, span.stop))
            best, deviation = (x[:, first:last] for x in mean_and_deviation(logits, actions))
            outputs |= {"loc" + suffix: best, "scale" + suffix: deviation * float(not greedy)}
        outputs["greedy_action" + suffix] = part_action(part, best)
    return outputs


def _choice(logits: tf.Tensor, mask: tf.Tensor | None, greedy: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The probabilities [..., options] and the likeliest option [...]."""
    if mask is not None:
        logits = distributions.masked(logits, legal_from(mask))
    # Keras' argmax of floats tests their sign bits, which LiteRT cannot.
    best = ops.argmax(ops.cast(logits >= ops.max(logits, -1, keepdims=True), "int32"), -1)
    return ops.one_hot(best, logits.shape[-1]) if greedy else ops.softmax(logits), best


def _joined(pieces: list[tf.Tensor]) -> tf.Tensor:
    return ops.concatenate(pieces, -1) if len(pieces) > 1 else pieces[0]
