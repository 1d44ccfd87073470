"""Writes the parts of the manual that come from the code: the settings table and the pictures.

make docs
"""

import collections
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

import mpe_envs
from bmarl_tf import runtime
from bmarl_tf.algorithms.table import ALGORITHMS, PARTICLE_DEFAULTS, PARTICLES
from bmarl_tf.config import BUILT_IN
from bmarl_tf.settings import Part
from bmarl_tf.storage.folder import flag_text

DOCS = Path(__file__).parent
MARK = "<!-- `make docs` writes everything below from the parts' settings. -->\n"
GRID_PICTURES = {
    "foraging": "Foraging-10x10-3p-3f-v3",
    "warehouse": "rware-tiny-4ag-v2",
    "pass": "pass",
    "secret_room": "secret_room",
}


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in [header, *rows])
    return "\n".join([head, "|---" * len(header) + "|", *body, ""])


def _flags(settings: dict[str, Any]) -> str:
    return " ".join(f"`--{name}={flag_text(value)}`" for name, value in settings.items())


def _by_environment(algorithm: Part) -> Iterator[str]:
    alike = collections.defaultdict(list)
    for env, tuned in algorithm.by_env.items():
        own = {k: v for k, v in tuned.items() if algorithm.defaults.get(k) != v}
        alike[_flags(own if env in PARTICLES else tuned)].append(f"`{env}`")
    return (f"{', '.join(envs)}: {flags}" for flags, envs in alike.items() if flags)


def settings_page() -> str:
    """settings.md, with its tables as the code has them now."""
    introduction, _ = (DOCS / "settings.md").read_text(encoding="utf-8").split(MARK)
    settings = (
        [
            f"`--{name}`",
            "" if setting.unset else flag_text(setting.default),
            setting.allowed,
            scope,
            setting.help,
        ]
        for name, (setting, scope) in BUILT_IN.items()
    )
    defaults = (
        [f"`{name}`", _flags(algorithm.defaults), "; ".join(_by_environment(algorithm))]
        for name, algorithm in ALGORITHMS.items()
    )
    return "\n".join(
        [
            introduction + MARK,
            _table(["flag", "default", "allowed", "applies only to", "meaning"], settings),
            "## Each algorithm's defaults\n",
            f"The four particle scenarios start from {_flags(PARTICLE_DEFAULTS)}.\n"
            "An algorithm's own defaults come after those. In the name of an environment, "
            "`*` stands for any text, so `*:*` is any `module:name`. "
            "Later ones override earlier ones.\n",
            _table(["algorithm", "everywhere", "in some environments"], defaults),
        ]
    )


def picture(name: str) -> Image.Image:
    """A scenario after one step, so that its messages show."""
    env = mpe_envs.parallel_env(name, render_mode="rgb_array")
    env.reset(seed=2)
    env.step(
        {agent: i % int(vars(env.action_space(agent))["n"]) for i, agent in enumerate(env.agents)}
    )
    frame = env.render()
    assert frame is not None
    return Image.fromarray(frame)


if __name__ == "__main__":
    runtime.silence()
    (DOCS / "settings.md").write_text(settings_page(), encoding="utf-8")
    for page, name in ({name: name for name in mpe_envs.scenario_names()} | GRID_PICTURES).items():
        picture(name).save(DOCS / "images" / f"{page}.png", optimize=True)
