"""The policies' networks. Each takes one agent's own observation, and nothing of the others."""

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf.networks.encoders import (
    Encoders,
    dense,
    narrow_dense,
    normalised_relu,
    partly_periodic,
)
from bmarl_tf.networks.policy import Policy, Seat

_FIRST_LOGITS = 0.01  # of their usual size, so that a normalised actor starts all but uniform
_FIRST_LOG_DEVIATION = -0.35


def _remembered(inputs: dict, hidden: tf.Tensor, width: int, last_actions: int) -> tf.Tensor:
    """A GRU's next state. It adds "memory" to `inputs`: its state, then any last action."""
    inputs["memory"] = state = keras.Input((width + last_actions,), name="memory")
    if last_actions:
        state, hidden = state[:, :width], ops.concatenate([hidden, state[:, width:]], -1)
    return keras.layers.GRUCell(width, name="gru")(hidden, [state])[0]


def actor(
    encoders: Encoders,
    network: int,
    width: int,
    recurrent: bool,
    last_action: bool = False,
    normalised: bool = False,
) -> keras.Model:
    """Two hidden layers. If `recurrent`, the second is a GRU.

    A `normalised` actor normalises its layers, and its GRU is a quarter as wide and is a further
    input of the second layer, so that it learns what needs no memory as fast as without one.

    Inputs: a raw "observation" [batch, obs_dim], and perhaps "agent_id" [batch] and "memory"
    [batch, size]. Outputs: "logits" [batch, outputs], and perhaps "next_memory". A normalised
    actor's deviations are the same in every state.
    """
    spaces, outputs = encoders.spaces[network], {}
    inputs = {"observation": keras.Input((spaces.obs_dim,), name="observation")}
    if encoders.has_ids(network):
        inputs["agent_id"] = keras.Input((), dtype="int32", name="agent_id")
    first, second = (partly_periodic, normalised_relu) if normalised else (ops.relu, ops.relu)
    actions, continuous = spaces.actions.slots, spaces.actions.continuous
    seen = encoders.encode(network, encoders.scalers[network](inputs["observation"]))
    hidden = first(encoders.first_layer(network, seen, width, "first", inputs.get("agent_id")))
    if recurrent:
        size = -(-width // 4) if normalised else width
        outputs["next_memory"] = state = _remembered(inputs, hidden, size, last_action * actions)
        hidden = ops.concatenate([hidden, state], -1) if normalised else state
    if normalised or not recurrent:
        hidden = second(dense(width, "second")(hidden))
    outputs["logits"] = (last := narrow_dense(actions, width, "logits"))(hidden)
    if normalised:
        last.kernel.assign(_FIRST_LOGITS * last.kernel.value)
    if continuous:
        given = ops.zeros_like(hidden[:, :1]) if normalised else hidden
        start = keras.initializers.Constant(_FIRST_LOG_DEVIATION)
        spread = dense(continuous, "log_deviation", bias_initializer=start)(given)
        outputs["logits"] = ops.concatenate([outputs["logits"], spread], -1)
    return keras.Model(inputs, outputs, name=f"actor_{network}")


def make_policy(
    encoders: Encoders,
    width: int,
    recurrent: bool = False,
    epsilon: tf.Variable | float | None = None,
    **style: bool,
) -> Policy:
    """A new actor for each network. See `Seat` for `epsilon`, and `actor` for `style`."""
    seats: dict[str, Seat] = {}
    for network, members in enumerate(encoders.sharing.members):
        model = actor(encoders, network, width, recurrent, **style)
        seats |= {encoders.team.agents[i]: Seat(model, n, epsilon) for n, i in enumerate(members)}
    return Policy(encoders.team, seats)
