"""Writes a run's actors as the next version of a model to deploy.

python -m launch.export --run_dir=DIR --export_dir=OUT
"""

from collections.abc import Sequence
from pathlib import Path

import bmarl_tf
from bmarl_tf.api import CHECKPOINT, FORMAT
from bmarl_tf.errors import UserError
from bmarl_tf.exports import versions
from bmarl_tf.settings import Setting
from launch import command
from launch.flags import CommandLine

COMMAND_LINE = CommandLine(
    __doc__,
    {
        "run_dir": Setting("", "The run's folder."),
        "export_dir": Setting("", "The folder that holds the model's numbered versions."),
        "checkpoint": CHECKPOINT,
        "format": FORMAT,
        "critic": Setting(False, "Add a signature for each action's value and its uncertainty."),
        "novelty": Setting(False, "Add an output that says how strange an observation is."),
    },
)


def main(argv: Sequence[str]) -> int:
    given = COMMAND_LINE.parse(argv)
    if not {"run_dir", "export_dir"} <= given.keys():
        raise UserError("--run_dir and --export_dir are needed: the run, and where to put it")
    export_dir, format = Path(given["export_dir"]).expanduser(), given.get("format", "saved_model")
    versions.next_version(export_dir, format)
    run = bmarl_tf.load(given["run_dir"], given.get("checkpoint", "last"))
    critic = given.get("critic", False)
    version = bmarl_tf.export(run, export_dir, format, critic, given.get("novelty", False))
    parts = [*run.team.agents, *["the critic"] * critic]
    print(f"Wrote {version}: {', '.join(parts)}, after {run.episode:,} episodes")
    return 0


if __name__ == "__main__":
    command.run(main)
