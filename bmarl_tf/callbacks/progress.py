"""Shows a run's progress: as a bar in a terminal or a notebook, and as plain lines elsewhere."""

import collections
import shutil
import statistics
import sys
import time
import warnings

from bmarl_tf.callbacks.status import Status
from bmarl_tf.envs.team import Team

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # A notebook without ipywidgets gets the text bar.
    from tqdm.auto import tqdm

LINE_EVERY_SECONDS = 10
_ROUNDS_NEEDED = 15
_ROUNDS_REMEMBERED = 200


def _scores(row: dict[str, float], team: Team) -> list[str]:
    """The return, or each side's or role's where they differ, and the episodes' length."""
    if not row:
        return []
    roles = {k: f"{row[f'reward_per_episode_{k}']:.4g}" for k in team.sides or team.role_names}
    alike = len(set(roles.values())) == 1
    shown = [f"{row['reward_per_episode']:.4g}"] if alike else map(" ".join, roles.items())
    return [f"return {' '.join(shown)}", f"length {row['episode_length']:.4g}"]


class Pace:
    """Estimates the time left from the latest rounds."""

    def __init__(self) -> None:
        self._rounds: collections.deque[float] = collections.deque(maxlen=_ROUNDS_REMEMBERED)
        self._last: tuple[float, int] | None = None

    def seconds_each(self, now: float, spent: int) -> float | None:
        """Per episode or step of the budget, after a round. None until there are enough rounds."""
        if not self._last or spent > self._last[1]:
            if self._last:
                self._rounds.append((now - self._last[0]) / (spent - self._last[1]))
            self._last = (now, spent)
        # The slowest is left out: the first round that learns is mostly compiling.
        usual = sorted(self._rounds)[:-1]
        return statistics.fmean(usual) if len(usual) >= _ROUNDS_NEEDED else None


class Progress:
    def __init__(self, start: Status) -> None:
        self._total, self._unit = start.config.budget, start.config.budget_unit.removesuffix("s")
        self._pace, self._printed, self._bar = Pace(), time.monotonic(), None
        if start.finished:
            print(f"{start.run_dir} has finished; a larger --{self._unit}s extends it.", flush=True)
            return
        name = start.config.stored()["algorithm"]
        verb = f"Resuming from {self._unit} {start.spent:,}" if start.step else f"Training {name}"
        goal = f"{self._unit} {self._total:,}"
        print(f"{verb} to {goal} in {start.run_dir} (compiling first)", flush=True)
        if (terminal := sys.stdout.isatty()) or "ipykernel" in sys.modules:
            # Left to itself, tqdm shows nothing on a terminal that reports no size.
            size = {"ncols": shutil.get_terminal_size().columns - 1, "nrows": 2} if terminal else {}
            self._bar = tqdm(
                total=self._total,
                initial=start.spent,
                file=sys.stdout,
                bar_format="{percentage:3.0f}% |{bar}| {n:,}/{total:,}{postfix}",
                mininterval=0.5,
                miniters=1,
                **size,
            )

    def __call__(self, status: Status) -> None:
        now, spent = time.monotonic(), min(status.spent, self._total)
        news, pace = (
            _scores(status.metrics, status.algorithm.team),
            self._pace.seconds_each(now, spent),
        )
        if status.evaluation:
            news.append(f"evaluated {status.evaluation['reward_per_episode']:.4g}")
        if pace:
            news.append(f"{tqdm.format_interval((self._total - spent) * pace)} left")
        if self._bar is not None:
            self._bar.set_postfix_str(", ".join(news), refresh=False)
            self._bar.update(spent - self._bar.n)
        elif status.finished or now - self._printed >= LINE_EVERY_SECONDS:
            print(", ".join([f"{self._unit} {spent:,}/{self._total:,}", *news]), flush=True)
            self._printed = now

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
