"""Runs a measurement in a process of its own, on a set number of cores. Linux only."""

import json
import os
import pkgutil
import platform
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
PEERS_PYTHON = ROOT / ".venv-peers" / "bin" / "python"


def _cpuinfo(key: str) -> str:
    match = re.search(rf"{key}\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else "?"


def processor() -> str:
    """Without the clock rate, which varies from one reading to the next."""
    flags = _cpuinfo("flags")
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else platform.machine()
    return f"{_cpuinfo('model name')}, {vectors}"


def describe() -> str:
    return f"{processor()}, {_cpuinfo('cpu MHz')} MHz, {len(os.sched_getaffinity(0))} cores"


def isolated(
    function: str,
    *arguments: Any,
    cores: int | None = 1,
    peer: bool = False,
    variables: dict[str, str] | None = None,
) -> Any:
    """The result of `module:function`, through JSON, from a process pinned to `cores`, if any."""
    if peer and not PEERS_PYTHON.exists():
        sys.exit("error: the other libraries are not installed; run `make peers` first")
    pinned = sorted(os.sched_getaffinity(0))[-cores if cores else 0 :]
    result = subprocess.run(
        [PEERS_PYTHON if peer else sys.executable, "-m", __name__, function, json.dumps(arguments)],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": str(cores or 1)} | (variables or {}),
        preexec_fn=lambda: os.sched_setaffinity(0, pinned),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{result.stderr}\nerror: {function}{arguments} failed")
    return json.loads(result.stdout.splitlines()[-1])


def seconds_per_call(call: Callable[[], Any], budget: float = 1.5) -> float:
    """The median over `budget` seconds of calls, after two that may compile."""
    call(), call()
    times: list[float] = []
    while sum(times) < budget or len(times) < 3:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return sorted(times)[len(times) // 2]


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Prints Markdown, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Targets:
    """Collects figures beside their targets. `finish` fails the command if one is missed."""

    def __init__(self) -> None:
        self._rows: list[tuple[str, str, str, str]] = []

    def at_least(self, what: str, value: float, target: float) -> None:
        self._rows.append(
            (what, f"{value:.3g}", f"≥ {target:g}", "met" if value >= target else "MISSED")
        )

    def under(self, what: str, value: float, target: float) -> None:
        self._rows.append(
            (what, f"{value:.3g}", f"< {target:g}", "met" if value < target else "MISSED")
        )

    def finish(self) -> None:
        if self._rows:
            table(["target", "measured", "wanted", ""], self._rows)
        sys.exit(any(row[-1] != "met" for row in self._rows))


def main(usage: str, *parts: Callable[[Targets], None]) -> None:
    """Runs the parts named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    chosen, targets = sys.argv[1:] or list(by_name), Targets()
    if not set(chosen) <= set(by_name):
        sys.exit(usage)
    print(describe())
    for name in chosen:
        by_name[name](targets)
    targets.finish()


if __name__ == "__main__":
    print("\n" + json.dumps(pkgutil.resolve_name(sys.argv[1])(*json.loads(sys.argv[2]))))
