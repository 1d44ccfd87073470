"""The Integrator: BMARL's critic up to its last layer. N counts agents."""

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf.networks.encoders import Encoders, agent_ids, dense
from bmarl_tf.ops.pooling import mean_of_others, weighted_mean_of_others

KEY_SIZE = 16


def critic_inputs(encoders: Encoders) -> list[tf.Tensor]:
    """The raw observation [batch, N, obs_dim], and the action and `present` [batch, N]."""
    team = encoders.team
    return [
        keras.Input((team.size, team.obs_dim), name="observation"),
        keras.Input((team.size,), dtype="int32", name="action"),
        keras.Input((team.size,), dtype="bool", name="present"),
    ]


def representations(
    encoders: Encoders, observation: tf.Tensor, action: tf.Tensor, size: int, slope: float = 0.0
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """`rep_s` of each network's observations, and `rep_sa` of those with its actions."""
    rep_s, rep_sa = [], []
    rows = zip(encoders.scaled(observation), encoders.sharing.split(action), strict=True)
    for network, (scaled, own_action) in enumerate(rows):
        seen = encoders.encode(network, scaled)
        taken = ops.one_hot(own_action, len(encoders.spaces[network].table))
        both = ops.concatenate([seen, taken], -1)
        rep_s.append(encoders.first_layer(network, seen, size, f"rep_s_{network}"))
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


def integrator(
    encoders: Encoders, encoder_size: int, width: int, leak: float, learned_weights: bool
) -> keras.Model:
    """Eq. 7: each agent's features [batch, N, width], from everything but its own action."""
    observation, action, present = inputs = critic_inputs(encoders)
    sharing, agents = encoders.sharing, encoders.team.size
    rep_s, rep_sa = representations(encoders, observation, action, encoder_size)
    if learned_weights and agents > 2:  # With one other agent there is nothing to weigh.
        query = sharing.join([dense(KEY_SIZE, f"query_{i}")(x) for i, x in enumerate(rep_s)])
        key = sharing.join([dense(KEY_SIZE, f"key_{i}")(x) for i, x in enumerate(rep_sa)])
        # A learned vector per agent lets a query name one.
        normal = keras.initializers.RandomNormal(stddev=1.0)
        key += keras.layers.Embedding(agents, KEY_SIZE, normal, name="identity")(agent_ids(key))
        others = weighted_mean_of_others(sharing.join(rep_sa), present, query, key)
    else:
        others = mean_of_others(sharing.join(rep_sa), present)
    # With noisy rewards, plain ReLU features can all die, and without a leak they stay dead.
    return keras.Model(inputs, features(encoders, rep_s, others, width, leak), name="integrator")
