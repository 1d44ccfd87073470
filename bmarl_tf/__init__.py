"""Multi-agent reinforcement learning with Bayesian critics.

Importing this does not load TensorFlow; training or loading a run does.
"""

from bmarl_tf.api import calibrate, evaluate, export, load, resume, train
from bmarl_tf.config import Config
from bmarl_tf.errors import DivergedError, EnvError, UserError
from bmarl_tf.version import __version__

__all__ = [
    "Config",
    "DivergedError",
    "EnvError",
    "UserError",
    "__version__",
    "calibrate",
    "evaluate",
    "export",
    "load",
    "resume",
    "train",
]
