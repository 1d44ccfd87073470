"""Times each way in, on a small and a large input. Leave the machine otherwise idle.

python -m benchmarks.interfaces [start] [acting] [python_envs] [cores] [rover]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import bmarl_tf
from benchmarks import machine, reaching, released
from bmarl_tf.envs import sources
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.report import reading
from bmarl_tf.storage.folder import RunFolder, flagfile_text

SPREAD = "mpe2.simple_spread_v4:parallel_env"
INPUTS: dict[str, dict[str, Any]] = {
    "2 foragers": {"env": "Foraging-8x8-2p-2f-coop-v3"},
    "32 rovers and towers": {"env": "rover_tower", "env_kwargs": {"pairs": 16}},
    "`mpe2`'s spread": {"env": SPREAD},
}
FORMATS = ("saved_model", "litert", "onnx")
PYTHON_ENVS = (SPREAD, "rware:rware-tiny-4ag-v2", "lbforaging:Foraging-8x8-2p-2f-coop-v3")
_ON_TWO_CORES = (
    ("bmarl_ppo", "Foraging-10x10-3p-3f-v3", 1.6),
    ("bmarl_ppo", "rware-small-4ag-v2", 1.6),
    ("bmarl_plus", "rover_tower", 1.4),
)
_NAME, _SETTLED_STEPS, _TIMED_SECONDS = "benchmarks.interfaces", 5000, 8


def _python(*arguments: str, cwd: Path = machine.ROOT) -> str:
    """What Python prints for `arguments`, on one core and with the checkout `cwd`."""
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(cwd), "OMP_NUM_THREADS": "1"},
        check=True,
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]),
    ).stdout


def _seconds(*arguments: str) -> float:
    """The processor's, for `_python`."""
    before = sum(os.times()[2:4])
    _python(*arguments)
    return sum(os.times()[2:4]) - before


def start(targets: machine.Targets) -> None:
    """Whole commands, in multiples of the time that importing TensorFlow takes."""
    unit = min(_seconds("-c", "import tensorflow") for _ in range(3))

    def row(name: str, settings: dict[str, Any]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "flags").write_text(
                flagfile_text(settings | {"steps": 5000, "threads": 1})
            )
            run, export = f"--run_dir={folder}/run", f"--export_dir={folder}/"
            call = (
                f"import bmarl_tf as b; b.train(b.Config(**{settings}, steps=5000), '{folder}/own')"
            )
            times = [
                _seconds("-m", "launch.train", f"--flagfile={folder}/flags", run),
                _seconds("-c", call),
                _seconds("-m", "launch.evaluate", run),
                *(
                    _seconds("-m", "launch.export", run, export + x, f"--format={x}")
                    for x in FORMATS
                ),
            ]
        targets.under(f"{name}: a run of 5,000 steps over the import", times[0] / unit, 4)
        return [name, *(f"{each / unit:.1f}" for each in times)]

    header = [f"times `import tensorflow`, {unit:.1f} s", "train", "from Python", "evaluate"]
    machine.table([*header, *FORMATS], (row(*item) for item in INPUTS.items()))


def acting(targets: machine.Targets) -> None:
    """Microseconds for one step of a whole team, and `run.act` beside release 0.1.0's."""

    def row(old: Path, pairs: int) -> list[str]:
        script = str(Path(__file__).with_name("acting.py"))
        before, now = (
            json.loads(_python(script, str(pairs), cwd=at).splitlines()[-1])
            for at in (old, machine.ROOT)
        )
        targets.at_least(f"{pairs} pairs: run.act over 0.1.0's", before["act"] / now["act"], 2)
        return [str(2 * pairs), *(f"{1e6 * x:,.0f}" for x in (before["act"], *now.values()))]

    with tempfile.TemporaryDirectory() as folder:
        old = released.checkout(Path(folder))
        header = ["agents", "0.1.0's `run.act`", "`run.act`", "SavedModel", "LiteRT", "ONNX"]
        machine.table(header, (row(old, pairs) for pairs in (4, 16)))


def pace(settings: dict[str, Any]) -> float:
    """Steps per second of a run, once it has compiled."""
    marks: list[tuple[float, int]] = []

    def watch(status: bmarl_tf.Status) -> bool:
        if status.step > _SETTLED_STEPS:
            marks.append((time.perf_counter(), status.step))
        return bool(marks) and marks[-1][0] - marks[0][0] > _TIMED_SECONDS

    with tempfile.TemporaryDirectory() as folder:
        bmarl_tf.train(bmarl_tf.Config(**settings), folder, [watch], progress=False)
    seconds, steps = np.subtract(marks[-1], marks[0])
    return steps / seconds


def bare_pace(name: str) -> float:
    """Steps per second of the environment alone, on random actions that are drawn beforehand."""
    env = sources.create(EnvSettings(env=name))
    if isinstance(env, gymnasium.Env):
        drawn = [env.action_space.sample() for _ in range(100)]
    else:
        drawn = [{a: env.action_space(a).sample() for a in env.possible_agents} for _ in range(100)]
    steps, over, started = 0, True, time.perf_counter()
    while time.perf_counter() - started < _TIMED_SECONDS / 2:
        if over:
            env.reset(seed=steps)
        ends = env.step(drawn[steps % len(drawn)])[2:4]
        steps, over = steps + 1, any(ends) if isinstance(env, gymnasium.Env) else not env.agents
    return steps / (time.perf_counter() - started)


def _pace(cores: int, **settings: Any) -> float:
    return machine.isolated(f"{_NAME}:pace", {"threads": cores} | settings, cores=cores)


def python_envs(targets: machine.Targets) -> None:
    def row(env: str) -> list[str]:
        bare = machine.isolated(f"{_NAME}:bare_pace", env)
        one, two = _pace(1, env=env), _pace(2, env=env, workers=2)
        targets.at_least(f"{env}: share of its bare rate", one / bare, 0.75)
        targets.at_least(f"{env}: two cores over one", two / one, 1.6)
        return [f"`{env}`", f"{bare:,.0f}", f"{one:,.0f}", f"{one / bare:.0%}", f"{two / one:.2f}"]

    header = ["steps/s", "bare", "training", "share", "`--workers=2` on two cores, times that"]
    machine.table(header, map(row, PYTHON_ENVS))


def cores(targets: machine.Targets) -> None:
    def row(algorithm: str, env: str, least: float) -> list[str]:
        one, two = (_pace(count, algorithm=algorithm, env=env) for count in (1, 2))
        targets.at_least(f"{algorithm} on {env}: two cores over one", two / one, least)
        return [f"`{algorithm}`", f"`{env}`", f"{one:,.0f}", f"{two / one:.2f}"]

    header = ["algorithm", "task", "steps/s on one core", "on two, times that"]
    machine.table(header, (row(*each) for each in _ON_TWO_CORES))


def rover(targets: machine.Targets) -> None:
    """Seconds on one core from typing the command, until 500 episodes have a mean of 4.61."""

    def seconds(code: Path, *flags: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            _python("-m", "launch.train", *flags, "--threads=1", f"--run_dir={folder}", cwd=code)
            whole, log = time.perf_counter() - started, reading.read(RunFolder(folder), "")
        return whole - log.columns["seconds"][-1] + reaching.first(log, 4.61).seconds

    with tempfile.TemporaryDirectory() as folder:
        fast = "--flagfile=rover_fast.flags", "--episodes=2500"
        runs = {
            "0.1.0's BMARL+": (released.checkout(Path(folder)), *fast),
            "BMARL+": (machine.ROOT, *fast),
            "the default learner": (machine.ROOT, "--env=rover_tower", "--steps=3e5"),
        }
        times = {k: [seconds(*run, f"--seed={i}") for i in range(3)] for k, run in runs.items()}
    rows = ([name, *(f"{x:.0f}" for x in own)] for name, own in times.items())
    machine.table(["seconds to 4.61", "seed 0", "seed 1", "seed 2"], rows)
    before, *now = map(np.median, times.values())
    targets.at_least("Rover Tower: the best learner over 0.1.0", before / min(now), 2)


if __name__ == "__main__":
    machine.main(__doc__, start, acting, python_envs, cores, rover)
