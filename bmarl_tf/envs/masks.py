"""Reads the action masks that an environment gives. What does not fit raises a ValueError."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bmarl_tf.envs.actions import Actions, Part
from bmarl_tf.envs.nests import spelled

MASK = "action_mask"


def mask_in(container: Any) -> Any:
    """The action mask in an observation or an info, if there is one."""
    return container.get(MASK) if isinstance(container, (dict, Mapping)) else None


def read(actions: Actions, observation: Any, info: Any, legal: np.ndarray) -> str:
    """Writes an agent's mask, if it has one, into `legal`. Returns where it was, or nothing."""
    for place, container in ("observation", observation), ("info", info):
        if actions.sizes and (mask := mask_in(container)) is not None:
            legal[: actions.slots] = legal_slots(actions, mask)
            return place
    return ""


def is_joint(actions: Actions, mask: Any) -> bool:
    """Whether `mask` is one over all combinations of several entries."""
    sizes = actions.sizes
    if actions.is_nested or len(sizes) < 2 or not actions.has_table or _is_listed(mask):
        return False
    if np.size(mask) == sum(sizes) == math.prod(sizes):
        raise ValueError(f"{MASK} is ambiguous; give a tuple of one mask per component")
    return np.size(mask) == math.prod(sizes)


def legal_slots(actions: Actions, mask: Any) -> np.ndarray:
    """bool [slots], from a mask in the structure of the space, or one over all combinations."""
    if not is_joint(actions, mask):
        parts = (part for part in actions.parts if part.levels)
        masks = [own for part in parts for own in _by_entry(part, _mask_of(part, mask, actions))]
        return _end_to_end(masks, actions) if actions.factored else _outer(masks)
    [joint] = _checked([np.ravel(mask)], [len(actions.indices)], MASK)
    if not actions.factored:
        return joint
    columns = zip(actions.sizes, actions.indices[joint].T, strict=True)
    masks = [np.isin(np.arange(size), used) for size, used in columns]
    if (_outer(masks) != joint).any():
        raise ValueError(
            f"{MASK} ties its components together, and did not at the first reset; "
            "give --factored_actions=false"
        )
    return _end_to_end(masks, actions)


def _end_to_end(masks: list[np.ndarray], actions: Actions) -> np.ndarray:
    return np.concatenate([*masks, np.ones(actions.continuous, bool)])


def _outer(masks: list[np.ndarray]) -> np.ndarray:
    return np.ravel(functools.reduce(np.logical_and.outer, masks))


def _is_listed(mask: Any) -> bool:
    """Whether it holds masks, and not flags."""
    if isinstance(mask, np.ndarray):
        return mask.ndim > 1
    sequences = tuple | list | np.ndarray
    return isinstance(mask, tuple | list) and any(isinstance(x, sequences) for x in mask[:1])


def _listed(mask: Any) -> list[np.ndarray]:
    return [x for own in mask for x in _listed(own)] if _is_listed(mask) else [np.ravel(mask)]


def _by_entry(part: Part, mask: Any) -> list[np.ndarray]:
    """From a mask for each entry, or from the same joined end to end."""
    sizes = list(part.sizes)
    if mask is None:
        return [np.ones(size, bool) for size in sizes]
    if len(sizes) == 1:
        masks = [np.ravel(mask)]
    elif len(masks := _listed(mask)) == 1 and len(masks[0]) == sum(sizes):
        masks = np.split(masks[0], np.cumsum(sizes)[:-1])
    return _checked(masks, sizes, spelled(MASK, part.path))


def _mask_of(part: Part, mask: Any, actions: Actions) -> Any:
    """A key that is left out, or is None, allows everything."""
    for depth, key in enumerate(part.path):
        if isinstance(mask, Mapping):
            known = {p.path[depth] for p in actions.parts if p.path[:depth] == part.path[:depth]}
            for stray in mask.keys() - known:
                raise ValueError(f"{MASK} has the key {stray!r}; the action has {sorted(known)}")
            mask = mask.get(key)
        elif isinstance(mask, tuple | list) and isinstance(key, int) and key < len(mask):
            mask = mask[key]
        elif mask is not None:
            raise ValueError(f"{MASK} must be a dictionary or a tuple, like the action space")
    if isinstance(mask, Mapping):
        raise ValueError(f"{spelled(MASK, part.path)} is a dictionary, but that action is not")
    return mask


def _checked(masks: list[np.ndarray], sizes: list[int], name: str) -> list[np.ndarray]:
    if (given := [len(mask) for mask in masks]) != sizes:
        raise ValueError(f"{name} has sizes {given}, not {sizes}; it needs a flag for each option")
    if not all(((mask == 0) | (mask == 1)).all() for mask in masks):
        raise ValueError(f"{name} holds something other than 0 and 1")
    # Where nothing is allowed the first is taken, as Gymnasium's `sample` does.
    return [mask == 1 if mask.any() else np.arange(len(mask)) == 0 for mask in masks]
