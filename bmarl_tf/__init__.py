"""Multi-agent reinforcement learning with Bayesian critics.

Importing this does not load TensorFlow. Training or loading a run does, as does using one of the
names that plug-ins build on, such as `Algorithm`.
"""

import pkgutil
from typing import Any

from bmarl_tf import runtime
from bmarl_tf.api import calibrate, evaluate, export, load, resume, train
from bmarl_tf.callbacks.status import Status
from bmarl_tf.config import Config
from bmarl_tf.errors import DivergedError, EnvError, UserError
from bmarl_tf.settings import Settings, setting
from bmarl_tf.version import __version__

__all__ = [
    "Config",
    "DivergedError",
    "EnvError",
    "Settings",
    "Status",
    "UserError",
    "__version__",
    "calibrate",
    "evaluate",
    "export",
    "load",
    "resume",
    "setting",
    "train",
]

_FOR_PLUGINS = {
    "Algorithm": "training.algorithm",
    "Trajectory": "training.trajectory",
    "Exploration": "training.exploration",
    "Head": "networks.heads",
    "Mixer": "networks.mixers",
    "make_policy": "networks.actors",
    "discounted_returns": "training.returns",
}


def __getattr__(name: str) -> Any:
    if name not in _FOR_PLUGINS:
        raise AttributeError(f"module 'bmarl_tf' has no attribute {name!r}")
    runtime.silence()
    return pkgutil.resolve_name(f"bmarl_tf.{_FOR_PLUGINS[name]}:{name}")
