"""What a user without the jaxmarl extra sees. These run with the extra or without it."""

import subprocess
import sys

import pytest

import bmarl_tf
from bmarl_tf.envs.make import make_env
from bmarl_tf.envs.settings import EnvSettings
from bmarl_tf.errors import UserError

WITHOUT_JAX = "import sys; sys.modules.update(jax=None, jaxmarl=None); "


@pytest.mark.parametrize("env", ["smax", "jaxmarl:make"])
def test_the_message_names_the_extra(env, monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxmarl", None)
    with pytest.raises(
        UserError, match=rf"^{env} needs the jaxmarl extra.*pip install.*\[jaxmarl]"
    ):
        make_env(bmarl_tf.Config(env=env).of(EnvSettings))


@pytest.mark.long
def test_the_command_prints_that_line_alone(tmp_path):
    code = WITHOUT_JAX + "from launch import command, train; command.run(train.main)"
    result = subprocess.run(
        [sys.executable, "-c", code, "--env=smax", f"--run_dir={tmp_path / 'run'}"],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    (line,) = (result.stdout + result.stderr).splitlines()
    assert line.startswith("error: smax needs the jaxmarl extra")
