"""Trains those of the paper's runs that this release lacks, and keeps each as it ends.

python -m benchmarks.paper.train [--experiments=table3,figure8] [--env=rover_tower]
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import bmarl_tf
from benchmarks import machine
from benchmarks.paper.store import EXPERIMENTS, PREDATOR_PREY, SWEEP_DIR, Matrix, Store, runs_of
from bmarl_tf import runtime
from bmarl_tf.errors import UserError
from bmarl_tf.settings import Setting
from bmarl_tf.sweeps import plan
from launch import command, sweep
from launch.flags import CommandLine, listed
from mpe_envs import catalog

_OWN = {
    "experiments": Setting(",".join(EXPERIMENTS), "Which, with commas between."),
    "env": Setting("", "Only the runs on this scenario."),
    **{n: sweep.OWN[n] for n in ("dry_run", "jobs", "scheduler", "worker_dir")},
}
COMMAND_LINE = CommandLine(__doc__, _OWN)


def cross_play(folders: dict[str, str]) -> Matrix:
    runs = {method: bmarl_tf.load(folder) for method, folder in folders.items()}

    def score(prey: str, predators: str) -> float:
        result = bmarl_tf.evaluate(runs[prey], other_run=runs[predators], other_role="predator")
        return round(result["roles"]["prey"]["reward_per_step"], 4)

    return {prey: {predators: score(prey, predators) for predators in runs} for prey in runs}


def missing(store: Store, configs: dict[str, bmarl_tf.Config]) -> dict[str, bmarl_tf.Config]:
    """Cross-play needs all of a seed's checkpoints, so those runs are missing or kept together."""
    absent = {name for name, config in configs.items() if not store.log(name, config)}
    opposed = {name: c.seed for name, c in configs.items() if c.env == PREDATOR_PREY}
    seeds = {seed for name, seed in opposed.items() if name in absent or not store.cross_play(seed)}
    return {n: c for n, c in configs.items() if n in absent or opposed.get(n) in seeds}


def complete(store: Store, configs: dict[str, bmarl_tf.Config], sweep_dir: Path, own: dict) -> None:
    """Cross-play waits for the sweep's end, so that it takes no core from a run being timed."""
    jobs = plan.plan(configs, sweep_dir)
    processor = "" if own.get("scheduler") else machine.processor()

    def keep(job: plan.Job) -> None:
        if job.config.env == PREDATOR_PREY:  # Its seed's cross-play is now that of other policies.
            store.drop_cross_play(job.config.seed)
        store.keep(job.folder, processor)

    sweep.train(jobs, own, keep)
    opposed = [job for job in jobs if job.config.env == PREDATOR_PREY]
    # Compiling is two thirds of a seed's cross-play, and every seed needs the same programs.
    with tempfile.TemporaryDirectory() as cache:
        flags = runtime.cache_variables(Path(cache))
        for seed in sorted({job.config.seed for job in opposed}):
            print(f"cross-playing seed {seed}", flush=True)
            played = (job for job in opposed if job.config.seed == seed)
            folders = {job.config.algorithm: str(job.folder.path) for job in played}
            matrix = machine.isolated("benchmarks.paper.train:cross_play", folders, variables=flags)
            store.keep_cross_play(seed, matrix)


def main(argv: Sequence[str]) -> int:
    own = {name: setting.default for name, setting in _OWN.items()} | COMMAND_LINE.parse(argv)
    for experiment in set(listed(own["experiments"])) - set(EXPERIMENTS):
        raise UserError(catalog.unknown("experiment", experiment, EXPERIMENTS))
    configs = plan.by_name(c for name in listed(own["experiments"]) for c in runs_of(name).values())
    envs = ", ".join(sorted({config.env_name for config in configs.values()}))
    if not (configs := {n: c for n, c in configs.items() if own["env"] in ("", c.env)}):
        raise UserError(f"none of those experiments is on {own['env']}; they are on {envs}")
    left = missing(store := Store(), configs)
    print(f"{len(left)} of these {len(configs)} runs are left to train or cross-play", flush=True)
    if own["dry_run"]:
        print(*left, sep="\n")
    else:
        complete(store, left, SWEEP_DIR, own)
    return 0


if __name__ == "__main__":
    command.run(main)
