"""What every critic is given. N counts agents."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from bmarl_tf.envs.env import Action
from bmarl_tf.envs.packing import unpacked
from bmarl_tf.networks.action_distributions import encoded
from bmarl_tf.networks.encoders import Encoders


class CriticInputs:
    """Keras' symbolic inputs of one critic, and the first steps that all critics take with them.

    They are the raw "observation" [batch, N, obs_dim] and the `per_agent` ones [batch, N], given
    with their types. One whose type is "encoded" is an `encoded` action, [batch, N, actions].
    Where there are any, they are also the recurrent actors' "memory" [batch, N, size], and the raw
    "global_state" [batch, size] for a critic that is `central`.
    """

    def __init__(
        self, encoders: Encoders, memory_size: int, central: bool = True, **per_agent: str
    ) -> None:
        self.encoders, team = encoders, encoders.team
        shapes = {"observation": (team.size, team.obs_dim)} | dict.fromkeys(per_agent, (team.size,))
        shapes |= {"memory": (team.size, memory_size), "global_state": (central * team.state_size,)}
        for name in [name for name, kind in per_agent.items() if kind == "encoded"]:
            shapes[name], per_agent[name] = (team.size, team.actions), "float32"
        self._inputs = {
            name: keras.Input(shape, dtype=per_agent.get(name), name=name)
            for name, shape in shapes.items()
            if shape[-1]
        }
        scaler = encoders.state_scaler
        self.state = scaler(self["global_state"]) if scaler and central else None

    def __getitem__(self, name: str) -> tf.Tensor:
        return self._inputs[name]

    def __contains__(self, name: str) -> bool:
        return name in self._inputs

    def taken(self) -> tf.Tensor:
        """Each agent's `encoded` action."""
        if "taken" in self:
            return self["taken"]
        return ops.one_hot(self["action"], self.encoders.team.actions)

    def own_rows(self) -> list[tf.Tensor]:
        """For each network, its agents' encoded observations beside any memory."""
        encoders = self.encoders
        rows = [encoders.encode(*pair) for pair in enumerate(encoders.scaled(self["observation"]))]
        if "memory" not in self._inputs:
            return rows
        pairs = zip(rows, encoders.sharing.split(self["memory"]), strict=True)
        return [ops.concatenate(list(pair), -1) for pair in pairs]

    def with_state(self, network: int, hidden: tf.Tensor) -> tf.Tensor:
        """Gives any global state to the layer whose output is `hidden`."""
        if self.state is None:
            return hidden
        return self.encoders.add_shared(network, hidden, self.state, f"state_{network}")

    def model(self, features: tf.Tensor, name: str) -> keras.Model:
        model = keras.Model(self._inputs, features, name=name)
        model.team = self.encoders.team
        return model


def feed(critic: keras.Model, **inputs: Any) -> tf.Tensor:
    """Calls `critic` on those of `inputs` that it takes, with the observation as it is stored.

    Unless they are given, "taken" follows from "action" and "components", and "tried" is the same.
    """
    inputs["observation"] = unpacked(inputs["observation"], critic.team)
    if "taken" in critic.input and "taken" not in inputs:
        inputs["taken"] = encoded(critic.team, Action(inputs["action"], inputs["components"]))
    inputs.setdefault("tried", inputs.get("taken"))
    return critic({name: inputs[name] for name in critic.input})
