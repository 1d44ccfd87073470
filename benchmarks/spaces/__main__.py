"""The table of other spaces in docs/benchmarks.md. A stopped command goes on where it was.

pip install -r benchmarks/spaces/requirements.txt
python -m benchmarks.spaces --records=NEW_FOLDER
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import app, flags

from benchmarks import machine
from benchmarks.spaces.runs import TASKS, train
from benchmarks.standard.runs import remembered

SEEDS = range(3)
_TASKS = flags.DEFINE_list("tasks", list(TASKS), "Train only these; 'none' just prints the table.")
_SEEDS = flags.DEFINE_list("seeds", list(map(str, SEEDS)), "Train only these.")
_RECORDS = flags.DEFINE_string("records", "results/spaces", "Runs in it are not trained again.")
_RUNS = flags.DEFINE_string("runs", "build/spaces", "Where the runs are kept, to be filmed.")


def rows(targets: machine.Targets) -> Iterator[list[str]]:
    for name, task in TASKS.items():
        for seed in SEEDS:
            wanted = name in _TASKS.value and str(seed) in _SEEDS.value
            record = Path(_RECORDS.value, f"{name}-seed{seed}.json").resolve()
            folder = str(Path(_RUNS.value, record.stem).resolve())
            function = f"{train.__module__}:{train.__name__}"
            if not (run := remembered(record, wanted, function, name, seed, folder)):
                continue
            (score, error), (chance, chance_error) = run["score"], run["random"]
            gain, what = (score - chance) / (error**2 + chance_error**2) ** 0.5, f"{name}, {seed}"
            if task.target:
                targets.at_least(what, score, task.target)
            for seat, share in run["loss_rates"].items():
                targets.under(f"{what}: {seat}", share, 0.01)
            targets.at_least(f"{what}: standard errors above random", gain, 10)
            targets.under(f"{what}: GiB", run["gib"], 3)
            figures = f"{run['steps']:,}", f"{run['seconds']:.0f}", f"{run['gib']:.1f}"
            losses = ", ".join(f"{seat} {share:.1%}" for seat, share in run["loss_rates"].items())
            scores = (
                f"{mean:.4g} ± {spread:.3g}" for mean, spread in (run["score"], run["random"])
            )
            yield [f"`{name}`", str(seed), *figures, *scores, losses]


def main(_: Sequence[str]) -> None:
    print(machine.describe())
    header = ["environment", "seed", "steps", "seconds", "GiB", "return", "at random", "losses"]
    machine.table(header, rows(targets := machine.Targets()))
    targets.finish()


if __name__ == "__main__":
    app.run(main)
