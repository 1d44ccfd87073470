"""Turns run folders into a page of tables and figures.

python -m launch.report --sweep_dir=DIR --output=FILE.html
"""

from collections.abc import Sequence
from pathlib import Path

from bmarl_tf.errors import UserError
from bmarl_tf.report import reading
from bmarl_tf.settings import Setting
from bmarl_tf.storage.files import replacing, write_text
from bmarl_tf.training.metrics import SCORE_EPISODES
from launch import command
from launch.flags import CommandLine, listed

COMMAND_LINE = CommandLine(
    __doc__,
    {
        "sweep_dir": Setting("", "A folder to search for runs, at any depth."),
        "run_dirs": Setting("", "More runs or folders of runs, with commas between."),
        "output": Setting("report.html", "The page to write."),
        "files": Setting(
            "", "A folder for the same as Markdown, CSV, LaTeX, SVG, PDF and marl-eval JSON."
        ),
        "paper": Setting(
            False, "Score by reward per step, and lay the paper's figures beside ours."
        ),
        "window": Setting(
            SCORE_EPISODES,
            "Episodes that a score averages. Unless given, at most a fifth of a run.",
            1,
            10**8,
        ),
    },
)


def main(argv: Sequence[str]) -> int:
    given = COMMAND_LINE.parse(argv)
    named = filter(None, [given.get("sweep_dir"), *listed(given.get("run_dirs", ""))])
    if not (roots := [Path(name).expanduser() for name in named]):
        raise UserError("--sweep_dir is needed: the folder that holds the runs")
    output = Path(given.get("output", "report.html")).expanduser()
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise UserError(
            f"--output must name a .html file, not {output}; --files=DIR gives other formats"
        )
    logs = reading.find(roots)
    from bmarl_tf.report.document import Report

    report = Report(logs, given.get("window"), given.get("paper", False))
    output.parent.mkdir(parents=True, exist_ok=True)
    write_text(output, report.page(", ".join(root.resolve().name for root in roots)))
    print(f"Wrote {output}: {report.headline}")
    if "files" in given:
        (folder := Path(given["files"]).expanduser()).mkdir(parents=True, exist_ok=True)
        for name, content in report.files():
            with replacing(folder / name) as file:
                file.write(content)
        print(f"Wrote the tables and figures to {folder}")
    return 0


if __name__ == "__main__":
    command.run(main)
