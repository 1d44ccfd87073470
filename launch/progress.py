"""Shows a run or a sweep in the terminal, and stops a run cleanly on a signal."""

import collections
import shutil
import signal
import statistics
import sys
import threading
import time
from pathlib import Path

from tqdm import tqdm

from bmarl_tf.runs.monitor import Monitor

_LINE_EVERY_SECONDS = 10
_ROUNDS_NEEDED = 15
_ROUNDS_REMEMBERED = 200


def _rewards(row: dict[str, float] | None) -> str:
    """The team's reward, or each role's where they differ."""
    if row is None:
        return ""
    prefix = "reward_per_step_"
    roles = {k.removeprefix(prefix): f"{v:.2f}" for k, v in row.items() if k.startswith(prefix)}
    if len(set(roles.values())) == 1:
        return f"reward {row['reward_per_step']:.2f}"
    return "reward " + " ".join(f"{role} {reward}" for role, reward in roles.items())


class Pace:
    """Estimates the time left from the latest rounds."""

    def __init__(self) -> None:
        self._rounds: collections.deque[float] = collections.deque(maxlen=_ROUNDS_REMEMBERED)
        self._last: tuple[float, int] | None = None

    def seconds_per_episode(self, now: float, episode: int) -> float | None:
        """Takes in a finished round. None until there are enough of them."""
        if self._last:
            self._rounds.append((now - self._last[0]) / (episode - self._last[1]))
        self._last = (now, episode)
        # The slowest is left out: the first round that learns is mostly compiling.
        usual = sorted(self._rounds)[:-1]
        return statistics.fmean(usual) if len(usual) >= _ROUNDS_NEEDED else None


class Progress(Monitor):
    """A bar on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self.signal = 0
        self._bar: tqdm | None = None
        self._total = 0
        self._pace = Pace()
        self._printed = time.monotonic()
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
            self._bar = tqdm(
                total=total,
                initial=episode,
                file=sys.stdout,
                bar_format="{percentage:3.0f}% |{bar}| {n:,}/{total:,}{postfix}",
                # Left to itself, tqdm shows nothing on a terminal that reports no size.
                ncols=shutil.get_terminal_size().columns - 1,
                nrows=2,
                mininterval=0.5,
                miniters=1,
            )

    def progress(self, episode: int, row: dict[str, float] | None) -> None:
        now = time.monotonic()
        pace = self._pace.seconds_per_episode(now, episode)
        left = f"{tqdm.format_interval((self._total - episode) * pace)} left" if pace else ""
        news = list(filter(None, [_rewards(row), left]))
        if self._bar is not None:
            self._bar.set_postfix_str(", ".join(news), refresh=False)
            self._bar.update(episode - self._bar.n)
        elif episode == self._total or (row and now - self._printed >= _LINE_EVERY_SECONDS):
            print(", ".join([f"episode {episode:,}/{self._total:,}", *news]), flush=True)
            self._printed = now

    def should_stop(self) -> bool:
        return self.signal != 0

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _on_signal(self, number: int, _: object) -> None:
        self.signal = number
        # A second one ends the process at once, which is safe at any moment.
        signal.signal(number, signal.SIG_DFL)


class SweepProgress:
    """The share of all episodes that is done, and the time left at the pace so far."""

    def __init__(self, runs: dict[str, tuple[int, int]]) -> None:
        """`runs` gives each run's episodes so far and in all."""
        self._done = {name: reached for name, (reached, _) in runs.items()}
        self._totals = {name: total for name, (_, total) in runs.items()}
        self._ended: set[str] = set()
        self._before = sum(self._done.values())
        self._started = self._printed = time.monotonic()
        self._terminal = sys.stdout.isatty()
        self._lock = threading.Lock()  # Dask brings news on a thread of its own.

    def advance(self, name: str, episode: int) -> None:
        with self._lock:
            if name not in self._ended:
                self._done[name] = episode
            if self._terminal or time.monotonic() - self._printed >= _LINE_EVERY_SECONDS:
                self._show("")

    def end(self, name: str, failed: bool) -> None:
        with self._lock:
            self._ended.add(name)
            self._done[name] = self._totals[name] = (self._done if failed else self._totals)[name]
            self._show(f"{'FAILED' if failed else 'finished'} {name}\n")

    def close(self) -> None:
        if self._terminal:
            print()

    def _show(self, news: str) -> None:
        self._printed = now = time.monotonic()
        done, total = sum(self._done.values()), sum(self._totals.values())
        line = (
            f"{len(self._ended)}/{len(self._totals)} runs, {done / max(total, 1):.0%} of episodes"
        )
        # Early on, the pace is mostly that of compiling.
        settled = min(total / len(self._totals), total - self._before) / 4
        if self._before + settled < done < total:
            left = (now - self._started) * (total - done) / (done - self._before)
            line += f", {tqdm.format_interval(left)} left"
        start, end = ("\r\033[K", "") if self._terminal else ("", "\n")
        print(start + news + line, end=end, flush=True)
