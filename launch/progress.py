"""Shows a sweep's progress in the terminal."""

import sys
import threading
import time

from tqdm import tqdm

from bmarl_tf.callbacks.progress import LINE_EVERY_SECONDS


class SweepProgress:
    """The share of all budgets that is spent, and the time left at the pace so far."""

    def __init__(self, runs: dict[str, tuple[int, int]]) -> None:
        """`runs` gives each run's episodes or steps, so far and in all."""
        self._done = {name: reached for name, (reached, _) in runs.items()}
        self._totals = {name: total for name, (_, total) in runs.items()}
        self._ended: set[str] = set()
        self._before = sum(self._done.values())
        self._started = self._printed = time.monotonic()
        self._terminal = sys.stdout.isatty()
        self._lock = threading.Lock()  # Dask brings news on a thread of its own.

    def advance(self, name: str, spent: int) -> None:
        with self._lock:
            if name not in self._ended:
                self._done[name] = min(spent, self._totals[name])
            if self._terminal or time.monotonic() - self._printed >= LINE_EVERY_SECONDS:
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
        line = f"{len(self._ended)}/{len(self._totals)} runs, {done / max(total, 1):.0%} done"
        # Early on, the pace is mostly that of compiling.
        settled = min(total / len(self._totals), total - self._before) / 4
        if self._before + settled < done < total:
            left = (now - self._started) * (total - done) / (done - self._before)
            line += f", {tqdm.format_interval(left)} left"
        start, end = ("\r\033[K", "") if self._terminal else ("", "\n")
        print(start + news + line, end=end, flush=True)
