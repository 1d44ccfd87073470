"""Where an environment comes from: a scenario's name, `module:function`, or the function."""

import contextlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pettingzoo
from pettingzoo.utils.conversions import aec_to_parallel

from bmarl_tf.errors import EnvError, UserError
from mpe_envs import catalog

Source = str | Callable[..., Any]

_PACKAGE = str(Path(__file__).parent.parent)


def normalise(name: str) -> str:
    """A scenario's canonical name, or a well-formed `module:function`; else a ValueError."""
    if ":" not in name:
        try:
            return catalog.resolve(name)
        except ValueError as error:
            raise ValueError(f"{error} Your own is written module:function.") from None
    if not re.fullmatch(r"[\w.]+:[\w.<>]+", name) or re.match(r"\.|.*\.py:", name):
        raise ValueError(
            f"{name!r} is not module:function; for make() in envs/grid.py, write envs.grid:make"
        )
    return name


def name_of(source: Source) -> str:
    """What a run stores. It has a `<` if the function cannot be imported by name."""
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
def users_code(doing: str) -> Iterator[None]:
    """Turns an exception into an EnvError that shows the user's own frames, and none of ours."""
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
        raise EnvError(f"{doing} failed:{gap}{''.join(report.format()).rstrip()}") from None


def make(source: Source, kwargs: dict[str, Any]) -> pettingzoo.ParallelEnv:
    """One copy of an outside environment, with PettingZoo's parallel interface."""
    name = name_of(source)
    with users_code(f"making the environment {name}"):
        env = (_imported(source) if isinstance(source, str) else source)(**kwargs)
        if isinstance(env, pettingzoo.AECEnv):
            if not getattr(env, "metadata", {}).get("is_parallelizable"):
                raise UserError(
                    f"{name} is turn-based, and training needs agents that act at once. If it "
                    "changes only after all have acted, set metadata['is_parallelizable'] = "
                    "True. Otherwise write it as a ParallelEnv whose action masks leave "
                    "waiting agents one idle action"
                )
            env = aec_to_parallel(env)
    if not hasattr(env, "possible_agents"):
        raise UserError(
            f"{name} returned a {type(env).__name__}, not a PettingZoo environment that lists "
            "its possible_agents"
        )
    return env


def _imported(name: str) -> Callable[..., Any]:
    module, attributes = name.split(":")
    if "<" in name or module == "__main__":
        raise UserError(
            f"the environment {name} cannot be imported by name. Pass the function again as "
            "env=, or put it in a module of its own and give --env=module:function"
        )
    found: Any = importlib.import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found
