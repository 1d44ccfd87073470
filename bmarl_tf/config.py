"""The flat settings of a run, gathered from its parts. It does not load TensorFlow."""

import dataclasses
import functools
import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from bmarl_tf import plugins
from bmarl_tf.algorithms.table import ALGORITHMS, PARTICLE_DEFAULTS, PARTICLES
from bmarl_tf.envs.settings import EnvSettings, is_outside
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Part, Setting, Settings, setting
from bmarl_tf.training.settings import RunSettings
from mpe_envs import catalog

BUDGETS = ("episodes", "steps")

_log = logging.getLogger(__name__)


class Choices(Settings):
    """The two settings that decide the other ones' defaults."""

    env = EnvSettings.env
    algorithm: Any = setting("bmarl_ppo", "The learning method.", code=True, parts=ALGORITHMS)


_CORE = (Choices, RunSettings, EnvSettings)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later settings replace earlier ones, and a later budget replaces one of the other kind."""
    result: dict[str, Any] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        for replaced in BUDGETS if name in BUDGETS and value is not None else [name]:
            result.pop(replaced, None)
        if value is not None:
            result[name] = value
    return result


def _built_in() -> dict[str, tuple[Setting, str]]:
    """Every built-in part's settings, and in words where each applies."""
    found: dict[str, Setting] = {}
    scopes = defaultdict[str, list[str]](list)  # Unrelated parts can declare the same setting.
    for picked in (kinds := list[type[Settings]](_CORE)):
        for kind in (base for base in reversed(picked.__mro__) if issubclass(base, Settings)):
            for name, own in kind.declared().items():
                if name not in found:
                    found[name] = own
                    kinds += [part.settings for part in own.parts.values()]
                if vars(kind).get(name) is own:
                    scopes[name].append(own.only.words if own.only else kind.applies_to)
    # No words mean that it applies everywhere.
    words = {name: ", and ".join(dict.fromkeys(s)) if all(s) else "" for name, s in scopes.items()}
    return {name: (own, words[name]) for name, own in found.items()}


BUILT_IN = _built_in()


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Config:
    """What to train, and how. Each setting is a keyword and an attribute.

    A setting that does not apply to the algorithm or the environment is None. Only those that were
    `given` are a field, so `dataclasses.replace(config, algorithm=…)` gives the new defaults.
    """

    given: dict[str, Any]

    def __init__(self, *, given: Mapping[str, Any] | None = None, **settings: Any) -> None:
        vars(self).update(given=merged(given or {}, settings), _values={}, _declared={}, _parts={})
        kinds: list[type[Settings]] = list(_CORE)
        defaults: dict[str, Any] = {}
        for kind in kinds:  # A part that is picked joins the list.
            for name, own in kind.declared().items():
                if self._declared.get(name, own).help != own.help:
                    raise UserError(
                        f"{kind.__qualname__} declares the setting {name}, which this run already "
                        f"has ({self._declared[name].help.rstrip('.')}); give it another name"
                    )
                if name not in self._declared and (part := self._resolve(name, own, defaults)):
                    kinds.append(part.settings)
                    particles = PARTICLE_DEFAULTS if self.env_name in PARTICLES else {}
                    defaults = particles | part.defaults_in(self.env_name) | defaults
        for name in self.given.keys() - self._declared.keys():
            if name in ("run_dir", "callbacks", "progress"):
                raise UserError(f"{name} is no setting; give it to train, beside the Config")
            if name not in BUILT_IN:
                raise UserError(catalog.unknown("setting", name, BUILT_IN | self._declared))
            BUILT_IN[name][0].check(name, self.given[name])
            _log.warning("%s is ignored: it applies only to %s", name, BUILT_IN[name][1])
        for kind in kinds:
            kind.validate(self._values)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Config":
        """The inverse of `stored`. It imports no plug-in until something needs one."""
        named = {k: stored[k] for k, (own, _) in BUILT_IN.items() if own.parts and k in stored}
        if not any(":" in str(value) for value in named.values()):
            config = cls(**stored)
        else:
            core = {name for kind in _CORE for name in kind.declared()} - {"algorithm"}
            config = cls(**{k: v for k, v in stored.items() if k in core and k != "prior_from"})
            config._values.update(dict.fromkeys(config._values.keys() - core) | dict(stored))
            config._parts.clear()
        del vars(config)["given"]  # `__getattr__` finds it when it is asked for.
        return config

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        """Every built-in setting."""
        return {name: own for name, (own, _) in BUILT_IN.items()}

    def __getattr__(self, name: str) -> Any:
        if name == "given":
            return {k: self._values[k] for k in ("env", "algorithm")} | self.departures()
        if name in vars(self).get("_values", ()) or name in BUILT_IN:
            return self._values.get(name)
        raise AttributeError(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self.stored() == other.stored()

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{k}={v!r}' for k, v in self.stored().items())})"

    def stored(self) -> dict[str, Any]:
        """The settings that apply, as JSON holds them."""
        applying = ((k, v) for k, v in self._values.items() if v is not None)
        return {name: plugins.name_of(v) if callable(v) else v for name, v in applying}

    def departures(self) -> dict[str, Any]:
        """The settings that are not the defaults of this environment, algorithm and parts."""
        base = {name: self._values[name] for name in ("env", "algorithm")}
        usual = Config(**base)
        picked = {k: v for k in usual._parts if (v := self._values[k]) != usual._values[k]}
        usual = Config(**base | picked) if picked else usual
        defaults = {k: BUILT_IN[k][0].default for k in BUILT_IN} | usual.stored()
        changed = {k: self._values[k] for k, v in self.stored().items() if v != defaults.get(k)}
        return picked | changed

    def of(self, kind: type[Settings]) -> Any:
        """The settings that `kind` declares. One that picks a part is a function that builds it."""
        values = {name: self._values[name] for name in kind.declared()}
        pickers = (name for name, own in kind.declared().items() if own.parts)
        return kind(**values | {name: functools.partial(self.build, name) for name in pickers})

    def build(self, name: str, *arguments: Any) -> Any:
        """Makes the part that the setting `name` picks, with its own settings first."""
        if not self._parts:
            return Config(**merged(self._values)).build(name, *arguments)
        return self.picked(name)(self.of(self._parts[name].settings), *arguments)

    def picked(self, name: str) -> Any:
        """The class that the setting `name` picks."""
        return plugins.imported(self._parts[name].source, name)

    def settings_class(self, name: str) -> type[Settings]:
        """That of the part that the setting `name` picks."""
        return self._parts[name].settings

    def applying(self) -> dict[str, Setting]:
        """The declarations of the settings that apply, a plug-in's too."""
        return {name: self._declared[name] for name in self.stored()}

    def spent(self, episodes: int, steps: int) -> int:
        """Whichever of the two the `budget` is in."""
        return steps if self.steps else episodes

    @functools.cached_property
    def env_name(self) -> str:
        return plugins.name_of(self.env)

    @property
    def outside(self) -> bool:
        """Whether the environment is not a bundled one."""
        return is_outside(self.env)

    @property
    def budget(self) -> int:
        """`steps`, or else `episodes` rounded up to whole rounds of `num_envs`."""
        return self.steps or math.ceil(self.episodes / self.num_envs) * self.num_envs

    @property
    def budget_unit(self) -> str:
        return "steps" if self.steps else "episodes"

    def _resolve(self, name: str, own: Setting, defaults: Mapping[str, Any]) -> Part | None:
        """Settles one setting, and returns the part that it picks, if it picks one."""
        value = defaults.get(name, own.default)
        if name in self.given or not own.unset:
            value = own.check(name, self.given.get(name, value))
        if name in BUDGETS and (name == "episodes") != ("episodes" in self.given):
            value = None
        if own.only and not own.only.holds(self._values):
            if name in self.given:
                _log.warning("%s is ignored: it applies only to %s", name, own.only.words)
            value = None
        self._values[name], self._declared[name] = value, own
        return self._parts.setdefault(name, own.part(name, value)) if own.parts else None
