"""A policy as arrays and JSON, from which it loads without its algorithm."""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from bmarl_tf import plugins
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.policy import Policy, Seat
from bmarl_tf.networks.settings import ENCODERS
from bmarl_tf.state import Arrays


def policy_state(policy: Policy) -> Arrays:
    """Seats that explore with an `epsilon` are stored as greedy."""
    actors = policy.actors
    layout = {
        "actors": [keras.saving.serialize_keras_object(actor) for actor in actors],
        "seats": {
            agent: [actors.index(seat.actor), seat.agent_id, None if seat.epsilon is None else 0.0]
            for agent, seat in policy.seats.items()
        },
    }
    weights = {
        f"policy/{i}/{j}": weight
        for i, actor in enumerate(actors)
        for j, weight in enumerate(actor.get_weights())
    }
    text = np.frombuffer(json.dumps(layout).encode(), np.uint8)
    return weights | {"policy/layout": text, "team": np.array(policy.team.to_json())}


def _own_classes(node: Any) -> Iterator[tuple[str, str]]:
    """The module and name of each class in a Keras config that is not Keras' own."""
    if isinstance(node, dict):
        if "class_name" in node and (node.get("module") or "keras").split(".")[0] != "keras":
            yield node["module"], node["class_name"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _own_classes(child)


def load_policy(state: Arrays, encoder: plugins.Source = "auto") -> Policy:
    """Loads in Keras' safe mode. Only a layer class of the user's own imports the `encoder`."""
    layout, classes = json.loads(state["policy/layout"].tobytes()), {}
    for module, name in _own_classes(layout):
        if module not in sys.modules and encoder not in ENCODERS:
            plugins.imported(encoder, "encoder")
        classes[name] = getattr(sys.modules.get(module), name, None)
        if keras.Layer not in getattr(classes[name], "__mro__", ()):
            raise UserError(f"the policy has the layer {module}.{name}; import {module} first")
    actors = []
    for i, config in enumerate(layout["actors"]):
        with _loading():
            actor = keras.saving.deserialize_keras_object(config, classes, safe_mode=True)
        actor.set_weights([state[f"policy/{i}/{j}"] for j in range(len(actor.weights))])
        actors.append(actor)
    seats = {agent: Seat(actors[i], *rest) for agent, (i, *rest) in layout["seats"].items()}
    return Policy(Team.from_json(str(state["team"])), seats)


@contextlib.contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        cause = str(error).rpartition("Exception encountered: ")[2].splitlines()[0]
        raise UserError(
            "Keras cannot load the policy in safe mode. In place of a Lambda or a plain function, "
            f"use keras.ops or a Layer class with get_config. Keras says: {cause:.300}"
        ) from None
