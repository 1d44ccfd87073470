"""Dataclasses whose fields carry a range and help, and are checked when built."""

import dataclasses
import json
import logging
import numbers
from collections.abc import Callable, Mapping
from typing import Any

from bmarl_tf.errors import UserError
from mpe_envs import catalog

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Scope:
    """Where a setting applies: in words, and as a test of the settings declared before it."""

    words: str
    holds: Callable[[Any], bool]


@dataclasses.dataclass(frozen=True)
class Setting:
    """One field of a `Settings` class. Its type is that of its default."""

    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    normalise: Callable[[str], str] | None = None
    on_resume: bool = False  # whether a resumed run may change it
    only: Scope | None = None
    functions: bool = False  # whether Python callers may give a function instead

    @property
    def allowed(self) -> str:
        """The range or choices, in words; empty where anything of the type will do."""
        if self.low is None or self.high is None:
            return ", ".join(self.choices)
        low, high = (f"{x:g}" if isinstance(x, float) else str(x) for x in (self.low, self.high))
        return f"{low} to {high}"

    def check(self, name: str, value: Any) -> Any:
        """`value` in the setting's own type, or a UserError that names the setting."""
        kind = type(self.default)
        if self.functions and callable(value):
            return value
        if kind in (int, float):
            return kind(self._number(name, value, whole=kind is int))
        if not isinstance(value, kind):
            noun = {bool: "true or false", dict: "a JSON object", str: "text"}[kind]
            noun += " or a function" if self.functions else ""
            raise UserError(f"{name} must be {noun}, not {value!r}")
        if self.choices:
            if value.lower() not in self.choices:
                raise UserError(catalog.unknown(name, value, self.choices))
            return value.lower()
        try:
            if kind is dict:
                return json.loads(json.dumps(value, allow_nan=False))
            return self.normalise(value) if self.normalise else value
        except (TypeError, ValueError) as error:
            raise UserError(f"{name}: {error}") from None

    def _number(self, name: str, value: Any, whole: bool) -> Any:
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        # Written so that NaN, which fails every comparison, is refused.
        if not (real and self.low <= value <= self.high) or (whole and value % 1):
            noun = "a whole number" if whole else "a number"
            raise UserError(f"{name} must be {noun} from {self.allowed}, not {value!r}")
        return value


def setting(*args: Any, **kwargs: Any) -> Any:
    """Declares a field of a `Settings` class; it takes what `Setting` takes."""
    return dataclasses.field(default=None, metadata={"of": Setting(*args, **kwargs)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The base of a frozen dataclass whose fields are made by `setting`."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            given = getattr(self, name)
            value = self.defaults().get(name, declared.default) if given is None else given
            value = declared.check(name, value)
            if declared.only and not declared.only.holds(self):
                if given is not None:
                    _log.warning("%s is ignored: it applies only to %s", name, declared.only.words)
                value = None
            object.__setattr__(self, name, value)

    def defaults(self) -> Mapping[str, Any]:
        """Defaults that replace the declared ones. Fields are resolved from first to last."""
        return {}

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {field.name: field.metadata["of"] for field in dataclasses.fields(cls)}
