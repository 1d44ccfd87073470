"""The settings of the networks, heads and mixers. It does not load TensorFlow."""

from bmarl_tf import plugins
from bmarl_tf.settings import Scope, Settings, setting

ENCODERS = ("auto", "dense", "conv")


class NetworkSettings(Settings):
    hidden_size: int = setting(128, "Width of the hidden layers and the features.", 1, 2048)
    encoder: plugins.Source = setting(
        "auto",
        "What reads an observation: auto, dense, conv, or module:function that returns a Keras "
        "layer.",
        choices=ENCODERS,
        code=True,
    )
    linear_range: float = setting(
        0.0, "Standardised observations grow as a square root beyond ± this.", 0, 1e6
    )
    share_roles: bool = setting(False, "Agents of one role and like spaces share their networks.")
    agent_ids: bool = setting(
        True,
        "A shared network also gets an embedding of each agent's id.",
        only=Scope("share_roles", lambda values: values["share_roles"]),
    )


class PointHeadSettings(Settings):
    applies_to = "the point head"

    huber_delta: float = setting(
        0.0, "Where the loss turns from squared to linear; 0 is never.", 0, 1e6
    )


class EnsembleHeadSettings(Settings):
    applies_to = "the ensemble head"

    members: int = setting(5, "Point heads in the ensemble.", 2, 256)


class CategoricalHeadSettings(Settings):
    applies_to = "the categorical head"

    atoms: int = setting(51, "Values that a return may take.", 2, 1024)
    atom_range: float = setting(
        2.0, "Atoms span ± this many reward deviations / (1 − γ).", 1e-3, 1000
    )


class MonotonicMixerSettings(Settings):
    applies_to = "QMIX and MMD-MIX"

    mixer_size: int = setting(32, "Width of the mixer's hidden layer.", 1, 2048)


class ParticleMixerSettings(MonotonicMixerSettings):
    applies_to = "MMD-MIX"

    particles: int = setting(8, "Values that stand for the return.", 1, 256)
