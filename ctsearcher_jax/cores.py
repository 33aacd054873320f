"""Work spread over this machine's cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """In threads, for work that releases the GIL: decoders, and XLA, which runs a small program on one core."""
    with ThreadPoolExecutor(num_cores()) as pool:
        return list(pool.map(function, items))
