"""Reports, on runs whose figures are known."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from fake_runs import write
from scipy import stats

from bmarl_tf import UserError
from bmarl_tf.algorithms import ALGORITHMS
from bmarl_tf.report import grouping, plots, reading, statistics
from bmarl_tf.report.markup import Table
from launch import report

ODD = "=<b>a&b_$x$"
SCORES = {"bmarl": [1, 2, 3, 10], "maac": [2, 2.5, 0, 0]}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Each run scores 0 for 1,000 episodes, then its score ± 1 by turns."""
    runs, out = tmp_path_factory.mktemp("runs"), tmp_path_factory.mktemp("out")
    for algorithm, scores in SCORES.items():
        for seed, score in enumerate(scores):
            curve = np.append(np.zeros(1000), score + np.resize([1, -1], 1000))
            write(runs / f"{algorithm}{seed}", curve, algorithm=algorithm, seed=seed)
    write(runs / ODD, np.full(800, 5), algorithm="bmarl", seed=9, episodes=2000)
    shutil.copytree(runs / "maac1", runs / "maac1 copy")
    for rate in (1e-4, 1e-3):
        write(runs / f"iql{rate}", np.full(2000, rate * 1000), algorithm="iql", learning_rate=rate)
    write(runs / "chase", np.tile([1, -3], (500, 1)), ("predator", "prey"), env="predator_prey")
    script = (
        "import sys; from launch import report; report.main(sys.argv[1:]); "
        "assert 'tensorflow' not in sys.modules"
    )
    flags = [f"--sweep_dir={runs}", f"--output={out / 'page.html'}", f"--files={out}", "--paper"]
    subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", script, *flags], check=True
    )
    return out


def table(written, name):
    with (written / f"{name}.csv").open(encoding="utf-8") as file:
        return {next(iter(row.values())): row for row in csv.DictReader(file)}


def test_spreads_match_values_worked_by_hand(written):
    row = table(written, "rover_tower-spread")["bmarl (1 unfinished)"]
    interval = stats.ttest_1samp(SCORES["bmarl"], 0).confidence_interval()
    expected = {"seeds": 4, "mean": 4, "mean low": interval.low, "mean high": interval.high}
    expected |= {"sd across seeds": (50 / 3) ** 0.5, "sd within a run": 1, "entropy": 1}
    expected |= {"coefficient of variation": 0.25, "normalised deviation": 1, "seconds": 40}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)


def test_the_ranking_matches_values_worked_by_hand(written):
    rows = table(written, "rover_tower-ranking")
    first, maac = next(iter(rows.values())), rows["maac"]
    assert (first["interquartile mean"], first["worst seed"]) == ("2.5", "1")
    assert float(first["interquartile mean low"]) < 2.5 < float(first["interquartile mean high"])
    wins = stats.mannwhitneyu(*SCORES.values()).statistic / 16
    assert float(maac["the first improves on it"]) == wins == 12.5 / 16
    assert (
        maac["seeds"] == "4"
        and "repeats a seed" in table(written, "all-runs")["maac1 copy"]["state"]
    )


def test_unlike_settings_and_opposed_roles_stay_apart(written):
    rows = table(written, "rover_tower-spread")
    assert [rows[f"iql learning_rate={rate}"]["mean"] for rate in (0.0001, 0.001)] == ["0.1", "1"]
    assert (written / "rover_tower-against_learning_rate.pdf").read_bytes().startswith(b"%PDF")
    assert table(written, "predator_prey_prey-spread")["bmarl"]["mean"] == "-3"
    assert not list(written.glob("predator_prey-*"))


def test_the_papers_figures_stand_beside_ours(written):
    rows = table(written, "rover_tower-checkpoints")
    assert (rows["maac (paper)"]["25,000"], rows["maac"]["25,000 seeds"]) == ("4.29", "0")
    assert (rows["maac"]["2,000"], rows["maac"]["2,000 seeds"]) == ("1.125", "4")
    assert table(written, "predator_prey_prey-checkpoints")["bmarl (paper)"]["500"] == "-0.69"


def test_marl_evals_layout(written):
    data = json.loads((written / "marl_eval.json").read_text())
    assert set(data) == {"mpe_envs", "predator_prey_predator", "predator_prey_prey"}
    seeds = data["mpe_envs"]["rover_tower"]["bmarl"]
    assert list(seeds) == [f"seed_{i}" for i in range(4)]
    assert seeds["seed_3"]["step_1"] == {"step_count": 2500, "reward_per_step": [0]}
    assert seeds["seed_3"]["absolute_metrics"] == {"reward_per_step": [10]}


def test_names_stay_text(written):
    page = (written / "page.html").read_text(encoding="utf-8")
    assert "=&lt;b&gt;a&amp;b_$x$" in page and "<b>" not in page and "http" not in page
    assert f"'{ODD}" in table(written, "all-runs")
    latex = r"=\textless{}b\textgreater{}a\&b\_\$x\$"
    assert latex in (written / "all-runs.tex").read_text(encoding="utf-8")
    assert Table("t", "", ["a"], [["x|*y*"]]).markdown().endswith("| x\\|\\*y\\* |\n")


def test_each_algorithm_has_its_own_colour_and_marker():
    assert plots.STYLES.keys() == ALGORITHMS.keys()
    assert [len(set(each)) for each in zip(*plots.STYLES.values(), strict=True)] == [14, 14]


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "run", np.arange(300) / 7)


def columns(folder, text=None):
    if text is not None:
        folder.metrics.write_bytes(text if isinstance(text, bytes) else text.encode())
    return reading.read(folder, "run").columns


def test_a_file_cut_anywhere_gives_only_whole_rows(folder):
    text, whole = folder.metrics.read_text(), columns(folder)
    for length in range(len(text)):
        cut = columns(folder, text[:length])
        rows = len(cut["episode"])
        assert rows >= text[:length].count("\n") - 1
        np.testing.assert_equal(cut, {name: whole[name][:rows] for name in cut})


@pytest.mark.parametrize(
    "resave",
    [
        lambda lines: "\ufeff" + "\r\n".join(lines),
        lambda lines: "".join('"' + line.upper().replace(",", '","') + '"\n' for line in lines),
        lambda lines: "\n".join([lines[0], *lines[:0:-1], "", ",,,", ""]),
    ],
)
def test_a_file_saved_again_reads_the_same(folder, resave):
    whole = columns(folder)
    np.testing.assert_equal(columns(folder, resave(folder.metrics.read_text().splitlines())), whole)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("2500,", '"2,500",'),
        lambda text: text.replace("\n200,", "\n100,"),
        lambda text: text.encode("utf-16"),
    ],
)
def test_an_ambiguous_file_is_refused_by_name(folder, spoil):
    with pytest.raises(UserError, match=r"run.metrics\.csv"):
        columns(folder, spoil(folder.metrics.read_text()))


def test_a_run_that_has_logged_nothing_is_listed_as_unfinished(folder, tmp_path, capsys):
    folder.metrics.unlink()
    assert report.main([f"--run_dirs={folder.path}", f"--output={tmp_path / 'a.html'}"]) == 0
    assert "1 run, 1 unfinished" in capsys.readouterr().out


def test_a_window_may_start_within_a_row(folder):
    (task,) = grouping.tasks([reading.read(folder, "run")])
    scores = statistics.curves(task, task.groups[0], [300, 301], 150)
    np.testing.assert_allclose(scores, [[(149.5 + 2 * 249.5) / 21, np.nan]], rtol=1e-6)
