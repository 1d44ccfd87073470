"""Critics of the state alone, up to their last layer. N counts agents.

Each takes the `CriticInputs` with every agent's `Phase`, and gives features [batch, N, width].
"""

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf.networks.critic_inputs import CriticInputs
from bmarl_tf.networks.encoders import Encoders, dense, normalised_relu, side_by_side
from bmarl_tf.networks.integrator import attended
from bmarl_tf.ops.pooling import mean_of_all
from bmarl_tf.ops.turns import Phase


def _encodings(inputs: CriticInputs, rows: list[tf.Tensor], width: int) -> list[tf.Tensor]:
    """Each network's first layer, on its agents' own `rows` and on any state."""
    encoders, encodings = inputs.encoders, []
    away = encoders.sharing.split(ops.one_hot(inputs["phase"], len(Phase))[..., Phase.WAITING : -1])
    for i, own in enumerate(zip(rows, away, strict=True)):
        hidden = encoders.first_layer(i, ops.concatenate(list(own), -1), width, f"own_{i}")
        encodings.append(normalised_relu(inputs.with_state(i, hidden)))
    return encodings


def _acting(inputs: CriticInputs) -> tf.Tensor:
    return ops.equal(inputs["phase"], int(Phase.ACTING))


def two_layers(encoders: Encoders, width: int, memory_size: int, central: bool) -> keras.Model:
    """IPPO's critic, on the agent's own observation.

    If `central` it is MAPPO's, which also has the global state, or else all observations.
    """
    inputs = CriticInputs(encoders, memory_size, central, phase="int32")
    rows = inputs.own_rows()
    if central and inputs.state is None and encoders.team.size > 1:
        seen = rows if encoders.has_pictures else encoders.scaled(inputs["observation"])
        inputs.state = side_by_side(encoders.sharing.join(seen), _acting(inputs))
    encodings = enumerate(_encodings(inputs, rows, width))
    features = [normalised_relu(dense(width, f"hidden_{i}")(own)) for i, own in encodings]
    return inputs.model(encoders.sharing.join(features), "critic")


def state_integrator(
    encoders: Encoders, width: int, memory_size: int, learned_weights: bool
) -> keras.Model:
    """The Integrator without actions: a layer on each agent's encoding and the team's mean one.

    Beside the own encoding, the mean over all tells as much as Eq. 7's mean over the others, and
    takes one product for the whole team.
    """
    inputs, sharing = CriticInputs(encoders, memory_size, phase="int32"), encoders.sharing
    encodings = _encodings(inputs, inputs.own_rows(), width)
    if learned_weights and encoders.team.size > 2:
        others = sharing.split(attended(encoders, encodings, encodings, _acting(inputs)))
        pairs = enumerate(zip(encodings, others, strict=True))
        hidden = [dense(width, f"hidden_{i}")(ops.concatenate(list(x), -1)) for i, x in pairs]
    else:
        mean = mean_of_all(sharing.join(encodings), _acting(inputs))
        hidden = [
            encoders.add_shared(i, dense(width, f"hidden_{i}")(own), mean, f"team_{i}")
            for i, own in enumerate(encodings)
        ]
    return inputs.model(sharing.join(list(map(normalised_relu, hidden))), "integrator")
