"""What the benchmarks share: alternating timers, and Markdown output."""

import contextlib
import os
import platform
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


def alternate(contenders: Mapping[str, Callable[[], object]], rounds: int, warm_up: bool = True) -> dict[str, float]:
    """Median seconds of each. They take turns, so that a change in the machine's load hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + warm_up):
        for name, call in contenders.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[warm_up:]) for name, each in times.items()}


def peak_gb(process: int | str = "self") -> float:
    """The most memory that a running process has held. Linux only."""
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def whole_process(command: Sequence[object]) -> tuple[float, float]:
    """Seconds and peak gigabytes of a command, start-up included."""
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            # A child's rusage would start from this process's own peak.
            with contextlib.suppress(IndexError, OSError):
                peak = peak_gb(process.pid)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, peak


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(
            "| "
            + " | ".join(
                f"{cell:.3g}"
                if isinstance(cell, float) and cell < 1000
                else f"{cell:.0f}"
                if isinstance(cell, float)
                else str(cell)
                for cell in row
            )
            + " |"
        )
    print(f"\n{len(os.sched_getaffinity(0))} cores, {platform.machine()}\n", flush=True)
