"""How a caller watches a run and stops it."""

from pathlib import Path


class Monitor:
    """Does nothing. Override what you need, and pass it to `train` or `resume`."""

    def start(self, run_dir: Path, episode: int, total: int) -> None:
        """Called once, before the first round; `episode` is above 0 on a resume."""

    def progress(self, episode: int, row: dict[str, float] | None) -> None:
        """Called after each round, with the newest row of `metrics.csv` if there is one."""

    def should_stop(self) -> bool:
        """Asked between rounds. True saves a checkpoint and ends training."""
        return False
