"""Scores a saved run on fresh episodes.

python -m launch.evaluate --run_dir=DIR
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bmarl_tf
from bmarl_tf import runtime
from bmarl_tf.api import CHECKPOINT, EPISODES, SEED
from bmarl_tf.config import Config
from bmarl_tf.envs.settings import normalise
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from bmarl_tf.storage.files import write_text
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.training.metrics import RATES
from launch import command
from launch.flags import CommandLine

_MOST_CALIBRATION_EPISODES = 1000

COMMAND_LINE = CommandLine(
    __doc__,
    {
        "run_dir": Setting("", "The run's folder."),
        "checkpoint": CHECKPOINT,
        "episodes": EPISODES,
        "seed": SEED,
        "greedy": Setting(False, "Take each agent's likeliest action instead of drawing one."),
        "random_role": Setting("", "A role, an agent, or all, that acts at random."),
        "other_run": Setting("", "The folder of a second run, which plays --other_role."),
        "other_role": Setting(
            "", "The role or agent that --other_run plays; in a zero-sum game, by default each."
        ),
        "env": Setting("", "Play here, not in the run's own environment.", normalise=normalise),
        "env_kwargs": Setting({}, "The environment's parameters, in place of the run's."),
        **{k: Config.declared()[k] for k in ("observation_noise", "action_drop", "workers")},
        "output": Setting("", "A .json file to write the scores to."),
        "video": Setting("", "A .gif file to film four episodes into."),
        "calibration": Setting("", "A .png file to draw the critic's calibration in."),
        "threads": Config.declared()["threads"],
    },
)


def _destination(flag: str, name: str | None, suffix: str) -> Path | None:
    """Checks an output's name before the work that would fill it."""
    if name is None:
        return None
    path = Path(name).expanduser()
    if path.suffix.lower() != suffix or path.is_dir():
        raise UserError(f"--{flag} must name a {suffix} file, not {name}")
    run = RunFolder(path.parent)
    if path in (run.record, run.curve) and run.checkpoints.path.exists():
        raise UserError(f"--{flag} would overwrite {path}, which is part of a run")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _describe(mean: float | None, interval: list[float] | None) -> str:
    if mean is None:
        return "never in play"
    return f"{mean:.4g}" + (" ({:.4g} to {:.4g})".format(*interval) if interval else "")


def _print(result: dict[str, Any]) -> None:
    trained = "after {trained_episodes:,} episodes and {trained_steps:,} steps".format(**result)
    print(f"{result['algorithm']} on {result['env']}, {trained}")
    scores, each = {"all agents": result, **result["roles"]}, ""
    if sides := [side for side in result["roles"] if f"win_rate_{side}" in result]:
        scores = {side: scores[side] for side in sides}
    if result["opponent"]:
        print(f"It takes each side in turn, and its opponent is {result['opponent']}.")
        scores, each = {"mean": result} | scores, " for each side"
    if result["random_role"]:
        print(f"At random: {result['random_role']}.")
    if result["other_role"]:
        print("From {other_run}: {other_role}.".format(**result))
    count = f"{result['episodes']:,} fresh episodes{each}"
    print(f"Reward per agent over {count} ({result['confidence']:.0%} intervals):")
    line = f"  {{:<{max(map(len, scores)) + 2}}}{{:<36}}{{}}"
    print(line.format("", "per step", "per episode"))
    for name, score in scores.items():
        step = _describe(score["reward_per_step"], score["interval"])
        print(
            line.format(
                name, step, _describe(score["reward_per_episode"], score["episode_interval"])
            )
        )
    for side in sides:
        won, lost = (result[f"{name}_{side}"] for name in RATES)
        print(f"{side} wins {won:.1%} of games, and loses {lost:.1%}.")
    shown = ("episode_length", "info_") if sides else ("team_", "episode_length", "info_")
    more = (name for name in result if name.startswith(shown))
    print(", ".join(f"{name} {result[name]:.4g}" for name in more))


def _print_calibration(calibration: dict[str, Any]) -> None:
    covered = calibration["coverage"][calibration["levels"].index(0.9)]
    interval = calibration["interval_at_90"]
    reach = " ({:.1%} to {:.1%})".format(*interval) if interval else ""
    print(f"The critic's 90% intervals hold {covered:.1%}{reach} of its targets.")


def main(argv: Sequence[str]) -> int:
    given = COMMAND_LINE.parse(argv)
    if "run_dir" not in given:
        raise UserError("--run_dir is needed: the folder of the run to score")
    run_dir = given.pop("run_dir")
    for folder in (run_dir, given.get("other_run", run_dir)):
        RunFolder(folder).config()
    output = _destination("output", given.pop("output", None), ".json")
    video = _destination("video", given.pop("video", None), ".gif")
    plot = _destination("calibration", given.pop("calibration", None), ".png")

    runtime.prepare(given.pop("threads", 0))
    from bmarl_tf.evaluation.calibration import draw
    from bmarl_tf.evaluation.match import Match
    from bmarl_tf.evaluation.video import write_video

    run = bmarl_tf.load(run_dir, given.pop("checkpoint", "last"))
    episodes, seed = given.pop("episodes", None), given.pop("seed", 0)
    if "other_run" in given:
        given["other_run"] = bmarl_tf.load(given["other_run"])
    if plot:
        _ = run.critic  # A run without a posterior is refused before the work.
    result: dict[str, Any] = bmarl_tf.evaluate(run, episodes, seed, **given) | {"calibration": None}
    _print(result)
    if run.config.head == "bayesian":
        fewer = min(result["episodes"], _MOST_CALIBRATION_EPISODES)
        print(f"Checking the critic's calibration on {fewer:,} episodes...", flush=True)
        result["calibration"] = bmarl_tf.calibrate(run, fewer, seed, **given)
        _print_calibration(result["calibration"])
        if plot:
            draw(result["calibration"], plot)
            print(f"Wrote {plot}")
    if output:
        write_text(output, json.dumps(result, indent=2) + "\n")
        print(f"Wrote {output}")
    if video:
        write_video(Match(run, **given), video, seed)
        print(f"Wrote {video}")
    return 0


if __name__ == "__main__":
    command.run(main)
