"""Writes the parts of the manual that come from the code: the settings table and the pictures.

make docs
"""

from pathlib import Path

from PIL import Image

import mpe_envs
from bmarl_tf import runtime
from bmarl_tf.config import ALGORITHMS, Config
from bmarl_tf.runs.folder import flag_text

DOCS = Path(__file__).parent
MARK = "<!-- `make docs` writes everything below from bmarl_tf/config.py. -->\n"


def settings_page() -> str:
    """settings.md, with its table as the code has it now."""
    introduction, _ = (DOCS / "settings.md").read_text(encoding="utf-8").split(MARK)
    lines = ["| flag | `bmarl` | `bmarl_plus`, if other | allowed | meaning |", "|---" * 5 + "|"]
    for name, setting in Config.declared().items():
        plus = ALGORITHMS["bmarl_plus"].get(name)
        defaults = flag_text(setting.default), "" if plus is None else flag_text(plus)
        lines.append(f"| {' | '.join([f'`--{name}`', *defaults, setting.allowed, setting.help])} |")
    return f"{introduction}{MARK}\n" + "\n".join(lines) + "\n"


def picture(name: str) -> Image.Image:
    """A scenario after one step, so that its messages show."""
    env = mpe_envs.parallel_env(name, render_mode="rgb_array")
    env.reset(seed=2)
    env.step({agent: i % int(env.action_space(agent).n) for i, agent in enumerate(env.agents)})
    frame = env.render()
    assert frame is not None
    return Image.fromarray(frame)


if __name__ == "__main__":
    runtime.silence()
    (DOCS / "settings.md").write_text(settings_page(), encoding="utf-8")
    for scenario in mpe_envs.scenario_names():
        picture(scenario).save(DOCS / "images" / f"{scenario}.png", optimize=True)
