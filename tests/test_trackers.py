"""The manual's snippets for trackers, run offline. `make test-trackers` installs those."""

import re
from pathlib import Path

import pytest
from parts import small

import bmarl_tf

pytestmark = pytest.mark.long
MANUAL = Path(__file__).parent.parent / "docs" / "runs.md"


@pytest.fixture
def tracked(tmp_path, monkeypatch):
    """From a package's name to the names that its snippet leaves, and the run's whole rows."""
    monkeypatch.chdir(tmp_path)
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    offline |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    for name, value in (offline | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}).items():
        monkeypatch.setenv(name, value)

    def run(package):
        pytest.importorskip(package)
        snippet = re.search(
            f"```python\n(import {package}\n.*?)```", MANUAL.read_text("utf-8"), re.S
        )
        config = small("ippo", env="toys:Echo", steps=600, log_every=10)
        exec(snippet[1], names := {"bmarl_tf": bmarl_tf, "config": config})
        metrics = bmarl_tf.load(next(Path("runs").iterdir())).metrics
        return names, {name: rows[metrics["episode"] % 10 == 0] for name, rows in metrics.items()}

    return run


def test_wandb_gets_every_row(tracked, monkeypatch):
    wandb, logged = pytest.importorskip("wandb"), []
    finish = wandb.Run.__exit__

    def noting(run, *error):
        logged.append((run.step, run.summary["reward_per_episode"], run.config["algorithm"]))
        return finish(run, *error)

    monkeypatch.setattr(wandb.Run, "__exit__", noting)
    _, metrics = tracked("wandb")
    last = metrics["episode"][-1], pytest.approx(metrics["reward_per_episode"][-1], 1e-4), "ippo"
    assert logged == [last]


def test_mlflow_gets_every_row(tracked):
    names, metrics = tracked("mlflow")
    run = names["mlflow"].last_active_run()
    history = (
        names["mlflow"].MlflowClient().get_metric_history(run.info.run_id, "reward_per_episode")
    )
    assert [point.step for point in history] == metrics["episode"].tolist()
    assert [point.value for point in history] == pytest.approx(metrics["reward_per_episode"], 1e-4)
    assert run.data.params["algorithm"] == "ippo"
