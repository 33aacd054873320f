"""Work spread over this machine's cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item], progress: str = "") -> list[Result]:
    """In threads, for work that releases the GIL: decoders, and XLA, which runs a small program on one core.

    `progress` names a bar, which appears if the work takes long.
    """
    items = list(items)
    with ThreadPoolExecutor(num_cores()) as pool:
        results = pool.map(function, items)
        return list(tqdm(results, progress, len(items), leave=False, delay=5) if progress else results)
