"""Migrates a checkpoint of format 2, in memory.

Format 2 stacks all networks' weights as [networks, outputs, inputs], pads each agent to the
largest one's sizes, and follows an observation with a one-hot id. Its replay is whole episodes.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np

from bmarl_tf import state
from bmarl_tf.algorithms.off_policy import OffPolicy
from bmarl_tf.config import Config
from bmarl_tf.envs.make import team_of
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.team import Team
from bmarl_tf.networks.actors import make_policy
from bmarl_tf.networks.encoders import Encoders
from bmarl_tf.networks.policy import Policy
from bmarl_tf.networks.settings import NetworkSettings
from bmarl_tf.state import Arrays, under
from bmarl_tf.storage.checkpoints import Segment
from bmarl_tf.storage.policies import policy_state
from bmarl_tf.training.metrics import LEARNER, Metrics
from bmarl_tf.training.table import Table

_CLIP = 10.0
_LOSSES = ("critic_loss", "actor_loss", "posterior_std")


def _layer_weights(name: str, network: int, old: Arrays, encoders: Encoders) -> list[np.ndarray]:
    """One network's weights of the layer `name`."""
    if name == "identity":
        return [old["identity/embedding"][..., 0]]
    if name == "gru":  # Keras has the update gate first.
        halves = (_layer_weights(x, network, old, encoders) for x in ("from_input", "from_memory"))
        (from_input, input_bias), (from_memory, memory_bias) = halves
        gates = np.arange(len(input_bias)).reshape(3, -1)[[1, 0, 2]].ravel()
        return [
            x[..., gates] for x in (from_input, from_memory, np.stack([input_bias, memory_bias]))
        ]
    stem = name.removesuffix("_id")
    stem = "values" if stem == "logits" and "values/kernel" in old else stem
    kernel, bias = old[f"{stem}/kernel"][network].T, old[f"{stem}/bias"][network, :, 0]
    if name == "logits":
        return [x[: encoders.spaces[network].actions.slots] for x in (kernel.T, bias)]
    if stem not in ("first", "rep_s", "rep_sa", "joint"):
        return [kernel, bias]
    team, spaces, sharing = encoders.team, encoders.spaces[network], encoders.sharing
    ids = max(map(len, sharing.members)) * any(map(encoders.has_ids, range(sharing.networks)))
    seen, identity, rest = np.split(kernel, [team.obs_dim, team.obs_dim + ids])
    identity, members = identity[: len(sharing.members[network])], sharing.members[network]
    if stem == "joint":  # The others' ids never change, so they join this agent's own.
        rest = rest.reshape(team.size - 1, team.obs_dim + ids + team.actions, len(bias))
        place = np.tril(sharing.owner[:, None] == sharing.owner, -1).sum(1)
        for offset, block in enumerate(rest if ids else (), 1):
            identity = identity + block[team.obs_dim + place[(members + offset) % team.size]]
        rest = np.delete(rest, team.obs_dim + np.arange(ids), 1).reshape(-1, len(bias))
    else:
        seen, rest = seen[: spaces.obs_dim], rest[: spaces.actions.slots]
    if name.endswith("_id"):
        return [identity]
    alone = identity[0] if len(identity) == 1 else 0
    return [np.concatenate([seen, rest]), bias + alone]


def _weights(model: keras.Model, old: Arrays, encoders: Encoders, network: int = 0) -> Iterator:
    """Each trainable weight of `model`, with its value in `old`."""
    for layer in (layer for layer in model.layers if layer.trainable_weights):
        words = layer.name.split("_")
        own = next((int(word) for word in words if word.isdigit()), network)
        name = "_".join(word for word in words if not word.isdigit())
        values = _layer_weights(name, own, old, encoders)
        yield from zip(layer.trainable_weights, values, strict=True)


def _learned(algorithm: Any, old: Arrays, copy: str = "") -> Iterator:
    """Each weight of the live networks, or with `copy` "target_" of theirs, and its value."""
    encoders = algorithm.encoders
    for network, actor in enumerate(getattr(algorithm, f"{copy}policy").actors):
        yield from _weights(actor, under("actor", old), encoders, network)
    for mixer in getattr(algorithm, "mixers", [])[bool(copy) :][:1]:
        yield from _weights(mixer, under("mixer", old), encoders)
    critic = under("critic", old) | under("integrator", old) | under("attention", old)
    for name in (f"{copy}context", f"{copy}critic"):
        if hasattr(algorithm, name):
            yield from _weights(getattr(algorithm, name), critic, encoders)
    if "head" in old:
        layers = algorithm.head.target_layers if copy else algorithm.head.live_layers
        for layer, kernel in zip(layers, old["head"], strict=True):
            yield layer.kernel, kernel[: layer.kernel.shape[0]]


def _restore_scaling(encoders: Encoders, old: Arrays) -> None:
    for scaler, members in zip(encoders.scalers, encoders.sharing.members, strict=True):
        size = len(scaler.moments.mean)
        vars(scaler.moments).update({k: x[members[0], :size] for k, x in old.items()})
        scaler.observe(np.zeros((0, size)))


def _policy(config: Config, team: Team, old: Arrays) -> Policy:
    """The policy as it acted, with standardised observations clipped."""
    encoders, recurrent = Encoders(config.of(NetworkSettings), team), "actor/values/bias" in old
    _restore_scaling(encoders, under("observations", old))
    for scaler in encoders.scalers:
        scaler.compress = lambda values: keras.ops.clip(values, -_CLIP, _CLIP)
    policy = make_policy(encoders, config.hidden_size, recurrent, 0.0 if recurrent else None)
    for network, actor in enumerate(policy.actors):
        for weight, value in _weights(actor, under("actor", old), encoders, network):
            weight.assign(value)
    return policy


def _algorithm(config: Config, team: Team, old: Arrays) -> OffPolicy:
    algorithm = config.build("algorithm", team)
    for weight, value in (
        *_learned(algorithm, old),
        *_learned(algorithm, under("target", old), "target_"),
    ):
        weight.assign(value)
    optimizer, weights = algorithm.optimizer, [id(weight) for weight in algorithm.live_weights]
    optimizer.iterations.assign(old["adam/steps"])
    for kind in ("momentum", "velocity"):
        slots = [variable for variable in optimizer.variables if variable.path.endswith(kind)]
        for weight, value in _learned(algorithm, under(f"adam/{kind}", old)):
            slots[weights.index(id(weight))].assign(value)
    _restore_scaling(algorithm.encoders, under("observations", old))

    scaler, rewards = algorithm.value_scaler, under("rewards", old)
    firsts = [0] if algorithm.as_team else [own[0] for own in algorithm.encoders.sharing.members]
    for moments, agent in zip(scaler.moments, firsts, strict=True):
        vars(moments).update({name: rewards[name][agent] for name in vars(moments)})
    if "outliers/tally" in rewards:
        for network, outliers in enumerate(scaler.outliers):
            outliers.tally = rewards["outliers/tally"][:, network]
    scaler.refresh()

    if posterior := under("posterior", old):
        algorithm.head.residuals.counts = posterior.pop("residuals")
        variables = vars(algorithm.head.posterior) | algorithm.head.posterior.evidence
        for name, value in posterior.items():
            variables[name].assign(value)
    if "epsilon" in old:
        algorithm.epsilon.assign(old["epsilon"])
    algorithm.clock = int(old.get("clock", old["episode"]))
    return algorithm


def _metrics(config: Config, team: Team, old: Arrays) -> Metrics:
    """The returns in old rows take every agent to have acted at every step."""
    metrics, roles = Metrics(team, config.log_every), team.role_names
    names = metrics.rows.names[: metrics.rows.names.index(_LOSSES[-1]) + 1]
    rows = Table(names, old["metrics/rows"].reshape(-1, len(names))).columns()
    length = np.diff(rows["env_steps"], prepend=0) / np.diff(rows["episode"], prepend=0)
    for role in ("", *(f"_{role}" for role in roles)):
        rows[f"reward_per_episode{role}"] = length * rows[f"reward_per_step{role}"]
        rows[f"return_std{role}"] = length * rows[f"reward_std{role}"]
    rows |= {
        "episode_length": length,
        "team_reward_per_episode": team.size * rows["reward_per_episode"],
    }
    metrics.rows = metrics.rows.extended(rows)
    pending = [*metrics.pending.names, *(LEARNER + name for name in _LOSSES)]
    metrics.pending = Table(pending, old["metrics/pending"])
    return metrics


def _team(text: str) -> Team:
    data = json.loads(text)
    for spaces in data["spaces"]:
        part = {"path": [], "shape": spaces["action_shape"], "dtype": spaces["action_dtype"]}
        part["levels"] = spaces["levels"]
        spaces["actions"] = {"parts": [part], "factored": False, "tuples": []}
    added: dict[str, Any] = {"state_size": 0, "state_keys": []}
    added |= dict.fromkeys(["turn_based", "zero_sum", "shares_across_roles"], False)
    return Team.from_json(json.dumps(data | added))


def migrated(config: Config, old: Arrays) -> Arrays:
    """The state of format 3. Every copy of the environment starts a new episode."""
    team = _team(str(old["team"])) if "team" in old else team_of(config.of(EnvSettings))
    policy, metrics = _policy(config, team, old), _metrics(config, team, old)
    if config.fixed_role:
        fixed = under("fixed", old)
        other = _policy(Config(**json.loads(str(fixed["settings"]))), team, fixed)
        policy = policy.with_seats(other, team.members(config.fixed_role, "fixed_role"))
    step = metrics.with_remainder(0).last()["env_steps"]
    counters = {"step": np.array(int(step)), "rounds": old["episode"] // config.num_envs}
    kept = {"episode": old["episode"], "seconds": old["seconds"]} | Table().state("evaluations")
    learned = state.capture(state.slots(_algorithm(config, team, old)))
    return learned | policy_state(policy) | metrics.state() | counters | kept


def _episodes(arrays: Arrays) -> Iterator[Arrays]:
    """Each episode's rows, the final one included."""
    if "rows" in arrays:
        edges = np.cumsum(arrays.pop("rows"))[:-1]
        pieces: list[Any] = [np.split(values, edges) for values in arrays.values()]
    else:
        ends = {"action": -1, "reward": 0, "terminated": False}
        padded = {k: np.insert(arrays[k], arrays[k].shape[1], x, 1) for k, x in ends.items()}
        pieces = list((arrays | padded).values())
    for values in zip(*pieces, strict=True):
        rows = dict(zip(arrays, values, strict=True))
        present, step = rows["action"] >= 0, np.arange(len(rows["action"]), dtype=np.int32)
        present[-1] = present[-2] & ~rows["terminated"][-2]
        rows |= {"present": present, "step": step, "final": step == step[-1]}
        yield rows | {
            "action": rows["action"].astype("i"),
            "global_state": np.zeros((len(step), 0), "f"),
            **dict.fromkeys(("memory", "components"), np.zeros((*present.shape, 0), "f")),
        }


def refill(algorithm: Any, segments: Iterable[tuple[Segment, Arrays]]) -> None:
    """Puts the stored episodes in the algorithm's replay. Long ones' windows start blank."""
    replay, team, width = algorithm.replay, algorithm.team, algorithm.policy.memory_size
    replay.clear()
    for rows in _dealt(segments, algorithm.settings.num_envs):
        if width:
            blank = np.zeros((*rows["step"].shape, team.size, width), np.float32)
            algorithm.windows.add(replay.end, rows["step"], rows["final"], blank)
        replay.refill(replay.end, rows)


def _dealt(segments: Iterable[tuple[Segment, Arrays]], copies: int) -> Iterator[Arrays]:
    """Deals the episodes out to the copies, as arrays [T, copies, ...]."""
    episodes = (episode for _, arrays in segments for episode in _episodes(arrays))
    lanes: list[Arrays] = [{} for _ in range(copies)]
    while True:
        lanes = [lane if len(lane.get("step", ())) else next(episodes, {}) for lane in lanes]
        if not (playing := [lane for lane in lanes if lane]):
            return
        count = min(32, *(len(lane["step"]) for lane in playing))
        # A copy with no episode left idles in final rows.
        idle = {name: np.zeros_like(values[:count]) for name, values in playing[0].items()}
        idle |= {"action": idle["action"] - 1, "final": ~idle["final"]}
        yield {name: np.stack([(lane or idle)[name][:count] for lane in lanes], 1) for name in idle}
        lanes = [{name: values[count:] for name, values in lane.items()} for lane in lanes]
