"""Scores a saved run on fresh episodes.

python -m launch.evaluate --run_dir=DIR
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bmarl_tf
from bmarl_tf import runtime
from bmarl_tf.config import Config
from bmarl_tf.errors import UserError
from bmarl_tf.runs.files import write_text
from bmarl_tf.runs.folder import RunFolder
from bmarl_tf.settings import Setting
from launch import command
from launch.flags import CommandLine

COMMAND_LINE = CommandLine(
    __doc__,
    {
        "run_dir": Setting("", "The run's folder."),
        "episodes": Setting(1000, "Episodes to play.", 1, 10**7),
        "seed": Setting(0, "Decides the starts and the actions drawn.", 0, 2**32 - 1),
        "greedy": Setting(False, "Take each agent's likeliest action instead of drawing one."),
        "random_role": Setting("", "A role, or all, that acts at random.", normalise=str.lower),
        "output": Setting("", "A .json file to write the scores to."),
        "video": Setting("", "A .gif file to film four episodes into."),
        "threads": Config.declared()["threads"],
    },
)


def _destination(flag: str, name: str | None, suffix: str, run_dir: str) -> Path | None:
    """Checks an output's name before the work that would fill it."""
    if name is None:
        return None
    path = Path(name).expanduser()
    if path.suffix.lower() != suffix or path.is_dir():
        raise UserError(f"--{flag} must name a {suffix} file, not {name}")
    record = RunFolder(run_dir).record
    if path.name == record.name and path.with_name("checkpoints").exists():
        raise UserError(f"--{flag} would overwrite {path}, which holds a run's settings")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _describe(score: dict[str, Any]) -> str:
    error = score["standard_error"]
    return f"{score['reward_per_step']:.3f}" + ("" if error is None else f" ± {error:.3f}")


def main(argv: Sequence[str]) -> int:
    given = COMMAND_LINE.parse(argv)
    if "run_dir" not in given:
        raise UserError("--run_dir is needed: the folder of the run to score")
    run_dir = given.pop("run_dir")
    RunFolder(run_dir).config()
    output = _destination("output", given.pop("output", None), ".json", run_dir)
    video = _destination("video", given.pop("video", None), ".gif", run_dir)

    runtime.prepare(given.pop("threads", 0))
    from bmarl_tf.runs.evaluate import acting_policy, evaluate
    from bmarl_tf.runs.video import write_video

    run = bmarl_tf.load(run_dir)
    result = evaluate(run, **given)
    print(f"{run.config.algorithm} on {run.config.env}, after {run.episode:,} episodes")
    print(f"Reward per step over {result['episodes']:,} fresh episodes (± one standard error):")
    for name, score in {"all agents": result, **result["roles"]}.items():
        print(f"  {name:<12}{_describe(score)}")
    if output:
        write_text(output, json.dumps(result, indent=2) + "\n")
        print(f"Wrote {output}")
    if video:
        policy = acting_policy(run, result["greedy"], given.get("random_role", ""))
        write_video(run, policy, video, result["seed"])
        print(f"Wrote {video}")
    return 0


if __name__ == "__main__":
    command.run(main)
