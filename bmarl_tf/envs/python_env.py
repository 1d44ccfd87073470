"""A PettingZoo or Gymnasium environment, called from TensorFlow's loop."""

import array
import functools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np
import tensorflow as tf

from bmarl_tf.envs import probes
from bmarl_tf.envs.copies import Copies, Steps
from bmarl_tf.envs.env import Action, Env, TimeStep
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.envs.workers import Workers

MAX_INFOS = 64

_log = logging.getLogger(__name__)


class PythonEnv(Env):
    """Its state lives in the copies, which cannot be saved without pickle.

    So it keeps each copy's actions since the last reset, and `restore` plays them again.
    """

    compiled = False

    def __init__(self, settings: EnvSettings, first: Any = None) -> None:
        self._copies = Workers(settings) if settings.workers else Copies(settings, first)
        self.team, self.copies, self.info_names = self._copies.team, settings.num_envs, []
        self._limit, self._warned = settings.max_episode_steps, set[str]()
        self._graph_thread = ThreadPoolExecutor(1)
        self._idle = np.full((self.copies, self.team.size, 1 + self.team.components), -1, "f")

    def reset(self, seed: tf.Tensor) -> tuple[Any, TimeStep]:
        return (), self._call(self._reset, seed)

    def step(
        self, state: Any, timestep: TimeStep, action: Action, seed: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        rows = tf.concat([tf.cast(action.number, tf.float32)[..., None], action.components], -1)
        return (), self._call(self._step, rows, timestep.final)

    def frame(self, state: Any) -> np.ndarray:
        return self._copies.frame()

    def run(self, graph: Callable[..., Any], *arguments: Any) -> Any:
        """The graph runs on another thread, and the copies on this one.

        A simulator may be bound to the thread that made it, and its exceptions stay its own.
        """
        self._requests, self._replies = requests, replies = SimpleQueue[Any](), SimpleQueue[Any]()
        future = self._graph_thread.submit(graph, *arguments)
        future.add_done_callback(lambda _: requests.put(None))
        try:
            while request := requests.get():
                replies.put(request())
        finally:
            replies.put([])  # This fails a graph that still waits.
        return future.result()

    def save(self) -> dict[str, np.ndarray]:
        self.team.masks.update(self._copies.masks())
        return {
            "seed": self._seed,
            "episodes": self._episodes,
            "lengths": np.array([len(actions) for actions in self._actions]),
            "actions": np.concatenate(self._actions),
            "observation": self._now.observation,
            "final": self._now.final,
            "info_names": np.array(self.info_names, str),
        }

    def restore(self, saved: dict[str, np.ndarray]) -> np.ndarray:
        self._seed, self._episodes = saved["seed"], saved["episodes"]
        self.info_names[:] = saved["info_names"].tolist()
        played = np.split(saved["actions"], np.cumsum(saved["lengths"])[:-1])
        self._actions = [array.array("f", actions.tobytes()) for actions in played]
        steps = saved["lengths"] // self._idle[0].size
        now = self._copies.step(self._idle, self._seeds(), self._episodes)
        lost = np.zeros(self.copies, bool)
        for step in range(steps.max()):
            action = self._idle.copy()
            for copy in np.flatnonzero(steps > step):
                action[copy] = played[copy].reshape(-1, *action.shape[1:])[step]
            # An episode that has taken another course may not allow these actions.
            acts = action[..., 0] >= 0
            fits = (acts == now.present) & (self._allows(now.legal, action) | ~acts)
            lost |= (steps > step) & (now.final | ~fits.all(1))
            action[lost] = -1
            now = self._copies.step(action, np.full(self.copies, -1), self._episodes)
        self._now = now
        lost |= (now.observation != saved["observation"]).any((1, 2)) | now.final
        return lost & ~saved["final"]

    def repeatable(self) -> bool:
        return probes.repeatable(self._copies, self.copies)

    def is_zero_sum(self) -> bool:
        return probes.is_zero_sum(self._copies, self.copies)

    def has_still_pictures(self) -> bool:
        return self.team.has_pixels and probes.is_still(self._copies, self.copies)

    def close(self) -> None:
        self._graph_thread.shutdown()
        self._copies.close()

    def _allows(self, legal: np.ndarray, action: np.ndarray) -> np.ndarray:
        """Whether each agent's choices are legal, bool [C, N]."""
        allowed, first = np.ones(legal.shape[:2], bool), int(bool(self.team.components))
        for agent, spaces in enumerate(self.team.spaces):
            starts = np.cumsum([0, *spaces.actions.choices])[:-1]
            slots = starts + action[:, agent, first : first + len(starts)].astype(int)
            allowed[:, agent] = np.take_along_axis(legal[:, agent], slots, 1).all(1)
        return allowed

    def _call(self, function: Any, *inputs: tf.Tensor) -> TimeStep:
        def ask(*arrays: np.ndarray) -> list[np.ndarray]:
            self._requests.put(functools.partial(function, *arrays))
            return self._replies.get()

        team, copies = self.team, self.copies
        agents = [copies, team.size]
        specs = {
            "observation": (tf.as_dtype(team.row_dtype), [*agents, team.row_size]),
            "legal": (tf.bool, [*agents, team.actions]),
            "present": (tf.bool, agents),
            "global_state": (tf.float32, [copies, team.state_size]),
            "reward": (tf.float32, agents),
            "terminated": (tf.bool, agents),
            "final": (tf.bool, [copies]),
            "step": (tf.int32, [copies]),
            "info": (tf.float32, [copies, MAX_INFOS]),
        }
        outputs = tf.numpy_function(ask, inputs, [dtype for dtype, _ in specs.values()])
        for output, (_, shape) in zip(outputs, specs.values(), strict=True):
            output.set_shape(shape)
        fields = dict(zip(specs, outputs, strict=True))
        return TimeStep(**fields, raw_reward=fields["reward"])

    def _reset(self, seed: np.ndarray) -> list[np.ndarray]:
        self._seed, self._episodes = seed.copy(), np.arange(self.copies) + 1 - self.copies
        self._actions = [array.array("f") for _ in range(self.copies)]
        return self._step(self._idle, np.ones(self.copies, bool))

    def _seeds(self, chosen: Any = True) -> np.ndarray:
        """Each episode's seed follows from its number, whatever happened in the others."""
        seeds = np.full(self.copies, -1)
        for copy in np.flatnonzero(np.broadcast_to(chosen, self.copies)):
            key = [*self._seed.view(np.uint32), self._episodes[copy]]
            seeds[copy] = np.random.SeedSequence(key).generate_state(1)[0] >> 1
        return seeds

    def _step(self, action: np.ndarray, restart: np.ndarray) -> list[np.ndarray]:
        self._episodes = self._episodes + self.copies * restart
        for copy, rows in enumerate(action):
            if restart[copy]:
                del self._actions[copy][:]
            else:
                self._actions[copy].frombytes(rows.tobytes())
        self._now = now = self._copies.step(action, self._seeds(restart), self._episodes)
        return [*now[:-1], self._info(now)]

    def _info(self, now: Steps) -> np.ndarray:
        info, names = np.full((self.copies, MAX_INFOS), np.nan, np.float32), self.info_names
        for copy in np.flatnonzero(now.final):
            if now.step[copy] == self._limit:
                self._warn(
                    f"an episode reached {self._limit:,} steps and was truncated; "
                    "max_episode_steps sets this limit"
                )
            for name, value in now.info[copy].items():
                if name not in names and len(names) < MAX_INFOS:
                    names.append(name)
                if name in names:
                    info[copy, names.index(name)] = value
                else:
                    self._warn(f"only the first {MAX_INFOS} numbers in the infos are logged")
        return info

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning(message)
