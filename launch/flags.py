"""Turns declared settings into absl flags, and parses them strictly."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from bmarl_tf.errors import UserError
from bmarl_tf.runs.folder import flag_text
from bmarl_tf.settings import Setting
from launch import flagfile
from mpe_envs import catalog

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_FLAGFILE = Setting("", "A file of flags, or a preset's name. Later flags override earlier ones.")


class _Parser(flags.ArgumentParser):
    """Text to a checked value. Text that does not convert is refused by the check."""

    def __init__(self, name: str, setting: Setting) -> None:
        self._name, self._setting = name, setting

    def parse(self, argument: str) -> Any:
        kind = type(self._setting.default)
        value: Any = argument
        with contextlib.suppress(ValueError):
            if kind is bool:
                value = _BOOLEANS.get(argument.lower(), argument)
            elif kind is dict:
                value = json.loads(argument)
            elif kind is not str:
                value = int(argument) if argument.lstrip("+-").isdigit() else float(argument)
        return self._setting.check(f"--{self._name}", value)


class CommandLine:
    """The flags of one command."""

    def __init__(self, usage: str, settings: Mapping[str, Setting]) -> None:
        self._usage = usage
        self._settings = {"flagfile": _FLAGFILE, **settings}

    def parse(self, argv: Sequence[str]) -> dict[str, Any]:
        """The flags that were given, checked, by name. `--help` prints and exits."""
        if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(argv):
            print(self.help())
            raise SystemExit(0)
        values = flags.FlagValues()
        for name, setting in self._settings.items():
            flags.DEFINE(_Parser(name, setting), name, None, setting.help, values)
        for place, name, text in self._expand("", argv, ()):
            with _located(place):
                values[name].parse(text)
        return {name: values[name].value for name in values if values[name].present}

    def help(self) -> str:
        lines = [self._usage.strip(), "", "Flags:"]
        for name, setting in self._settings.items():
            default = "" if setting.default == "" else f"={flag_text(setting.default)}"
            allowed = f" [{setting.allowed}]" if setting.allowed else ""
            lines += [f"  --{name}{default}", flags.text_wrap(setting.help + allowed, 88, " " * 6)]
        return "\n".join(lines)

    def _expand(
        self, place: str, words: Sequence[str], parents: tuple[Path, ...]
    ) -> Iterator[tuple[str, str, str]]:
        """(place, name, text) for each flag, with flagfiles read where they stand."""
        with _located(place):
            pairs = list(self._pairs(list(words)))
        for name, text in pairs:
            if name != "flagfile":
                yield place, name, text
                continue
            with _located(place):
                path = flagfile.find(text, parents[-1] if parents else None)
                if any(path.samefile(parent) for parent in parents):
                    raise UserError(f"{path} includes itself")
            for inner, line in flagfile.read(path):
                yield from self._expand(inner, line, (*parents, path))

    def _pairs(self, words: list[str]) -> Iterator[tuple[str, str]]:
        while words:
            word = words.pop(0)
            if not word.startswith("-"):
                raise UserError(f"stray word {word!r}; flags are written --name=value")
            written, equals, text = word.partition("=")
            name = written.lstrip("-").lower().replace("-", "_")
            if name not in self._settings:
                if name.startswith("no") and self._is_switch(name[2:]) and not equals:
                    yield name[2:], "false"
                    continue
                raise UserError(
                    catalog.unknown("flag", written, (f"--{n}" for n in self._settings))
                )
            if not equals and self._is_switch(name):
                text = words.pop(0) if words and words[0].lower() in _BOOLEANS else "true"
            elif not equals and words and not words[0].startswith("--"):
                text = words.pop(0)
            if not text:
                raise UserError(f"--{name} needs a value")
            yield name, text

    def _is_switch(self, name: str) -> bool:
        return name in self._settings and isinstance(self._settings[name].default, bool)


@contextlib.contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}{error}") from None


def listed(text: str) -> list[str]:
    """The items of a flag that takes several, with commas between."""
    return [item.strip() for item in text.split(",") if item.strip()]
