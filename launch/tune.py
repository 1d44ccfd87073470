"""Searches for settings that beat the defaults. Run it again to go on, or with more --trials.

python -m launch.tune --env=rware-tiny-2ag-v2 --steps=5e5 --tune_dir=DIR
"""

import functools
import importlib.util
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from bmarl_tf.config import Config, merged
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from bmarl_tf.storage.files import write_text
from bmarl_tf.storage.folder import flagfile_text
from bmarl_tf.sweeps import plan
from launch import command, sweep
from launch.flags import CommandLine

OWN = {
    "tune_dir": Setting("", "The folder that holds the search, its runs and its result."),
    "trials": Setting(30, "Settings to try, in all.", 4, 1000),
    "space": Setting({}, 'What to search, such as {"gamma": [0.9, 0.99]}.'),
    "check_seeds": Setting(3, "Fresh seeds for the best trials and for the defaults.", 1, 1000),
} | {name: sweep.OWN[name] for name in ("jobs", "scheduler", "worker_dir")}
COMMAND_LINE = CommandLine(__doc__, OWN | Config.declared(), plugins=True)

_say = functools.partial(print, flush=True)


def _tune(base: Config, own: dict[str, Any], folder: Path) -> None:
    from dask.system import CPU_COUNT

    from bmarl_tf.sweeps import cluster
    from bmarl_tf.tuning import page, search

    found = search.Search(base, own["space"], folder)
    worker_dir = own["worker_dir"] if own["scheduler"] else None
    _say(f"Searching {', '.join(found.space)}, with {len(found.trials)} trials done")
    with cluster.connect(own["scheduler"], own["jobs"] or CPU_COUNT) as client:
        width = own["jobs"] or sum(client.nthreads().values()) or 1
        runs = cluster.Trainings(client, folder / "runs", worker_dir, lambda *_: None)
        found.explore(runs, own["trials"], width, _say)
        _say("Checking the best trials and the defaults on fresh seeds")
        finalists = found.check(runs, own["check_seeds"], _say)
    for finalist in finalists:
        _say(f"{finalist.mean:>10.4g}  {finalist.name}")
    given = {name: value for name, value in base.stored().items() if name in base.given}
    write_text(folder / "best.flags", flagfile_text(merged(given, finalists[0].settings)))
    write_text(folder / "tuning.html", page.page(found, finalists))
    train = command.suggestion("train", f"--flagfile={folder / 'best.flags'}")
    _say(f"Wrote {folder / 'tuning.html'}. To train with the best:\n  {train}")


def main(argv: Sequence[str]) -> int:
    given = COMMAND_LINE.parse(argv)
    own = {name: given.pop(name, s.default) for name, s in OWN.items()}
    if not own["tune_dir"]:
        raise UserError("--tune_dir is needed: the folder to put the search in")
    if not all(map(importlib.util.find_spec, ("optuna", "distributed"))):
        raise UserError('tuning needs the tune extra: pip install optuna "dask[distributed]"')
    from bmarl_tf.tuning.space import space_of

    folder, base = Path(own["tune_dir"]).expanduser(), Config(**given)
    own["space"] = space_of(base, own["space"])
    plan.plan(plan.grid([given], {}), folder / "runs")  # A bad environment would fail every trial.
    folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with filelock.FileLock(folder / ".lock", timeout=0):
            _tune(base, own, folder)
    except filelock.Timeout:
        raise UserError(f"another search is at work in {folder}") from None
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from each run's last checkpoint.")
        raise
    return 0


if __name__ == "__main__":
    command.run(main)
