"""From raw observations to the first hidden layer, for actors and critics alike."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from bmarl_tf import plugins
from bmarl_tf.envs.nests import nested
from bmarl_tf.envs.packing import unpacked
from bmarl_tf.envs.spaces import Spaces
from bmarl_tf.envs.team import Team
from bmarl_tf.errors import UserError
from bmarl_tf.networks.pictures import convolved, picture_channels, pictures_of
from bmarl_tf.networks.settings import ENCODERS, NetworkSettings
from bmarl_tf.networks.sharing import Sharing
from bmarl_tf.ops.graphs import untouched
from bmarl_tf.ops.moments import Moments, divisor
from bmarl_tf.state import Stateful

_MOST_OBSERVED = 2**22  # numbers of one trajectory that the scaling takes in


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


def _condensed(features: tf.Tensor) -> tf.Tensor:
    """A picture's features with the weight of four readings, so that they drown no vector."""
    values = dense(32)(features)
    return 2 * values * ops.rsqrt(ops.sum(ops.square(values), -1, keepdims=True) + 1e-5)


def compress(values: tf.Tensor, linear_range: float) -> tf.Tensor:
    """The identity within ±`linear_range`, then like a square root, so far values stay distinct."""
    within = ops.clip(values, -linear_range, linear_range)
    excess = values - within
    return within + excess * ops.rsqrt(ops.abs(excess) + 1)


def structured(flat: tf.Tensor, spaces: Spaces) -> Any:
    """[rows, obs_dim] in the shape of the observation space. Discrete parts stay one-hot."""
    paths = [leaf.path for leaf in spaces.leaves]
    arrays = [
        ops.reshape(
            flat[:, span], (-1, *(leaf.shape if leaf.shape and not leaf.ranges else [leaf.size]))
        )
        for leaf, span in spaces.spans()
    ]
    tuples = {path[:i] for path in paths for i, key in enumerate(path) if isinstance(key, int)}
    return nested(paths, arrays, tuples, list)


class Scaler(Stateful):
    """Standardises each component by its running moments, with stock Keras layers alone."""

    def __init__(
        self,
        size: int,
        name: str,
        linear_range: float,
        pictures: Sequence[tuple[slice, np.ndarray]] = (),
    ) -> None:
        """Each of `pictures` is a span and its numbers' channels.

        Each pixel has its own mean, which takes a still background away. Its variance is halfway to
        its channel's, so that a small, rare object stands out, within bounds.
        """
        self.moments, self._pictures = Moments(size), pictures
        self.compress: Any = functools.partial(compress, linear_range=linear_range)
        # Frozen, this is (x - mean) / deviation. Keras' Normalization would fix both in a graph.
        self.layer = keras.layers.BatchNormalization(
            epsilon=0.0, center=False, scale=False, trainable=False, name=name
        )
        self.layer.build((None, size))

    def __call__(self, rows: tf.Tensor) -> tf.Tensor:
        scaled, pieces, end = self.layer(rows), [], 0
        if not self._pictures:
            return self.compress(scaled)
        for span, _ in (*self._pictures, (slice(rows.shape[-1], None), None)):
            pieces += [self.compress(scaled[:, end : span.start])] if end < span.start else []
            pieces += [scaled[:, span]] if (end := span.stop) else []
        return ops.concatenate(pieces, -1) if len(pieces) > 1 else pieces[0]

    def observe(self, rows: np.ndarray) -> None:
        """Takes in [rows, size]."""
        (moments := self.moments).add(rows)
        variance = moments.variance.copy()
        for span, channel in self._pictures:
            pooled = np.bincount(channel, variance[span]) / np.bincount(channel)
            # A channel that has hardly varied yet must not drown the others once it does.
            variance[span] = (variance[span] + pooled[channel]) / 2 + pooled.mean() / 10
        figures = moments.mean, divisor(variance, moments.mean) ** 2
        for weight, figure in zip(self.layer.weights, figures, strict=True):
            weight.value.assign(tf.constant(figure.astype("f")), read_value=False)


class Encoders(Stateful):
    """Each network's observation scaling, and a maker of the layers that follow it."""

    def __init__(self, settings: NetworkSettings, team: Team) -> None:
        self.team, self._settings = team, settings
        self.sharing = Sharing.of(team, settings.share_roles)
        self.spaces: list[Spaces] = self.sharing.per_network(team.spaces)
        self._pictures = [pictures_of(spaces, settings.encoder) for spaces in self.spaces]
        if settings.encoder == "conv" and not any(self._pictures):
            raise UserError("encoder is conv, but no agent sees an array of two or more axes")
        self.scalers = []
        for i, spaces in enumerate(self.spaces):
            pictures = picture_channels(spaces, settings.encoder)
            scaler = Scaler(spaces.obs_dim, f"scaling_{i}", settings.linear_range, pictures)
            self.scalers.append(scaler)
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
        if (every := math.ceil(observation.size / _MOST_OBSERVED)) > 1 or self.team.has_pixels:
            observation = observation.reshape(-1, *observation.shape[-2:])
            # At random, as an even stride could keep to one copy, or to one player's turns.
            kept = np.random.default_rng(0).permutation(len(observation))[::every]
            observation = unpacked(tf.constant(observation[kept]), self.team).numpy()
            present = present.reshape(-1, self.team.size)[kept]
        for scaler, spaces, members in zip(
            self.scalers, self.spaces, self.sharing.members, strict=True
        ):
            scaler.observe(observation[..., members, : spaces.obs_dim][present[..., members]])

    @untouched
    def scaled(self, observation: tf.Tensor) -> list[tf.Tensor]:
        """Raw [batch, N, obs_dim] -> each network's scaled rows, without their padding."""
        observation = unpacked(observation, self.team)
        rows = zip(self.scalers, self.sharing.split(observation), self.spaces, strict=True)
        return [scaler(own[:, : spaces.obs_dim]) for scaler, own, spaces in rows]

    def side_by_side(self, observation: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """The scaled observations of those `present` [batch, N], as [batch, N · obs_dim]."""
        return side_by_side(self.sharing.join(self.scaled(observation)), present)

    @property
    def may_convolve(self) -> bool:
        """Whether the user's own encoder gets arrays that it could convolve."""
        arrays = (len(leaf.shape) > 1 for spaces in self.spaces for leaf in spaces.leaves)
        return self._settings.encoder not in ENCODERS and any(arrays)

    @property
    def has_pictures(self) -> bool:
        return any(self._pictures)

    def encode(self, network: int, scaled: tf.Tensor) -> tf.Tensor:
        """Passes one network's rows through a new encoder: the user's, or that of pictures."""
        if (source := self._settings.encoder) in ENCODERS:
            if not (pictures := self._pictures[network]):
                return scaled
            if len(leaves := self.spaces[network].leaves) == 1:
                return convolved(scaled, leaves[0])
            pieces = [
                _condensed(convolved(scaled[:, span], leaf))
                if leaf in pictures
                else scaled[:, span]
                for leaf, span in self.spaces[network].spans()
            ]
            return ops.concatenate(pieces, -1)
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


def side_by_side(values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """The rows [batch, N, size] of those `present` [batch, N], as [batch, N · size]."""
    shown = ops.where(ops.expand_dims(present, -1), values, 0.0)
    return ops.reshape(shown, (-1, values.shape[1] * values.shape[2]))


def agent_ids(values: tf.Tensor) -> tf.Tensor:
    """0 to N - 1 as [1, N], from any [batch, N, size], since a layer needs a symbolic input."""
    return ops.cumsum(ops.ones_like(values[:1, :, 0], "int32"), 1) - 1
