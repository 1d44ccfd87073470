"""From raw observations to the first hidden layer, for actors and critics alike."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf import plugins
from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.settings import NetworkSettings
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.ops.moments import Moments, divisor
from bmarl_tf.state import Stateful


def dense(units: int, name: str | None = None, activation: Any = None, **more: Any) -> keras.Layer:
    """A dense layer whose weights start within ±1 / √inputs."""
    initializer = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
    return keras.layers.Dense(units, activation, kernel_initializer=initializer, name=name, **more)


def narrow_dense(
    units: int, inputs: int, name: str | None = None, bias: bool = True
) -> keras.Layer:
    """`dense` for few outputs, with its kernel as [units, inputs].

    Under XLA on a CPU, that kernel's gradient takes a quarter of the time.
    """
    initializer = keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5)
    return keras.layers.EinsumDense(
        "bi,oi->bo", units, None, "o" if bias else None, initializer, name=name
    )


def normalised_relu(values: tf.Tensor) -> tf.Tensor:
    """A ReLU of each row over its root mean square, which is cheaper than a layer normalisation."""
    return ops.relu(values * ops.rsqrt(ops.mean(ops.square(values), -1, keepdims=True) + 1e-5))


def partly_periodic(values: tf.Tensor) -> tf.Tensor:
    """`normalised_relu`, but for the first quarter of the units, which give a triangle wave.

    Normalising loses a row's size, and with it what tells one rare, far reading from another.
    """
    units, half = values.shape[-1], 0.5 * values
    wave = 4 * ops.abs(half - ops.round(half)) - 1
    return ops.where(np.arange(units) < units // 4, wave, normalised_relu(values))


def compress(values: tf.Tensor, linear_range: float) -> tf.Tensor:
    """The identity within ±`linear_range`, then like a square root, so far values stay distinct."""
    within = ops.clip(values, -linear_range, linear_range)
    excess = values - within
    return within + excess * ops.rsqrt(ops.abs(excess) + 1)


def structured(flat: tf.Tensor, spaces: Spaces) -> Any:
    """[rows, obs_dim] in the shape of the observation space. Discrete parts stay one-hot."""
    tree: dict[Any, Any] = {}
    start = 0
    for leaf in spaces.leaves:
        shape = leaf.shape if leaf.shape and not leaf.ranges else (leaf.size,)
        *branches, name = ("root", *leaf.path)
        node = tree
        for key in branches:
            node = node.setdefault(key, {})
        node[name] = ops.reshape(flat[:, start : start + leaf.size], (-1, *shape))
        start += leaf.size

    def with_lists(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        children = {key: with_lists(child) for key, child in node.items()}
        return list(children.values()) if list(node) == list(range(len(node))) else children

    return with_lists(tree["root"])


class Scaler(Stateful):
    """Standardises each component by its running moments, with stock Keras layers alone."""

    def __init__(self, size: int, name: str, linear_range: float) -> None:
        self.moments = Moments(size)
        self.compress: Any = functools.partial(compress, linear_range=linear_range)
        # Frozen, this is (x - mean) / deviation. Keras' Normalization would fix both in a graph.
        self.layer = keras.layers.BatchNormalization(
            epsilon=0.0, center=False, scale=False, trainable=False, name=name
        )
        self.layer.build((None, size))

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        return self.compress(self.layer(rows))

    def observe(self, rows: np.ndarray) -> None:
        """Takes in [rows, size]."""
        (moments := self.moments).add(rows)
        figures = moments.mean, divisor(moments.variance, moments.mean) ** 2
        for weight, figure in zip(self.layer.weights, figures, strict=True):
            weight.value.assign(tf.constant(figure.astype("f")), read_value=False)


class Encoders(Stateful):
    """Each network's observation scaling, and a maker of the layers that follow it."""

    def __init__(self, settings: NetworkSettings, team: Team) -> None:
        self.team, self._settings = team, settings
        self.sharing = Sharing.of(team, settings.share_roles)
        self.spaces: list[Spaces] = self.sharing.per_network(team.spaces)
        self.scalers = [
            Scaler(s.obs_dim, f"scaling_{i}", settings.linear_range)
            for i, s in enumerate(self.spaces)
        ]
        self.state_scaler = (
            Scaler(team.state_size, "state_scaling", settings.linear_range)
            if team.state_size
            else None
        )

    def observe(
        self, observation: np.ndarray, present: np.ndarray, global_state: np.ndarray | None = None
    ) -> None:
        """Takes raw observations [..., N, obs_dim] into the scaling, where `present` [..., N]."""
        if self.state_scaler and global_state is not None:
            self.state_scaler.observe(global_state.reshape(-1, self.team.state_size))
        for scaler, spaces, members in zip(
            self.scalers, self.spaces, self.sharing.members, strict=True
        ):
            scaler.observe(observation[..., members, : spaces.obs_dim][present[..., members]])

    def scaled(self, observation: tf.Tensor) -> list[tf.Tensor]:
        """Raw [batch, N, obs_dim] -> each network's scaled rows, without their padding."""
        rows = zip(self.scalers, self.sharing.split(observation), self.spaces, strict=True)
        return [scaler(own[:, : spaces.obs_dim]) for scaler, own, spaces in rows]

    def side_by_side(self, observation: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """The scaled observations of those `present` [batch, N], as [batch, N · obs_dim]."""
        scaled = ops.where(
            ops.expand_dims(present, -1), self.sharing.join(self.scaled(observation)), 0.0
        )
        return ops.reshape(scaled, (-1, self.team.size * self.team.obs_dim))

    def encode(self, network: int, scaled: tf.Tensor) -> tf.Tensor:
        """Passes one network's rows through a new instance of the user's encoder, if any."""
        if not (source := self._settings.encoder):
            return scaled
        name = plugins.name_of(source)
        with plugins.users_code(f"the encoder {name}"):
            if not isinstance(layer := plugins.imported(source, "encoder")(), keras.Layer):
                raise UserError(f"the encoder {name} returned {layer!r:.40}, not a Keras layer")
            layer.name = f"encoder_{network}"  # One that was named would clash with its siblings.
            features = layer(structured(scaled, self.spaces[network]))
            return keras.layers.Flatten()(features)

    def add_shared(
        self, network: int, hidden: tf.Tensor, shared: tf.Tensor, name: str
    ) -> tf.Tensor:
        """Widens a layer's input by `shared` [batch, size], which all the network's agents get.

        `hidden` is that layer's output for the rows of `Sharing.split`. The new product is taken
        once for each step, and not once for each agent.
        """
        agents, units = len(self.sharing.members[network]), hidden.shape[-1]
        added = ops.expand_dims(dense(units, name, use_bias=False)(shared), 1)
        return ops.reshape(ops.reshape(hidden, (-1, agents, units)) + added, (-1, units))

    def has_ids(self, network: int) -> bool:
        return bool(self._settings.agent_ids) and len(self.sharing.members[network]) > 1

    def first_layer(
        self, network: int, rows: tf.Tensor, units: int, name: str, ids: tf.Tensor | None = None
    ) -> tf.Tensor:
        """A new dense layer, plus an embedding of the agent's id where the network has those.

        Without `ids` [rows], the rows are those of `Sharing.split`.
        """
        # With biases of zero, ReLUs could not tell a reading from a multiple of it.
        spread = keras.initializers.RandomUniform(-(limit := rows.shape[-1] ** -0.5), limit)
        hidden = dense(units, name, bias_initializer=spread)(rows)
        agents = len(self.sharing.members[network])
        if not self.has_ids(network):
            return hidden
        limit = (rows.shape[-1] + agents) ** -0.5  # as if a one-hot id were a further input
        initializer = keras.initializers.RandomUniform(-limit, limit)
        embedding = keras.layers.Embedding(agents, units, initializer, name=f"{name}_id")
        if ids is not None:
            return hidden + embedding(ids)
        by_agent = ops.reshape(hidden, (-1, agents, units))
        return ops.reshape(by_agent + embedding(agent_ids(by_agent)), (-1, units))


def agent_ids(values: tf.Tensor) -> tf.Tensor:
    """0 to N - 1 as [1, N], from any [batch, N, size], since a layer needs a symbolic input."""
    return ops.cumsum(ops.ones_like(values[:1, :, 0], "int32"), 1) - 1
