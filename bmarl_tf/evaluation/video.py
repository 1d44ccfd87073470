"""Films a run's team."""

import contextlib
from pathlib import Path

import numpy as np
from PIL import Image

from bmarl_tf.envs.make import make_env
from bmarl_tf.evaluation.duels import lineups
from bmarl_tf.evaluation.match import Match
from bmarl_tf.seeds import Purpose, generator
from bmarl_tf.storage.files import replacing
from bmarl_tf.training.rollout import Rollout
from mpe_envs import render

EPISODES = 4
MAX_FRAMES = 500


def write_video(match: Match, path: Path, seed: int = 0) -> None:
    """A looping GIF of a few fresh episodes."""
    settings, rng = match.env_settings(), generator(seed, Purpose.VIDEO)
    one = settings.replace(num_envs=1, render=True)
    policy = match.policy()
    if match.is_duel:
        policy, *_ = lineups(policy, match.opponent()).values()
    with contextlib.closing(make_env(one, match.run.team, match.run.path)) as env:
        (rollout := Rollout(env, policy, 1)).start(rng)
        frames, ended = list[Image.Image](), 0
        while ended < EPISODES and len(frames) < MAX_FRAMES:
            picture = env.frame(rollout.carry.env_state)
            frames.append(Image.fromarray(np.uint8(picture)).convert("RGB"))
            ended += rollout.play(rng).final.sum()
    if env.compiled:
        # One small palette for all frames lets each store only the pixels that changed.
        palette = frames[0].quantize(32, Image.Quantize.FASTOCTREE)
        frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    with replacing(path) as file:
        duration = 1000 // render.FRAMES_PER_SECOND
        frames[0].save(
            file, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
        )
