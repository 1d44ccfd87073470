"""How a part declares its settings, with their ranges and help. It does not load TensorFlow."""

import dataclasses
import fnmatch
import functools
import json
import numbers
import operator
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from bmarl_tf import plugins, runtime
from bmarl_tf.errors import UserError
from mpe_envs import catalog


@dataclasses.dataclass(frozen=True)
class Scope:
    """Where a setting applies: in words, and as a test of the settings declared before it."""

    words: str
    holds: Callable[[Mapping[str, Any]], bool]


@dataclasses.dataclass(frozen=True)
class Setting:
    """One flag and keyword. Its type is that of its default."""

    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    normalise: Callable[[str], str] | None = None
    on_resume: bool = False  # whether a resumed run may change it
    only: Scope | None = None
    code: bool = False  # whether it takes `module:name`, or from Python the function or class
    parts: Mapping[str, "Part"] = dataclasses.field(default_factory=dict)  # if it picks a part

    @property
    def allowed(self) -> str:
        """The range or choices, in words; empty where anything of the type will do."""
        if self.low is None or self.high is None:
            return ", ".join([*self.parts, "module:Class"] if self.parts else self.choices)
        low, high = (f"{x:g}" if isinstance(x, float) else str(x) for x in (self.low, self.high))
        return f"{low} to {high}"

    @property
    def unset(self) -> bool:
        """Whether the default only shows the type: empty text, or a number below the range."""
        return self.default == "" or (self.low is not None and self.default < self.low)

    def check(self, name: str, value: Any) -> Any:
        """`value` in the setting's own type, or a UserError that names the setting."""
        kind = type(self.default)
        if self.code and callable(value):
            return value
        if isinstance(value, bool) and "true" in self.choices:
            return str(value).lower()
        if kind in (int, float):
            return kind(self._number(name, value, whole=kind is int))
        if not isinstance(value, kind):
            noun = {bool: "true or false", dict: "a JSON object", str: "text"}[kind]
            noun += ", or a function or class that has not been called" if self.code else ""
            raise UserError(f"{name} must be {noun}, not {value!r}")
        try:
            if kind is dict:
                return json.loads(json.dumps(value, allow_nan=False))
            if self.normalise:
                return self.normalise(value)
            choices = self.choices or tuple(self.parts)
            if self.code and (":" in value or (value and not choices)):
                return plugins.well_formed(value)
        except (TypeError, ValueError) as error:
            raise UserError(f"{name}: {error}") from None
        if choices and value.lower() not in choices:
            few = f" It takes {self.allowed}." if self.choices else ""
            raise UserError(catalog.unknown(name, value, choices) + few)
        return value.lower() if choices else value

    def part(self, name: str, value: plugins.Source) -> "Part":
        """The part that a checked `value` picks. The user's own is imported."""
        if isinstance(value, str) and value in self.parts:
            return self.parts[value]
        runtime.silence()
        found = plugins.imported(value, name)
        base = f"bmarl_tf.{name.title()}"
        if pkgutil.resolve_name(base) not in getattr(found, "__mro__", ()):
            raise UserError(f"{plugins.name_of(value)} must subclass {base}")
        defaults = {name: own.default for name, own in found.Settings.declared().items()}
        return Part(found, found.Settings, defaults)

    def _number(self, name: str, value: Any, whole: bool) -> Any:
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        low, high = (-1e300 if self.low is None else self.low), self.high or 1e300
        # Written so that NaN, which fails every comparison, is refused.
        if not (real and low <= value <= high) or (whole and value % 1):
            noun = "a whole number" if whole else "a number"
            span = self.allowed and f" from {self.allowed}"
            raise UserError(f"{name} must be {noun}{span}, not {value!r}")
        return value


def setting(default: Any, help: str, *args: Any, **kwargs: Any) -> Any:
    """Declares a setting in a `Settings` class. It takes what `Setting` takes."""
    if type(default) not in (bool, int, float, str, dict):
        raise UserError(f"a setting's default must be a bool, int, float, str or dict: {default!r}")
    return Setting(default, help, *args, **kwargs)


def log_range(low: float, high: float) -> dict[str, Any]:
    """A range of a `search`."""
    return {"low": low, "high": high, "log": True}


class Settings:
    """The settings of one part. A subclass declares more, or gives one another default."""

    applies_to: ClassVar[str] = ""  # in words, for the manual and for warnings
    search: ClassVar[dict[str, Any]] = {}  # an algorithm's default for `launch.tune --space`

    def __init__(self, **values: Any) -> None:
        vars(self).update({name: s.default for name, s in self.declared().items()} | values)

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        found: dict[str, Setting] = {}
        for base in reversed(cls.__mro__):
            for name, value in vars(base).items():
                if isinstance(value, Setting):
                    found[name] = value
                elif name in found:
                    default = found[name].check(name, value)
                    found[name] = dataclasses.replace(found[name], default=default)
        return found

    @classmethod
    def validate(cls, values: Mapping[str, Any]) -> None:
        """Raises a UserError if the run's settings, `values`, do not go together."""


@dataclasses.dataclass(frozen=True)
class Part:
    """A class that a setting can pick, and the defaults that go with that choice."""

    source: plugins.Source
    settings: type[Settings]
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)
    by_env: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)

    def with_defaults(self, **changes: Any) -> "Part":
        """The same with other defaults, which then hold in every environment."""
        by_env = {name: tuned | changes for name, tuned in self.by_env.items()}
        return dataclasses.replace(self, defaults=self.defaults | changes, by_env=by_env)

    def defaults_in(self, env: str) -> dict[str, Any]:
        matching = (tuned for name, tuned in self.by_env.items() if fnmatch.fnmatchcase(env, name))
        return functools.reduce(operator.or_, matching, self.defaults)

    def tuned_on(self, *envs: str, **tuned: Any) -> "Part":
        """The same, with other defaults in these environments. `*` in a name is any text."""
        changed = {env: self.by_env.get(env, {}) | tuned for env in envs}
        return dataclasses.replace(self, by_env=self.by_env | changed)
