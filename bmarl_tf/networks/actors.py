"""The policies' networks. Each takes one agent's own observation, and nothing of the others."""

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf.networks.encoders import Encoders, dense, narrow_dense
from bmarl_tf.networks.policy import Policy, Seat


def actor(encoders: Encoders, network: int, width: int, recurrent: bool) -> keras.Model:
    """Two hidden layers, of which the second may be a GRU.

    Inputs: a raw "observation" [batch, obs_dim], and perhaps "agent_id" [batch] and "memory"
    [batch, width]. Outputs: "logits" [batch, actions], and perhaps "next_memory".
    """
    spaces, outputs = encoders.spaces[network], {}
    inputs = {"observation": keras.Input((spaces.obs_dim,), name="observation")}
    if encoders.has_ids(network):
        inputs["agent_id"] = keras.Input((), dtype="int32", name="agent_id")
    seen = encoders.encode(network, encoders.scalers[network](inputs["observation"]))
    hidden = ops.relu(encoders.first_layer(network, seen, width, "first", inputs.get("agent_id")))
    if recurrent:
        inputs["memory"] = keras.Input((width,), name="memory")
        hidden, _ = keras.layers.GRUCell(width, name="gru")(hidden, [inputs["memory"]])
        outputs["next_memory"] = hidden
    else:
        hidden = dense(width, "second", "relu")(hidden)
    outputs["logits"] = narrow_dense(len(spaces.table), width, "logits")(hidden)
    return keras.Model(inputs, outputs, name=f"actor_{network}")


def make_policy(
    encoders: Encoders,
    width: int,
    recurrent: bool = False,
    epsilon: tf.Variable | float | None = None,
) -> Policy:
    """A new actor for each of the team's networks. See `Seat` for `epsilon`."""
    seats: dict[str, Seat] = {}
    for network, members in enumerate(encoders.sharing.members):
        model = actor(encoders, network, width, recurrent)
        seats |= {encoders.team.agents[i]: Seat(model, n, epsilon) for n, i in enumerate(members)}
    return Policy(encoders.team, seats)
