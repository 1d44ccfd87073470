"""The flat settings that the parts declare."""

import dataclasses
import functools
import pkgutil

import pytest
import toys
from mpe2 import simple_spread_v4

from bmarl_tf import Config, UserError, memory, plugins
from bmarl_tf.algorithms.settings import QSettings
from bmarl_tf.algorithms.table import ALGORITHMS
from launch.train import COMMAND_LINE


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_another_algorithm_brings_its_own_defaults_and_keeps_what_was_given(algorithm, caplog):
    expected = Config(algorithm=algorithm, seed=3, gamma=0.5, episodes=25_000)
    config = Config(algorithm="bmarl_plus", seed=3, gamma=0.5, episodes=25_000)
    for before in (config, Config.from_stored(config.stored())):
        assert dataclasses.replace(before, algorithm=algorithm) == expected
    flags = ["--flagfile=rover.flags", f"--algorithm={algorithm}", "--seed=3", "--gamma=0.5"]
    assert Config(**COMMAND_LINE.parse(flags)) == expected == Config(**expected.stored())
    assert not caplog.text


def test_a_short_horizon_belongs_to_the_particle_scenarios():
    for algorithm in ALGORITHMS:
        for env in ("toys:Echo", "pass"):
            config = Config(env=env, algorithm=algorithm)
            assert config.gamma >= 0.98 and config.reward_outliers in ("none", None)
            assert config.td_lambda or config.n_step > 1
    plus = Config(algorithm="bmarl_plus")
    assert (plus.gamma, plus.n_step) == (0.9, 1)
    assert (Config(algorithm="bmarl").alpha, Config(algorithm="bmarl_no_entropy").alpha) == (
        0.005,
        0,
    )


def test_a_part_gets_only_its_own_settings():
    settings = Config(algorithm="iql", epsilon=0.3).of(QSettings)
    assert settings.epsilon == 0.3 and not {"env", "episodes", "head"} & vars(settings).keys()


def test_a_setting_that_does_not_apply_is_reported_and_an_unknown_one_refused(caplog):
    config = Config(algorithm="qmix", prior_variance=0.001)
    assert config == Config(algorithm="qmix") and config.prior_variance is None
    assert "prior_variance is ignored: it applies only to the bayesian head" in caplog.text
    with pytest.raises(UserError, match="did you mean 'gamma'"):
        Config(gama=0.5)


def test_a_warning_names_every_part_that_has_the_setting(caplog):
    Config(algorithm="iql", head="point")
    Config(algorithm="mappo", learned_weights=True)
    assert caplog.messages == [
        "head is ignored: it applies only to PPO learners, and off-policy actor-critics",
        "learned_weights is ignored: it applies only to bmarl_ppo, and BMARL",
    ]


def test_nothing_given_is_the_ppo_learner_for_two_million_steps():
    config = Config(env="pass")
    assert (config.algorithm, config.steps, config.episodes) == ("bmarl_ppo", 2 * 10**6, None)


def test_the_later_budget_counts():
    def budget(*flags):
        config = Config(**COMMAND_LINE.parse(flags))
        return config.episodes, config.steps

    assert budget("--flagfile=rover.flags", "--steps=1e6") == (None, 10**6)
    assert budget("--episodes=5", "--steps=9", "--episodes=7") == (7, None)
    assert dataclasses.replace(Config(steps=9), episodes=7).steps is None


@pytest.mark.parametrize("algorithm", ["vdn", "qmix", "mmd_mix"])
def test_mixers_refuse_opposed_sides(algorithm):
    with pytest.raises(UserError, match="opposed rewards"):
        Config(env="predator_prey", algorithm=algorithm)


def test_a_function_is_stored_by_a_name_that_imports_it_as_it_is():
    assert Config(env=toys.Doors).env_name == "toys:Doors"
    stored = Config(env=simple_spread_v4.parallel_env).stored()["env"]
    assert pkgutil.resolve_name(stored) is simple_spread_v4.parallel_env
    for bound in (functools.partial(toys.Doors, hidden=True), toys.Doors().spaces):
        with pytest.raises(UserError, match="cannot be imported"):
            plugins.imported(Config(**Config(env=bound).stored()).env, "env")


@pytest.mark.parametrize(
    ("listing", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/docker/abc",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_free_memory_is_within_a_containers_limit(tmp_path, listing, folder, files):
    group = tmp_path / "sys/fs/cgroup" / folder
    contents = {files[0]: "5000\n", files[1]: "3000\n", "memory.stat": f"anon 9\n{files[2]} 500\n"}
    paths = {group / name: text for name, text in contents.items()}
    paths |= {group / "step/memory.max": "max\n", tmp_path / "proc/self/cgroup": listing + "\n"}
    for path, text in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert memory.available(tmp_path) == 2500
