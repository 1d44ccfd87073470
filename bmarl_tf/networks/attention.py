"""MAAC's critic up to its last layer."""

import keras

from bmarl_tf.networks.critic_inputs import CriticInputs
from bmarl_tf.networks.encoders import dense
from bmarl_tf.networks.integrator import features, rectified, representations
from bmarl_tf.ops.pooling import weighted_mean_of_others

HEADS = 4
_SLOPE = 0.01


def attention_critic(inputs: CriticInputs, encoder_size: int, width: int) -> keras.Model:
    """The Integrator's inputs and outputs, through attention heads that all agents share."""
    encoders, present = inputs.encoders, inputs["present"]
    rep_s, rep_sa = representations(inputs, encoder_size, _SLOPE)
    size = -(-encoder_size // HEADS) * HEADS
    query, key, value = (
        encoders.sharing.join(list(map(dense(size, name), rows)))
        for name, rows in [("query", rep_s), ("key", rep_sa), ("value", rep_sa)]
    )
    others = weighted_mean_of_others(rectified(value, _SLOPE), present, query, key, HEADS)
    return inputs.model(features(encoders, rep_s, others, width, _SLOPE), "attention")
