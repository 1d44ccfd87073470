"""Films a run's team."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import tensorflow as tf
from PIL import Image

from bmarl_tf.data import rollout
from bmarl_tf.models import categorical
from bmarl_tf.runs.files import replacing
from bmarl_tf.runs.run import Run
from bmarl_tf.seeds import Purpose, derive
from mpe_envs import render

EPISODES = 4
MAX_FRAMES = 500


def _frames(run: Run, policy: rollout.Policy, seed: int) -> Iterator[Image.Image]:
    env, legal = rollout.make_env(run.config, 1), run.team.real_actions[..., None]
    for episode in range(EPISODES):
        start = derive(seed, Purpose.VIDEO, episode)
        state, timestep = env.reset(start)
        yield Image.fromarray(render.frame(env.scenario, state))
        for uniform in tf.random.stateless_uniform([env.episode_length, run.team.size, 1], ~start):
            log_policy = policy(tf.transpose(timestep.observation, [1, 2, 0]), legal)
            state, timestep = env.step(state, tf.transpose(categorical.sample(log_policy, uniform)))
            yield Image.fromarray(render.frame(env.scenario, state))


def write_video(run: Run, policy: rollout.Policy, path: Path, seed: int = 0) -> None:
    """A looping GIF of a few fresh episodes."""
    frames = list(islice(_frames(run, policy, seed), MAX_FRAMES))
    # One small palette for all frames lets each store only the pixels that changed.
    palette = frames[0].quantize(32, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with replacing(path) as file:
        duration = 1000 // render.FRAMES_PER_SECOND
        first.save(file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
