"""The Integrator: BMARL's critic up to its last layer. N counts agents."""

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf.networks.critic_inputs import CriticInputs
from bmarl_tf.networks.encoders import Encoders, agent_ids, dense
from bmarl_tf.ops.pooling import mean_of_others, weighted_mean_of_others

KEY_SIZE = 16


def action_inputs(encoders: Encoders, memory_size: int, tried: bool = True) -> CriticInputs:
    """Those of a critic of actions, which has each agent's "action" and whether it is "present".

    Actions with components cannot each have an output. So the critic has them as "taken", and if
    `tried` is set, each agent is valued for the own action that it has "tried" in their place.
    """
    if not encoders.team.components:
        return CriticInputs(encoders, memory_size, action="int32", present="bool")
    actions = dict.fromkeys(["taken", *["tried"] * tried], "encoded")
    return CriticInputs(encoders, memory_size, True, present="bool", **actions)


def representations(
    inputs: CriticInputs, size: int, slope: float = 0.0
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """`rep_s` of each network's observations, and `rep_sa` of those with its actions."""
    encoders, rep_s, rep_sa = inputs.encoders, [], []
    actions = [inputs.taken(), *([inputs["tried"]] if "tried" in inputs else [])]
    rows = zip(inputs.own_rows(), *map(encoders.sharing.split, actions), strict=True)
    for network, (seen, *own_actions) in enumerate(rows):
        size_of_action = encoders.spaces[network].actions.slots
        both, *tried = (ops.concatenate([seen, x[:, :size_of_action]], -1) for x in own_actions)
        seen = tried[0] if tried else seen
        own = encoders.first_layer(network, seen, size, f"rep_s_{network}")
        rep_s.append(inputs.with_state(network, own))
        rep_sa.append(encoders.first_layer(network, both, size, f"rep_sa_{network}"))
    return [rectified(x, slope) for x in rep_s], [rectified(x, slope) for x in rep_sa]


def features(
    encoders: Encoders, rep_s: list[tf.Tensor], others: tf.Tensor, width: int, slope: float
) -> tf.Tensor:
    """A hidden layer on each agent's own encoding beside its summary of the `others`."""
    pairs = enumerate(zip(rep_s, encoders.sharing.split(others), strict=True))
    hidden = [dense(width, f"hidden_{i}")(ops.concatenate(list(pair), -1)) for i, pair in pairs]
    return encoders.sharing.join([rectified(x, slope) for x in hidden])


def rectified(values: tf.Tensor, slope: float) -> tf.Tensor:
    return ops.leaky_relu(values, slope) if slope else ops.relu(values)


def attended(
    encoders: Encoders, asking: list[tf.Tensor], encoded: list[tf.Tensor], present: tf.Tensor
) -> tf.Tensor:
    """Each agent's mean of the others' `encoded` rows, weighted by a query of its `asking` row."""
    sharing = encoders.sharing
    query = sharing.join([dense(KEY_SIZE, f"query_{i}")(x) for i, x in enumerate(asking)])
    key = sharing.join([dense(KEY_SIZE, f"key_{i}")(x) for i, x in enumerate(encoded)])
    # A learned vector per agent lets a query name one.
    normal = keras.initializers.RandomNormal(stddev=1.0)
    identity = keras.layers.Embedding(encoders.team.size, KEY_SIZE, normal, name="identity")
    key += identity(agent_ids(key))
    return weighted_mean_of_others(sharing.join(encoded), present, query, key)


def integrator(
    inputs: CriticInputs, encoder_size: int, width: int, leak: float, learned_weights: bool
) -> keras.Model:
    """Eq. 7: each agent's features [batch, N, width], from everything but its own action."""
    encoders, present = inputs.encoders, inputs["present"]
    rep_s, rep_sa = representations(inputs, encoder_size)
    if learned_weights and encoders.team.size > 2:  # With one other there is nothing to weigh.
        others = attended(encoders, rep_s, rep_sa, present)
    else:
        others = mean_of_others(encoders.sharing.join(rep_sa), present)
    # With noisy rewards, plain ReLU features can all die, and without a leak they stay dead.
    return inputs.model(features(encoders, rep_s, others, width, leak), "integrator")
