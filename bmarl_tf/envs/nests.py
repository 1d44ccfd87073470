"""Dictionaries and tuples of spaces or of values, and the paths into them."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import gymnasium

Path = tuple[str | int, ...]


def parts_of(space: gymnasium.Space, path: Path = ()) -> Iterator[tuple[Path, gymnasium.Space]]:
    """The space itself, and then every space inside it."""
    yield path, space
    if isinstance(space, gymnasium.spaces.Dict | gymnasium.spaces.Tuple):
        parts = space.spaces
        for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            yield from parts_of(part, (*path, key))


def at(nest: Any, path: Path) -> Any:
    for key in path:
        nest = nest[key]
    return nest


def spelled(name: str, path: Path) -> str:
    """`name['a'][0]`, for a message."""
    return name + "".join(f"[{key!r}]" for key in path)


def nested(
    paths: Iterable[Path], values: Iterable[Any], tuples: Collection[Path], kind: type = tuple
) -> Any:
    """Each value at its path, in dictionaries but for a `kind` at each path in `tuples`."""
    root: dict[Any, Any] = {}
    for path, value in zip(paths, values, strict=True):
        node, (*branches, name) = root, (None, *path)
        for key in branches:
            node = node.setdefault(key, {})
        node[name] = value

    def finished(node: Any, path: Path) -> Any:
        if not isinstance(node, dict):
            return node
        children = {key: finished(child, (*path, key)) for key, child in node.items()}
        return kind(children.values()) if path in tuples else children

    return finished(root[None], ())


def from_lists(value: Any) -> Any:
    """What JSON made of nested tuples, as tuples again."""
    return tuple(map(from_lists, value)) if isinstance(value, list) else value
