"""JaxMARL's and EPyMARL's own MAPPO scripts, run from their checkouts with their own settings."""

import json
import os
import runpy
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock


def jaxmarl_mappo(checkout: str, name: str, steps: int, enough: float, log: str) -> None:
    """Writes the steps, CPU seconds and win rate of each update, as lines of JSON in `log`.

    It ends after `steps`, or at a win rate of `enough`. Its schedule stays that of its own budget.
    """
    script = Path(checkout, "baselines", "MAPPO", "mappo_rnn_smax.py")

    def note(figures: dict[str, Any]) -> None:
        # The script labels an update by the steps before it.
        played, won = int(figures["env_step"]) + 128 * 128, float(figures["win_rate"])
        with Path(log).open("a", encoding="utf-8") as file:
            print(json.dumps([played, time.process_time(), won]), file=file)
        if played >= steps or won >= enough:
            print("null", flush=True)
            os._exit(0)  # The whole run is one compiled call, which cannot be interrupted.

    Path(log).write_text("")
    sys.modules["wandb"] = mock.Mock(log=note)
    sys.argv = [str(script), f"MAP_NAME={name}", "hydra.output_subdir=null", "hydra.run.dir=."]
    sys.argv += ["hydra/job_logging=disabled"]
    runpy.run_path(str(script), run_name="__main__")
    time.sleep(10**6)  # JAX dispatches the run and returns.
