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
from bmarl_tf.algorithms.table import ALGORITHMS
from bmarl_tf.report import grouping, marl_eval, measures, plots, reading, statistics, tables
from bmarl_tf.report.document import Report
from bmarl_tf.report.markup import Table
from bmarl_tf.report.statistics import Summary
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


def tasks_in(path):
    return grouping.tasks(reading.find([path]))


def finals(task, window=None):
    return {group.label: Summary.of(task, group, window).mean.value for group in task.groups}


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
    assert float(maac["chance that the top row beats it"]) == wins == 12.5 / 16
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
    assert set(data) == {
        "mpe_envs_1_seeds",
        "mpe_envs_4_seeds",
        "predator_prey_predator",
        "predator_prey_prey",
    }
    seeds = data["mpe_envs_4_seeds"]["rover_tower"]["bmarl"]
    assert list(seeds) == [f"seed_{i}" for i in range(4)]
    assert seeds["seed_3"]["step_1"]["step_count"] == 2500
    assert seeds["seed_3"]["step_1"]["reward_per_episode"] == [0]
    assert seeds["seed_3"]["absolute_metrics"] == {
        "reward_per_episode": [250],
        "team_reward_per_episode": [250],
        "episode_length": [25],
        "reward_per_step": [10],
    }
    assert data["predator_prey_prey"]["predator_prey: prey"]["bmarl"]["seed_0"]["step_9"][
        "reward_per_episode"
    ] == [-75]
    assert "leaves out runs that are unfinished" in (written / "report.md").read_text("utf-8")


def test_names_stay_text(written):
    page = (written / "page.html").read_text(encoding="utf-8")
    assert "=&lt;b&gt;a&amp;b_$x$" in page and "<b>" not in page and "http" not in page
    assert f"'{ODD}" in table(written, "all-runs")
    latex = r"=\textless{}b\textgreater{}a\&b\_\$x\$"
    assert latex in (written / "all-runs.tex").read_text(encoding="utf-8")
    assert Table("t", "", ["a"], [["x|*y*"]]).markdown().endswith("| x\\|\\*y\\* |\n")


def test_each_algorithm_has_its_own_colour_and_marker():
    assert plots.STYLES.keys() >= ALGORITHMS.keys()
    assert {len(set(each)) for each in zip(*plots.STYLES.values(), strict=True)} == {
        len(plots.STYLES)
    }


def test_plug_ins_are_drawn_apart_and_alike_in_every_section(tmp_path):
    for name, env in ["aa", "ba", "ca", "cb"]:
        write(tmp_path / (name + env), np.ones(200), algorithm=f"absent:{name}", env=env)

    def styles(task):
        curves = next(plots.curves(task, [Summary.of(task, g, None) for g in task.groups], {}))
        return [(line.get_color(), line.get_marker()) for line in curves.figure.axes[0].lines]

    first, second = map(styles, tasks_in(tmp_path))
    assert [len(set(each)) for each in zip(*first, strict=True)] == [3, 3]
    assert second == first[2:]


@pytest.fixture
def folder(tmp_path):
    won = np.repeat([0.25, np.nan, 0.75], 100)
    return write(tmp_path / "run", np.arange(300) / 7, extra={"info_won": won})


def columns(folder, text=None):
    if text is not None:
        folder.metrics.write_bytes(text if isinstance(text, bytes) else text.encode())
    return reading.read(folder, "run").columns


def test_a_file_cut_anywhere_gives_whole_rows_or_names_its_doubtful_value(folder, caplog):
    text, whole = folder.metrics.read_text(), columns(folder)
    for length in range(len(text)):
        caplog.clear()
        cut = columns(folder, text[:length])
        rows = len(cut["episode"])
        assert rows >= text[:length].count("\n") - 1
        if "its last value is read as" in caplog.text:
            cut["info_won"][-1] = whole["info_won"][rows - 1]
        np.testing.assert_equal(cut, {name: whole[name][:rows] for name in cut})


def test_a_missing_final_newline_loses_no_row_and_a_cut_row_is_named(folder, caplog):
    text = folder.metrics.read_text()
    assert columns(folder, text.rstrip())["info_won"][-1] == 0.75
    assert reading.read(folder, "run").finished
    assert columns(folder, text[:-20])["episode"].tolist() == [100, 200]
    assert "metrics.csv ends within a row" in caplog.text


@pytest.mark.parametrize(
    "resave",
    [
        lambda lines: "\ufeff" + "\r\n".join(lines),
        lambda lines: "".join('"' + line.upper().replace(",", '","') + '"\n' for line in lines),
        lambda lines: "\n".join([lines[0], *lines[:0:-1], "", ",,,", ""]),
        lambda lines: "\r".join(line.rstrip(",") for line in lines),
        lambda lines: "\n".join(",".join(line.split(",")[::-1]) for line in lines),
    ],
)
def test_a_file_saved_again_reads_the_same(folder, resave):
    whole = columns(folder)
    np.testing.assert_equal(columns(folder, resave(folder.metrics.read_text().splitlines())), whole)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace(",", ";").replace(".", ","), "has semicolons between"),
        (lambda text: text.replace(",", "\t"), "has tabs between"),
        (lambda text: text.replace(".", ","), "line 2: .* cells stand under a header of 18"),
        (lambda text: text.replace("2500,", '"2,500",'), "line 2: env_steps is '2,500'"),
        (lambda text: text.replace("2500,", "2.500,"), "line 2: env_steps is 2.500, not a count"),
        (lambda text: text.replace("7500,", "5E+03,"), "env_steps does not grow at episode 300"),
        (lambda text: text.replace("0.75\n", "75%\n"), "line 4: info_won is '75%'"),
        (lambda text: text.replace("\n200,", "\n100,"), "rows missing or repeated"),
        (lambda text: text.replace("critic_loss", "entropy"), "more than one column entropy"),
        (lambda text: "My run\n" + text, "no column episode in line 1"),
        (lambda text: text.encode("utf-16"), "not CSV in UTF-8"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_name_and_the_cause(folder, spoil, cause):
    with pytest.raises(UserError, match=rf"run.metrics\.csv.*{cause}"):
        columns(folder, spoil(folder.metrics.read_text()))


def test_an_algorithms_own_metrics_are_ignored(tmp_path):
    own = dict.fromkeys(["entropy_loss", "reward_per_step_predicted"], np.full(100, np.inf))
    log = reading.read(write(tmp_path / "run", np.ones(100), extra=own), "run")
    assert log.roles == ["a"] and not own.keys() & log.columns


def test_a_run_that_has_logged_nothing_is_listed_as_unfinished(folder, tmp_path, capsys):
    folder.metrics.unlink()
    assert report.main([f"--run_dirs={folder.path}", f"--output={tmp_path / 'a.html'}"]) == 0
    assert "1 run, 1 unfinished" in capsys.readouterr().out


def test_a_window_may_start_within_a_row(folder):
    (task,) = grouping.tasks([reading.read(folder, "run")])
    scores = statistics.checkpoints(task, task.groups[0], [300, 301], 150)
    np.testing.assert_allclose(scores, [[25 * (149.5 + 2 * 249.5) / 21, np.nan]], rtol=1e-6)


def test_methods_with_unequal_rounds_share_the_last_checkpoint(tmp_path):
    write(tmp_path / "a", np.full(500, 1), algorithm="bmarl", num_envs=10)
    write(tmp_path / "b", np.full(512, 2), algorithm="mappo", num_envs=64, episodes=500)
    (task,) = grouping.tasks(reading.find([tmp_path]))
    table = tables.checkpoints(task, 100, {})
    assert table.header[1:] == ["100", "200", "300", "400", "500"]
    assert [float(row[-1].text.split()[0]) for row in table.rows] == [50, 25]


@pytest.mark.parametrize("old", [False, True])
def test_methods_rank_by_return_where_episodes_vary_in_length(tmp_path, old):
    # The quick team loses more per step, and less in all.
    write(tmp_path / "quick", np.full(200, -2), lengths=5, old=old, algorithm="maac")
    write(tmp_path / "slow", np.repeat([-1, -3], 100), lengths=np.repeat([90, 10], 100), old=old)
    logs = reading.find([tmp_path])
    (task,) = grouping.tasks(logs)
    assert finals(task, 200) == pytest.approx({"maac": -10, "bmarl": (-90 - 30) / 2})
    ranking = tables.ranking([Summary.of(task, group, 200) for group in task.groups])
    assert [row[0] for row in ranking.rows] == ["maac", "bmarl"]
    (per_step,) = grouping.tasks(logs, measures.REWARD_PER_STEP)
    assert finals(per_step, 200) == pytest.approx({"maac": -2, "bmarl": -1.2})
    # An old file does not tell how the returns of unequal episodes deviate.
    within = Summary.of(task, task.groups[0], 200).within
    np.testing.assert_allclose(within, np.nan if old else 30)


def test_an_old_run_of_equal_episodes_reads_like_a_new_one(tmp_path):
    rewards = np.random.default_rng(0).normal(size=(250, 2))
    old, new = (columns(write(tmp_path / str(old), rewards, "ab", old=old)) for old in (1, 0))
    assert new.keys() - old.keys() == {"team_reward_per_episode"}
    for name in old:
        np.testing.assert_allclose(old[name], new[name], rtol=1e-5)


def test_team_return_length_and_infos_get_curves_and_final_figures(tmp_path):
    won = np.repeat([0.2, np.nan, 0.6], 100)
    extra = {"info_won": won, "info_<won>": won, "info_step_count": np.full(300, 7)}
    lengths = np.repeat([10, 10, 40], 100)
    write(tmp_path / "runs" / "run", np.ones((300, 2)), "ab", lengths, extra)
    for name, content in Report(reading.find([tmp_path]), 300).files():
        assert not (tmp_path / name).exists()
        (tmp_path / name).write_bytes(content)
    row = table(tmp_path, "rover_tower-outcomes")["bmarl"]
    assert [row[k] for k in ("team return", "episode length", "info_won")] == ["40", "20", "0.4"]
    for name in ("team_reward_per_episode", "episode_length", "info_won", "info_won-2"):
        assert (tmp_path / f"rover_tower-{name}.svg").exists()
    data = json.loads((tmp_path / "marl_eval.json").read_text())
    run = data["mpe_envs"]["rover_tower"]["bmarl"]["seed_0"]
    assert run["absolute_metrics"]["info_won"] == pytest.approx([0.4])
    assert run["absolute_metrics"]["info_step-count"] == [7]
    assert run["step_10"]["info_won"] == pytest.approx([0.3])
    assert "fills 6 blanks in info\\_won" in (tmp_path / "report.md").read_text("utf-8")


def test_marl_eval_gets_every_run_and_one_shape_per_key(tmp_path):
    seeds = {"bmarl": [0, 1], "maac": [0, 1, 2], "my:A": [5, 6, 7], "my:a": [0, 1, 2]}
    for place, (algorithm, own) in enumerate(seeds.items()):
        for seed in own:
            score = np.full(100, 10 * place + seed)
            write(tmp_path / f"{place}-{seed}", score, algorithm=algorithm, seed=seed)
    for sizes in ([1, 2], [3, 4]):
        write(tmp_path / f"x{sizes}", np.zeros(100), env="cooperative_navigation", sizes=sizes)
    data, notes = marl_eval.layout(tasks_in(tmp_path), None)

    def scores(key):
        return {
            method: {k: run["absolute_metrics"]["reward_per_step"][0] for k, run in runs.items()}
            for method, runs in data[key]["rover_tower"].items()
        }

    assert scores("mpe_envs_3_seeds") == {
        "maac": {"run_1": 10, "run_2": 11, "run_3": 12},
        "my:A": {"run_1": 25, "run_2": 26, "run_3": 27},
        "my:a-2": {"run_1": 30, "run_2": 31, "run_3": 32},
    }
    assert [list(runs) for runs in scores("mpe_envs_2_seeds").values()] == [["run_1", "run_2"]] * 4
    assert scores("mpe_envs_2_seeds")["bmarl"] == {"run_1": 0, "run_2": 1}
    methods = data["mpe_envs_1_seeds"]["cooperative_navigation"]
    assert list(methods) == ["bmarl sizes=[1; 2]", "bmarl sizes=[3; 4]"]
    assert all(key in note for key, note in zip(data, notes, strict=True))


def test_marl_eval_says_what_it_cuts_or_leaves_out(tmp_path):
    write(tmp_path / "early", np.ones(100), old=True)
    write(tmp_path / "long", np.repeat([2, 9], 100), algorithm="maac")
    data, (cut, lacking) = marl_eval.layout(tasks_in(tmp_path), None)
    assert "cuts all runs to the shortest, at 100 episodes" in cut
    assert "leaves out team_reward_per_episode, which early lacks" in lacking
    final = data["mpe_envs"]["rover_tower"]["maac"]["seed_0"]["absolute_metrics"]
    assert final == {"reward_per_episode": [50], "episode_length": [25], "reward_per_step": [2]}


@pytest.mark.parametrize(
    ("episodes", "taken", "rows_lost", "finished"),
    [(150, 4000, 0, True), (150, 3999, 0, False), (150, 4000, 1, False), (0, 4000, 0, True)],
)
def test_when_a_budget_in_steps_is_finished(tmp_path, episodes, taken, rows_lost, finished):
    folder = write(tmp_path / "run", np.ones(episodes), steps=4000, taken=taken)
    if rows_lost:
        folder.metrics.write_text("".join(folder.metrics.read_text().splitlines(True)[:-1]))
    assert reading.read(folder, "run").finished is finished


def test_a_run_may_overshoot_its_episodes(tmp_path):
    write(tmp_path / "run", np.repeat([1, 9], [200, 7]), episodes=200, num_envs=10)
    assert finals(*tasks_in(tmp_path)) == {"bmarl": 25}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_budgets_in_steps_run_along_steps_and_score_the_end(tmp_path):
    budget = {"steps": 100_000, "taken": 100_000, "log_every": 1}
    # 98 episodes of 1,000 steps, with 2,000 steps in flight. The last fifth has a return of 3.
    write(tmp_path / "long", np.repeat([0, 0.003], [78, 20]), lengths=1000, **budget)
    write(tmp_path / "none", [], algorithm="iql", **budget)
    write(tmp_path / "short", np.repeat([1, 2], 500), lengths=50, algorithm="maac")
    report = Report(reading.find([tmp_path]))
    (task,), (section, _) = report.tasks, report.sections
    np.testing.assert_allclose(list(finals(task).values()), [3, 100, np.nan])
    assert finals(task, 40)["bmarl"] == pytest.approx(1.5)
    header, rows = section.tables[0].header, section.tables[0].rows
    assert header[1:] == ["20,000", "40,000", "60,000", "80,000", "100,000"]
    assert [cell.text for cell in rows[1][1:4]] == ["50.000 (1)", "100.0 (1)", "–"]
    axes = section.plots[0][0].figure.axes[0]
    assert axes.get_xlabel() == "environment step"
    np.testing.assert_allclose([x.get_xydata()[-1] for x in axes.lines], [[1e5, 3], [5e4, 100]])
    paper = Report(task.logs, with_paper=True).sections[0].tables[0]
    assert {row[0]: row[-1].text for row in paper.rows}["maac (paper)"].startswith("4.29")
    assert paper.header[-1] == "625,000"  # The paper's 25,000 episodes.
    assert "finished, with no whole episode" in report.page("")
    data, notes = marl_eval.layout([task], None)
    assert data["mpe_envs"]["rover_tower"]["bmarl"]["seed_0"]["step_20"]["step_count"] == 50_000
    assert "have no score: none" in notes[0]


def test_evaluation_is_harmless_and_a_common_reward_is_a_method(tmp_path):
    write(tmp_path / "a", np.ones(100), common_reward=False, eval_every=0, eval_episodes=1)
    write(tmp_path / "b", np.ones(100), common_reward=False, eval_every=5, eval_episodes=2, seed=1)
    write(tmp_path / "c", np.ones(100), common_reward=True)
    (task,) = tasks_in(tmp_path)
    seeds = {group.label: len(group.logs) for group in task.groups}
    assert seeds == {"bmarl common_reward=false": 2, "bmarl common_reward=true": 1}


def test_a_crowded_figure_draws_the_defaults_and_not_the_luckiest(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "_MOST_LINES", 1)
    for score, rate in enumerate([5e-4, 1e-4, 1e-3]):
        write(tmp_path / str(score), np.full(200, score), learning_rate=rate)
    [task] = grouping.tasks(reading.find([tmp_path]))
    plot = next(plots.curves(task, [Summary.of(task, group, None) for group in task.groups], {}))
    [label] = plot.figure.legends[0].get_texts()
    assert "learning_rate=0.0005" in label.get_text() and "nearest its defaults" in plot.caption
