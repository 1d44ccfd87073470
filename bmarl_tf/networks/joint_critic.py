"""MADDPG's critic up to its last layer. N counts agents.

It is two models, so that trying another own action repeats only the second.
"""

import keras
import numpy as np
from keras import ops

from bmarl_tf.networks.critic_inputs import CriticInputs
from bmarl_tf.networks.encoders import Encoders, dense


def joint_context(inputs: CriticInputs, width: int) -> keras.Model:
    """The first layer without the own action, [batch, N, width], from the Integrator's inputs.

    It takes the agent's own observation, then the observation and action of each agent after it.
    """
    encoders, present = inputs.encoders, inputs["present"]
    sharing, team = encoders.sharing, encoders.team
    seen = sharing.join(inputs.own_rows())
    each = ops.concatenate([seen, inputs.taken()], -1)
    each = ops.where(ops.expand_dims(present, -1), each, 0.0)
    if team.size > 1:
        following = (np.arange(team.size)[:, None] + np.arange(1, team.size)) % team.size
        others = ops.take(each, following.ravel().tolist(), axis=1)
        size = (team.size - 1) * each.shape[-1]
        seen = ops.concatenate([seen, ops.reshape(others, (-1, team.size, size))], -1)
    rows = enumerate(sharing.split(seen))
    context = [
        inputs.with_state(i, encoders.first_layer(i, x, width, f"joint_{i}")) for i, x in rows
    ]
    return inputs.model(sharing.join(context), "joint_context")


def joint_features(encoders: Encoders, width: int) -> keras.Model:
    """That context and the `encoded` own action [batch, N, actions] -> [batch, N, width]."""
    sharing, team = encoders.sharing, encoders.team
    inputs = [keras.Input((team.size, size)) for size in (width, team.actions)]
    features = []
    for i, (context, action) in enumerate(zip(*map(sharing.split, inputs), strict=True)):
        hidden = ops.relu(context + dense(width, f"own_action_{i}")(action))
        features.append(dense(width, f"hidden_{i}", "relu")(hidden))
    return keras.Model(inputs, sharing.join(features), name="joint_features")
