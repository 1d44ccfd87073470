"""Trains a team of agents.

python -m launch.train --flagfile=rover.flags
python -m launch.train --run_dir=DIR --resume
"""

import signal
from collections.abc import Sequence
from typing import Any

import bmarl_tf
from bmarl_tf.callbacks.signals import StopOnSignal
from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.training.metrics import RATES, SCORE_EPISODES, recent_mean
from launch import command
from launch.flags import CommandLine

COMMAND_LINE = CommandLine(
    __doc__,
    {
        "run_dir": Setting("", "The run's folder; a new one under runs/ if not given."),
        "resume": Setting(False, "Go on from the last checkpoint in --run_dir."),
        **Config.declared(),
    },
    plugins=True,
)


def _print_scores(run: Any) -> None:
    if not run.episode:
        print("No episode has ended yet, so there is no score.")
        return
    window = SCORE_EPISODES
    if run.config.steps:  # A thousand long episodes may be the whole run.
        earlier = run.metrics["episode"][run.metrics["env_steps"] <= 0.8 * run.step][:-1]
        window = min(window, run.episode - int(earlier.max(initial=0)))
    for title, column in {
        "Return": "reward_per_episode",
        "Reward per step": "reward_per_step",
    }.items():
        score, episodes = recent_mean(run.metrics, column, window)
        roles = ", ".join(
            f"{role} {recent_mean(run.metrics, f'{column}_{role}', window)[0]:.3f}"
            for role in run.team.sides or run.team.role_names
        )
        print(f"{title} over the last {episodes:,} episodes: {score:.3f} ({roles})")
    if "win_rate" in run.evaluations:
        won, lost = (run.evaluations[name][-1] for name in RATES)
        opponent = run.config.opponent or "a random player"
        print(f"Against {opponent} it wins {won:.1%} of games, and loses {lost:.1%}.")
    print(f"The learning curve is {RunFolder(run.path).curve}.")


def main(argv: Sequence[str]) -> int:
    texts = COMMAND_LINE.texts(argv)
    if "resume" in texts and (written := RunFolder(texts.get("run_dir") or "").flags).is_file():
        # An edit to run.flags is a changed setting too, to be applied or refused.
        argv = [f"--flagfile={written}", *argv]
    given = COMMAND_LINE.parse(argv)
    run_dir, resume = given.pop("run_dir", None), given.pop("resume", False)
    if resume and run_dir is None:
        raise UserError("--resume needs --run_dir, the folder of the run to go on with")

    with StopOnSignal(signal.SIGINT, signal.SIGTERM) as stop:
        if resume:
            run = bmarl_tf.resume(run_dir, [stop], **given)
        else:
            run = bmarl_tf.train(Config(**given), run_dir, [stop])

    if not run.finished:
        print(f"Stopped at episode {run.episode:,} and step {run.step:,}, and saved. To go on:")
        print(f"  {command.suggestion('train', f'--run_dir={run.path}', '--resume')}")
        return 128 + stop.received
    _print_scores(run)
    print("Next, score it on fresh episodes:")
    print(f"  {command.suggestion('evaluate', f'--run_dir={run.path}')}")
    return 0


if __name__ == "__main__":
    command.run(main)
