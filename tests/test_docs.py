"""The manual stays true to the code."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import mpe_envs
from examples.gather import Gather

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_the_settings_table_is_current():
    written = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert written == runpy.run_path(ROOT / "docs" / "generate.py")["settings_page"]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r'(?:\]\(|src=")([^)"#:]+)(?:#([\w-]+))?[)"]', prose)
    for path, anchor in links:
        target = page.parent / path
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]


def test_the_example_scenario_works():
    env = mpe_envs.parallel_env(Gather())
    env.reset(options={"start": {"agent_pos": [[0, 0], [0.3, 0]], "landmark_pos": [[0.3, 0.4]]}})
    _, rewards, *_ = env.step({"walker_0": 0, "walker_1": 3})
    # A push of 5 carries the second walker 0.05 upwards.
    np.testing.assert_allclose(list(rewards.values()), [-0.5, -0.35], atol=1e-6)
