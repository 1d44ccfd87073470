"""Names and imports the user's own code, which is written `module:name`."""

import contextlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bmarl_tf.errors import UserError

Source = str | Callable[..., Any]

_PACKAGE = str(Path(__file__).parent)


def well_formed(name: str) -> str:
    """Returns `name` if it has the form `module:name`, and raises a ValueError otherwise."""
    if not re.fullmatch(r"[\w.]+:[\w.<>/-]+", name) or re.match(r"\.|.*\.py:", name):
        raise ValueError(
            f"{name!r} is not module:name; for make() in mine/grid.py, write mine.grid:make"
        )
    return name


def name_of(source: Source) -> str:
    """The name that a run stores. It has a `<` if `source` cannot be imported by name."""
    if isinstance(source, str):
        return source
    name = getattr(source, "__qualname__", "<object>")
    if inspect.ismethod(source):
        name += ".<bound>"
    # PettingZoo's `parallel_env` is an inner function, which its module holds under that name.
    modules = dict(sys.modules) if "<" in name else {}
    aliases = (
        f"{place}:{alias}"
        for place, module in modules.items()
        for alias, value in list(getattr(module, "__dict__", {}).items())
        if value is source and not place.startswith("_")
    )
    own = f"{getattr(source, '__module__', 'functools')}:{name}"
    return re.sub(r"[^\w.:<>]", "_", min(aliases, key=len, default=own))


@contextlib.contextmanager
def users_code(doing: str, error_type: type[UserError] = UserError) -> Iterator[None]:
    """Turns an exception into an `error_type` that shows the user's frames, and none of ours."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [
            frame
            for frame in report.stack
            if not frame.filename.startswith((_PACKAGE, "<frozen"))
            and frame.filename not in (contextlib.__file__, importlib.__file__)
        ]
        gap = "\n" if report.stack else " "
        raise error_type(f"{doing} failed:{gap}{''.join(report.format()).rstrip()}") from None


def imported(source: Source, setting: str) -> Any:
    """The function or class that the user gave as `setting`."""
    if not isinstance(source, str):
        return source
    module, attributes = source.split(":")
    if "<" in source or module == "__main__":
        raise UserError(
            f"the {setting} {source} cannot be imported by name. Pass it again as {setting}=, "
            f"or put it in a module of its own and give --{setting}=module:name"
        )
    with users_code(f"importing the {setting} {source}"):
        found: Any = importlib.import_module(module)
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    return found
