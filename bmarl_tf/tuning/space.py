"""The settings that a search varies, and the values that each may take."""

import json
from collections.abc import Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from mpe_envs import catalog

Space = dict[str, BaseDistribution]
_FORMS = 'a list of values, or a range such as {"low": 1e-4, "high": 1e-2, "log": true}'


def space_of(config: Config, written: Mapping[str, Any]) -> Space:
    """The space that is `written`, or else the algorithm's own, less the settings given."""
    own = config.settings_class("algorithm").search
    held = {*config.given, *(["alpha"] if config.alpha == 0 else [])}  # An ablation stays one.
    written = written or {name: values for name, values in own.items() if name not in held}
    if not written:
        raise UserError("every setting that would be searched is given; give fewer, or a --space")
    space, applying = Space(), config.applying()
    for name, values in written.items():
        if name not in applying:
            raise UserError(f"--space: {catalog.unknown('setting of this run', name, applying)}")
        if applying[name].on_resume or name in ("seed", "env", "env_kwargs"):
            raise UserError(f"--space: {name} is not a setting of the learner; give it as a flag")
        space[name] = _distribution(name, applying[name], values)
    return space


def _distribution(name: str, setting: Setting, values: Any) -> BaseDistribution:
    if isinstance(values, list) and values:
        return CategoricalDistribution([setting.check(name, value) for value in values])
    kind = {int: IntDistribution, float: FloatDistribution}.get(type(setting.default))
    if not (kind and isinstance(values, dict) and values.keys() - {"log"} == {"low", "high"}):
        raise UserError(f"--space: {name} takes {_FORMS}, not {json.dumps(values)}")
    low, high = (setting.check(name, values[end]) for end in ("low", "high"))
    log = Setting(False, "").check(f"{name}'s log", values.get("log", False))
    if low >= high or (log and low <= 0):
        raise UserError(f"--space: {name}'s low must be under its high, and above 0 with log")
    return kind(low, high, log=log)
