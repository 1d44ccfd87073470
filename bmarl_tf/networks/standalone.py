"""One agent's policy as a Keras model of its own, which needs nothing of this library."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf.envs.spaces import MASK, Spaces
from bmarl_tf.networks.policy import Seat
from bmarl_tf.ops import distributions


def legal_from(mask: tf.Tensor) -> tf.Tensor:
    """float32 [batch, actions] -> bool. With nothing allowed the first is, as in training."""
    nothing = ops.max(mask, -1, keepdims=True) <= 0
    return ops.logical_or(mask > 0, ops.logical_and(nothing, np.arange(mask.shape[-1]) == 0))


def action_table(spaces: Spaces) -> np.ndarray:
    """The environment's action for each number, in the type that exports give."""
    return spaces.table.astype(np.float32 if spaces.table.dtype.kind == "f" else np.int64)


def standalone_policy(seat: Seat, spaces: Spaces, masked: bool) -> keras.Model:
    """Takes "observation", and any "action_mask" and "memory", as float32 [batch, size].

    It gives "probabilities", "greedy_action" and any "next_memory".
    """
    sizes = {"observation": spaces.obs_dim, MASK: masked * len(spaces.table)}
    sizes["memory"] = seat.memory_size
    inputs = {name: keras.Input((size,), name=name) for name, size in sizes.items() if size}
    given = {name: values for name, values in inputs.items() if name != MASK}
    if "agent_id" in seat.actor.input:
        given["agent_id"] = ops.zeros_like(inputs["observation"][:, 0], "int32") + seat.agent_id
    outputs = dict(seat.actor(given))
    logits = outputs.pop("logits")
    if masked:
        logits = distributions.masked(logits, legal_from(inputs[MASK]))
    # Keras' argmax of floats tests their sign bits, which LiteRT cannot.
    highest = ops.cast(logits >= ops.max(logits, -1, keepdims=True), "int32")
    best, greedy = ops.argmax(highest, -1), seat.epsilon is not None
    outputs["probabilities"] = (
        ops.one_hot(best, logits.shape[-1]) if greedy else ops.softmax(logits)
    )
    if seat.last_action_at:
        last = ops.one_hot(best, logits.shape[-1])
        outputs["next_memory"] = ops.concatenate([outputs["next_memory"], last], -1)
    outputs["greedy_action"] = ops.take(action_table(spaces), best, axis=0)
    return keras.Model(inputs, outputs, name="policy")
