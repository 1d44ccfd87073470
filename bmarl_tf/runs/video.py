"""Films a run's team."""

import contextlib
import dataclasses
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from bmarl_tf.config import Config
from bmarl_tf.data import rollout
from bmarl_tf.data.external import External, choose
from bmarl_tf.data.stress import Stress
from bmarl_tf.envs import sources
from bmarl_tf.envs.copies import Copies
from bmarl_tf.errors import UserError
from bmarl_tf.models.policy import Behaviour
from bmarl_tf.runs.evaluation import Match
from bmarl_tf.runs.files import replacing
from bmarl_tf.seeds import Purpose, derive
from mpe_envs import render

EPISODES = 4
MAX_FRAMES = 500


def _scenario_frames(venue: Config, behaviour: Behaviour, seed: int) -> Iterator[np.ndarray]:
    env = rollout.make_env(venue, 1)
    team = rollout.team_of(env)
    legal = team.real_actions[None]
    agents, live = legal.shape[1], legal[..., 0]
    for episode in range(EPISODES):
        start = derive(seed, Purpose.VIDEO, episode)
        state, timestep = env.reset(start)
        memory = tf.zeros([agents, behaviour.memory_size, 1])
        yield render.frame(env.scenario, state)
        stress = Stress(venue, team, start)
        for step, uniform in enumerate(
            tf.random.stateless_uniform([env.episode_length, agents, 1], ~start)
        ):
            seen = stress.observed(timestep.observation, step)
            action, _, memory = choose(behaviour, seen, legal, live, memory, uniform)
            state, timestep = env.step(state, stress.executed(action, legal, step))
            yield render.frame(env.scenario, state)


def _outside_frames(venue: Config, behaviour: Behaviour, seed: int) -> Iterator[np.ndarray]:
    kwargs = venue.env_kwargs | {"render_mode": "rgb_array"}
    frames: list[np.ndarray] = []

    def watch() -> None:
        assert isinstance(external.copies, Copies)
        if len(frames) < MAX_FRAMES:
            with sources.users_code("rendering the environment"):
                frames.append(np.array(external.copies.envs[0].render()))
            if frames[-1].ndim != 3:
                raise UserError("a video needs render() to return an RGB array")

    filmed = dataclasses.replace(venue, env_kwargs=kwargs, workers=0)
    with contextlib.closing(External(filmed, 1)) as external:
        for episode in range(EPISODES):
            external.play(behaviour, derive(seed, Purpose.VIDEO, episode), episode, watch)
            yield from frames
            frames.clear()


def write_video(match: Match, path: Path, seed: int = 0) -> None:
    """A looping GIF of a few fresh episodes."""
    venue = match.venue()
    film = (_outside_frames if venue.outside else _scenario_frames)(venue, match.behaviour(), seed)
    frames = [Image.fromarray(np.uint8(frame)).convert("RGB") for frame in islice(film, MAX_FRAMES)]
    if not venue.outside:
        # One small palette for all frames lets each store only the pixels that changed.
        palette = frames[0].quantize(32, Image.Quantize.FASTOCTREE)
        frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    with replacing(path) as file:
        duration = 1000 // render.FRAMES_PER_SECOND
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
        )
