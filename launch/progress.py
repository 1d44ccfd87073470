"""Shows training in the terminal, and stops it cleanly on a signal."""

import signal
import sys
import time
from pathlib import Path

from tqdm import tqdm

from bmarl_tf.runs.monitor import Monitor

_LINE_EVERY_SECONDS = 10


def _rewards(row: dict[str, float] | None) -> str:
    """The team's reward, or each role's where they differ."""
    if row is None:
        return ""
    prefix = "reward_per_step_"
    roles = {k.removeprefix(prefix): f"{v:.2f}" for k, v in row.items() if k.startswith(prefix)}
    if len(set(roles.values())) == 1:
        return f"reward {row['reward_per_step']:.2f}"
    return "reward " + " ".join(f"{role} {reward}" for role, reward in roles.items())


class Progress(Monitor):
    """A bar on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self.signal = 0
        self._bar: tqdm | None = None
        self._total = 0
        self._last_line: tuple[float, int] | None = None  # its time and episode
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def start(self, run_dir: Path, episode: int, total: int) -> None:
        self._total = total
        if episode == total:
            print(f"{run_dir} has finished; a larger --episodes extends it.", flush=True)
            return
        verb = f"Resuming from episode {episode:,}" if episode else "Training"
        print(f"{verb} to episode {total:,} in {run_dir} (compiling first)", flush=True)
        if sys.stdout.isatty():
            layout = "{percentage:3.0f}% |{bar}| {n:,}/{total:,}{postfix}, {remaining} left"
            self._bar = tqdm(
                total=total,
                initial=episode,
                file=sys.stdout,
                bar_format=layout,
                dynamic_ncols=True,
                mininterval=0.5,
                miniters=1,
                smoothing=0.1,
            )

    def progress(self, episode: int, row: dict[str, float] | None) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(_rewards(row), refresh=False)
            self._bar.update(episode - self._bar.n)
            return
        now = time.monotonic()
        self._last_line = since, then = self._last_line or (now, episode)
        if episode > then and (now - since >= _LINE_EVERY_SECONDS or episode == self._total):
            # From the last stretch alone, as compiling makes the first rounds unlike the rest.
            left = tqdm.format_interval((self._total - episode) * (now - since) / (episode - then))
            parts = [f"episode {episode:,}/{self._total:,}", _rewards(row), f"{left} left"]
            print(", ".join(filter(None, parts)), flush=True)
            self._last_line = (now, episode)

    def should_stop(self) -> bool:
        return self.signal != 0

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _on_signal(self, number: int, _: object) -> None:
        self.signal = number
        # A second one ends the process at once, which is safe at any moment.
        signal.signal(number, signal.SIG_DFL)
