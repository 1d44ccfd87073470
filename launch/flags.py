"""Turns declared settings into absl flags, and parses them strictly."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from bmarl_tf.config import BUILT_IN, Config
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from bmarl_tf.storage.folder import flag_text
from launch import flagfile
from mpe_envs import catalog

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_HELP = ("-h", "-help", "--help", "--helpfull", "--helpshort")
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


def plugin_settings(texts: Mapping[str, Any]) -> dict[str, Setting]:
    """The settings of each `module:Class` in the flags that pick parts, also as a sweep's axes."""
    found: dict[str, Setting] = {}
    grid = texts.get("grid", {})
    with contextlib.suppress(ValueError):
        grid = json.loads(grid) if isinstance(grid, str) else grid
    for name, setting in Config.declared().items():
        places = texts.get(name), texts.get(f"{name}s"), isinstance(grid, dict) and grid.get(name)
        for source in re.findall(r"[\w.]+:[\w.]+", str(places)) if setting.parts else ():
            found |= setting.part(name, setting.check(f"--{name}", source)).settings.declared()
    return found


class CommandLine:
    """The flags of one command. With `plugins`, also those of any plug-in that its flags name."""

    def __init__(self, usage: str, settings: Mapping[str, Setting], plugins: bool = False) -> None:
        self._usage, self._plugins = usage, plugins
        self._settings = {"flagfile": _FLAGFILE, **settings}

    def parse(self, argv: Sequence[str]) -> dict[str, Any]:
        """The flags that were given, checked, in the order of their last mention.

        `--help` prints and exits.
        """
        words = [word for word in argv if word not in _HELP]
        given, settings = list(self._expand("", words, ())), self._settings
        if self._plugins:
            own = plugin_settings(self.texts(words))
            settings = own | settings | own  # They come first in the help.
        if len(words) < len(argv):
            print(self._help(settings))
            raise SystemExit(0)
        values, parsed = flags.FlagValues(), dict[str, Any]()
        for name, setting in settings.items():
            flags.DEFINE(_Parser(name, setting), name, None, setting.help, values)
        for place, name, text in given:
            with _located(place):
                if name.startswith("no") and _is_switch(settings.get(name[2:])) and text is None:
                    name, text = name[2:], "false"
                if name not in settings:
                    raise UserError(
                        catalog.unknown("flag", f"--{name}", (f"--{n}" for n in settings))
                    )
                if not (text or (text is None and _is_switch(settings[name]))):
                    raise UserError(f"--{name} needs a value")
                values[name].parse(text or "true")
            parsed.pop(name, None)
            parsed[name] = values[name].value
        return parsed

    def texts(self, argv: Sequence[str]) -> dict[str, str | None]:
        """Each flag's last text, unchecked."""
        return {name: text for _, name, text in self._expand("", argv, ())}

    def _help(self, settings: Mapping[str, Setting]) -> str:
        lines = [self._usage.strip(), "", "Flags:"]
        for name, setting in settings.items():
            default = "" if setting.unset else f"={flag_text(setting.default)}"
            allowed = f" [{setting.allowed}]" if setting.allowed else ""
            built_in, scope = BUILT_IN.get(name, (None, ""))
            text = (
                setting.help + allowed + f" Only for {scope}." * bool(scope and setting is built_in)
            )
            lines += [f"  --{name}{default}", flags.text_wrap(text, 88, " " * 6)]
        return "\n".join(lines)

    def _expand(
        self, place: str, words: Sequence[str], parents: tuple[Path, ...]
    ) -> Iterator[tuple[str, str, str | None]]:
        """(place, name, text) for each flag, with flagfiles read where they stand."""
        with _located(place):
            pairs = list(self._pairs(list(words)))
        for name, text in pairs:
            if name != "flagfile" or not text:
                yield place, name, text
                continue
            with _located(place):
                path = flagfile.find(text, parents[-1] if parents else None)
                if any(path.samefile(parent) for parent in parents):
                    raise UserError(f"{path} includes itself")
            for inner, line in flagfile.read(path):
                yield from self._expand(inner, line, (*parents, path))

    def _pairs(self, words: list[str]) -> Iterator[tuple[str, str | None]]:
        """Each flag's name, and its text if it has any."""
        while words:
            word = words.pop(0)
            if not word.startswith("-"):
                raise UserError(f"stray word {word!r}; flags are written --name=value")
            written, equals, text = word.partition("=")
            name = written.lstrip("-").lower().replace("-", "_")
            if equals:
                yield name, text
            elif _is_switch(self._settings.get(name)):
                yield name, words.pop(0) if words and words[0].lower() in _BOOLEANS else None
            else:
                yield name, words.pop(0) if words and not words[0].startswith("--") else None


def _is_switch(setting: Setting | None) -> bool:
    return setting is not None and isinstance(setting.default, bool)


@contextlib.contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}{error}") from None


def listed(text: str) -> list[str]:
    """The items of a flag that takes several, with commas between."""
    return [item.strip() for item in text.split(",") if item.strip()]
