"""The paper's experiments, the store of their results, and the verdicts."""

from pathlib import Path

import fake_runs
import numpy as np
import pytest

from benchmarks.paper import claims, page, tables, train
from benchmarks.paper.store import COMMUNICATION, EXPERIMENTS, RESULTS, Store, runs_of, shown
from bmarl_tf import Config, UserError
from bmarl_tf.report import grouping, reading
from bmarl_tf.report.statistics import Estimate
from bmarl_tf.storage.folder import RunFolder
from bmarl_tf.sweeps import plan


def changed(config, **changes):
    return Config(**config.given | changes)


def keep(store, name, config, score=0.0, processor="", **stored):
    rewards, settings = np.full(config.episodes, float(score)), config.stored() | stored
    store.keep(fake_runs.write(store.path / "trained" / name, rewards, **settings), processor)


def test_experiments_share_their_common_runs():
    runs = plan.by_name(config for name in EXPERIMENTS for config in runs_of(name).values())
    tables, maac, figure_7, figure_8, figure_9 = 11 + 11 + 8, 2, 3, 2 * 2, 2 * 4
    more_seeds = 3
    assert len(runs) == 5 * (tables + maac + figure_7 + figure_8 + figure_9 + more_seeds)
    assert runs["rover_tower-bmarl-seed0"].episodes == 25_000


def test_a_kept_run_stands_for_a_shorter_one_with_the_same_settings(tmp_path):
    store, name = Store(tmp_path), "rover_tower-bmarl-seed0"
    keep(store, name, config := runs_of("figure7")[name])
    assert store.log(name, changed(config, episodes=1000)).planned == 1000
    assert store.log(name, changed(config, episodes=25_000)) is None
    assert store.log(name, changed(config, tau=0.5)) is None
    assert set(runs_of("figure7")) - set(train.missing(store, runs_of("figure7"))) == {name}


def test_a_kept_run_outlives_a_change_of_defaults_but_not_of_its_flagfile(tmp_path):
    name = "rover_tower-bmarl-learning_rate=0.0001-seed0"
    config = changed(runs_of("figure9_learning_rate")[name], episodes=100)
    for stored, accepted in [
        ({"tau": 0.5, "retired_setting": 1}, True),
        ({"learning_rate": 0.5}, False),
        ({"seed": 1}, False),
    ]:
        keep(store := Store(tmp_path / next(iter(stored))), name, config, **stored)
        assert bool(store.log(name, config)) is accepted


def test_a_kept_run_that_is_cut_short_is_refused(tmp_path):
    name = "rover_tower-bmarl-seed0"
    keep(store := Store(tmp_path), name, config := changed(runs_of("figure7")[name], episodes=500))
    metrics = tmp_path / "runs" / name / "metrics.csv"
    metrics.write_text("".join(metrics.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UserError, match=r"metrics\.csv is cut short"):
        store.log(name, config)


def test_the_page_is_left_alone_when_there_are_no_runs(tmp_path, monkeypatch):
    (path := tmp_path / "paper.md").write_text(before := f"{page.MARK}figures")
    monkeypatch.setattr(page, "PAGE", path)
    for module in (page, claims):
        monkeypatch.setattr(module, "shown", lambda name, env, *_: shown(name, env, tmp_path))
    with pytest.raises(UserError, match="holds no experiment"):
        page.main([])
    assert path.read_text() == before


def test_seeds_of_different_defaults_are_not_judged_as_one_method(tmp_path):
    store = Store(tmp_path)
    for name, config in runs_of("figure9_prior").items():
        if config.env == COMMUNICATION:
            keep(store, name, config, tau=0.1 + config.seed / 10)
    with pytest.raises(UserError, match=r"seeds of bmarl .* different defaults"):
        store.task("figure9_prior", COMMUNICATION)


def test_keeping_a_run_drops_the_learners_columns_and_the_returns(tmp_path):
    run = RunFolder(tmp_path / "run")
    run.path.mkdir()
    run.record.write_text("{}")
    run.metrics.write_text("episode,critic_loss,entropy,kl,return_std,info_won\n100,5,1.6,3,2,1\n")
    Store(tmp_path).keep(run)
    assert (
        tmp_path / "runs/run/metrics.csv"
    ).read_text() == "episode,entropy,info_won\n100,1.6,1\n"


def figure_8():
    return {name: c for name, c in runs_of("figure8").items() if c.env == COMMUNICATION}


def test_a_release_replaces_an_earlier_one_once_it_has_as_much_of_an_experiment(tmp_path):
    old, new = Store(tmp_path / "0.9.0"), Store(tmp_path / "0.10.0.dev0")
    (tmp_path / ".DS_Store").touch()
    runs = [(name, config) for name, config in figure_8().items() if config.seed < 3]
    for name, config in runs:
        keep(old, name, config)
    for name, config in runs[:-1]:
        keep(new, name, config)
    assert shown("figure8", COMMUNICATION, tmp_path)[0].path == old.path
    keep(new, *runs[-1])
    assert shown("figure8", COMMUNICATION, tmp_path)[0].path == new.path


def test_more_seeds_do_not_make_up_for_a_method_that_a_release_lacks(tmp_path):
    assert shown("figure8", COMMUNICATION, tmp_path)[1] is None
    for name, config in figure_8().items():
        if config.seed < 2:
            keep(Store(tmp_path / "1.0"), name, config)
        if config.seed < 4 and config.algorithm != "bmarl_c51":
            keep(Store(tmp_path / "2.0"), name, config)
    assert shown("figure8", COMMUNICATION, tmp_path)[0].path.name == "1.0"


@pytest.mark.parametrize(
    ("trained", "judged"),
    [((5, 5, 1), [5, 5]), ((5, 2, 2), [2, 2, 2]), ((6, 6, 5), [5, 5, 5])],
)
def test_a_method_that_has_just_been_begun_takes_no_seeds_from_the_rest(tmp_path, trained, judged):
    seeds = dict(zip(("bmarl", "bmarl_ensemble", "bmarl_c51"), trained, strict=True))
    for name, config in figure_8().items():
        if config.seed < seeds[config.algorithm]:
            keep(Store(tmp_path), name, config)
    groups = Store(tmp_path).task("figure8", COMMUNICATION).groups
    assert [len(group.logs) for group in groups] == judged


def test_methods_are_compared_on_the_seeds_that_they_all_have(tmp_path):
    store, seeds = Store(tmp_path), {"bmarl": [0, 1, 2, 3], "bmarl_c51": [1, 3, 4]}
    for name, config in figure_8().items():
        if config.seed in seeds.get(config.algorithm, []):
            keep(store, name, config, config.seed, processor="fast" if config.seed else "slow")
    task = store.task("figure8", COMMUNICATION)
    found = {g.algorithm: [log.settings["seed"] for log in g.logs] for g in task.groups}
    assert found == {"bmarl": [1, 3], "bmarl_c51": [1, 3]}
    assert store.processors(task) == ["fast"]
    assert store.task("table3", COMMUNICATION) is None  # BMARL has no rival there


def test_a_seed_of_predator_prey_is_missing_until_it_has_been_cross_played(tmp_path):
    store = Store(tmp_path)
    runs = {n: changed(c, episodes=320) for n, c in runs_of("table5").items()}
    for name, config in runs.items():
        keep(store, name, config)
    for seed in (0, 1, 2, 4):
        store.keep_cross_play(seed, {"bmarl": {"bmarl": -1.0}})
    assert [config.seed for config in train.missing(store, runs).values()] == [3] * 8


def test_each_prey_meets_each_methods_predators_of_its_own_seed(tmp_path, monkeypatch):
    strength = {"maac": 10, "iql": 20}
    planned = []

    def sweep(jobs, own, finished):
        planned.extend(jobs)
        for job in jobs:
            fake_runs.write(job.folder.path, np.zeros(100), **job.config.stored())
            finished(job)

    def evaluate(run, other_run, other_role):
        assert other_role == "predator" and run.seed == other_run.seed
        score = 10 * strength[run.algorithm] - strength[other_run.algorithm] + run.seed
        return {"roles": {"prey": {"reward_per_step": score}}}

    monkeypatch.setattr(train.sweep, "train", sweep)
    monkeypatch.setattr(train.machine, "isolated", lambda _, runs, **__: train.cross_play(runs))
    monkeypatch.setattr(train.bmarl_tf, "load", lambda path: RunFolder(Path(path)).config())
    monkeypatch.setattr(train.bmarl_tf, "evaluate", evaluate)
    runs = {
        name: changed(config, episodes=100)
        for name, config in runs_of("table5").items()
        if config.algorithm in strength and config.seed < 2
    }
    train.complete(store := Store(tmp_path / "results"), runs, tmp_path / "sweep", {})
    assert store.cross_play(0) == {
        "maac": {"maac": 90, "iql": 80},
        "iql": {"maac": 190, "iql": 180},
    }
    assert store.cross_play(1)["iql"]["maac"] == 191
    assert not train.missing(store, runs)

    # A run that is trained again leaves its seed to be cross-played, even after a Ctrl-C.
    def interrupted(jobs, own, finished):
        finished(next(job for job in jobs if job.config.seed == 1))
        raise KeyboardInterrupt

    monkeypatch.setattr(train.sweep, "train", interrupted)
    monkeypatch.setattr(train.plan, "plan", lambda *_: planned)
    with pytest.raises(KeyboardInterrupt):
        train.complete(store, runs, tmp_path / "sweep", {})
    assert [config.seed for config in train.missing(store, runs).values()] == [1, 1]


def test_welchs_interval():
    # Each mean has variance 1/3, there are 4 degrees of freedom, and t(0.975, 4) = 2.7764.
    reach = 2.7764 * (2 / 3) ** 0.5
    np.testing.assert_allclose(
        claims.difference([4, 5, 6], [1, 2, 3]), [3, 3 - reach, 3 + reach], atol=1e-4
    )


@pytest.mark.parametrize(
    ("claimed", "intervals", "verdict"),
    [
        (claims.ABOVE, [(1, 2), (0.1, 9)], "holds"),
        (claims.ABOVE, [(1, 2), (-1, 2)], "cannot tell"),
        (claims.ABOVE, [(1, 2), None], "run in part"),
        (claims.ABOVE, [None, None], "not run"),
        (claims.ABOVE, [(-2, -1), (1, 2), None], "does not hold"),
        (claims.BELOW, [(-2, -1)], "holds"),
        ((-1, 1), [(-0.5, 0.9)], "holds"),
        ((-1, 1), [(0.5, 1.5)], "cannot tell"),
        ((-1, 1), [(1.1, 1.5)], "does not hold"),
    ],
)
def test_verdicts(claimed, intervals, verdict):
    parts = [claims.Comparison("", "", claimed, x and Estimate(0, *x)) for x in intervals]
    assert claims.overall(parts) == verdict


def test_a_claim_is_judged_from_the_kept_runs(tmp_path):
    scores = {"bmarl": -0.5, "bmarl_ensemble": -0.9, "bmarl_c51": -0.3}
    for name, config in figure_8().items():
        keep(Store(tmp_path / "1.0"), name, config, scores[config.algorithm] + config.seed / 100)
    parts = claims.claims(tmp_path)["It beats the ensemble and C51"]
    assert [(part.seeds, part.release) for part in parts[1:3]] == [(10, "1.0"), (0, "")]
    assert [part.verdict for part in parts] == ["holds", "does not hold", "not run", "not run"]
    assert [part.difference.value for part in parts[:2]] == pytest.approx([0.4, -0.2])


def test_a_score_is_reached_by_the_mean_over_500_episodes(tmp_path):
    # From episode 600 on the reward is 10, so the mean is 4 at episode 800 and 6 at 900.
    curves = {("bmarl", 0): np.repeat([0, 10], 600), ("bmarl", 1): np.full(1200, 4)}
    curves |= {("maac", 0): np.full(1200, 5), ("maac", 1): np.full(1200, 5)}
    curves |= {("iql", 0): np.zeros(1200), ("iql", 1): np.zeros(1200)}
    for (algorithm, seed), rewards in curves.items():
        fake_runs.write(tmp_path / f"{algorithm}{seed}", rewards, algorithm=algorithm, seed=seed)
    (task,) = grouping.tasks(reading.find([tmp_path]))
    assert tables.reaching(task, 4.61).markdown().splitlines()[4:] == [
        "| bmarl | 900 (18 s) | – |",
        "| maac | 500 (10 s) | 500 (10 s) |",
    ]


def test_the_results_stay_small():
    files = [path for path in RESULTS.parent.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".csv", ".json", ".jsonl"}
    assert sum(path.stat().st_size for path in files) < 8e6


def test_the_page_is_current():
    text, figures = page.build()
    assert page.PAGE.read_text(encoding="utf-8").endswith(f"{page.MARK}\n{text}")
    kept = {path.relative_to(page.PAGE.parent) for path in page.PAGE.parent.glob("images/paper/*")}
    assert kept == set(figures)
