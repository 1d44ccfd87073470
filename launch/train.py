"""Trains a team of agents.

python -m launch.train --flagfile=rover.flags
python -m launch.train --run_dir=DIR --resume
"""

import contextlib
from collections.abc import Sequence

import bmarl_tf
from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.runs.metrics import recent_mean
from bmarl_tf.settings import Setting
from launch import command
from launch.flags import CommandLine
from launch.progress import Progress

COMMAND_LINE = CommandLine(
    __doc__,
    {
        "run_dir": Setting("", "The run's folder; a new one under runs/ if not given."),
        "resume": Setting(False, "Go on from the last checkpoint in --run_dir."),
        **Config.declared(),
    },
)


def main(argv: Sequence[str]) -> int:
    given = COMMAND_LINE.parse(argv)
    run_dir, resume = given.pop("run_dir", None), given.pop("resume", False)
    if resume and run_dir is None:
        raise UserError("--resume needs --run_dir, the folder of the run to go on with")

    with contextlib.closing(Progress()) as progress:
        if resume:
            # An edit to run.flags is a changed setting too, to be applied or refused.
            written = RunFolder(run_dir).flags
            edited = COMMAND_LINE.parse([f"--flagfile={written}"]) if written.is_file() else {}
            settings = {name: edited[name] for name in edited if name in Config.declared()}
            run = bmarl_tf.resume(run_dir, progress, **(settings | given))
        else:
            run = bmarl_tf.train(Config(**given), run_dir, progress)

    if run.episode < run.config.total_episodes:
        print(f"Stopped at episode {run.episode:,}, and saved. To go on:")
        print(f"  {command.suggestion('train', f'--run_dir={run.path}', '--resume')}")
        return 128 + progress.signal
    score, episodes = recent_mean(run.metrics, "reward_per_step")
    roles = (
        f"{role} {recent_mean(run.metrics, f'reward_per_step_{role}')[0]:.3f}"
        for role in run.team.role_names
    )
    print(f"Reward per step over the last {episodes:,} episodes: {score:.3f} ({', '.join(roles)})")
    print(f"The learning curve is {RunFolder(run.path).curve}. Next, score it on fresh episodes:")
    print(f"  {command.suggestion('evaluate', f'--run_dir={run.path}')}")
    return 0


if __name__ == "__main__":
    command.run(main)
