"""Several processes running one experiment. With one, each function here does the obvious thing."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from tqdm import tqdm

from ctsearcher_jax.config import SystemConfig

Item = TypeVar("Item")


def join(config: SystemConfig) -> None:
    """Contacts no other machine unless the config asks."""
    if jax.distributed.is_initialized():  # By an earlier run of a sweep.
        return
    if config.coordinator:
        jax.distributed.initialize(
            config.coordinator,
            config.num_processes,
            config.process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=config.coordinator,  # The default listens on every interface.
        )
    elif config.distributed:
        jax.distributed.initialize()


def is_lead() -> bool:
    """The lead writes everything that is not divided among hosts."""
    return jax.process_index() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    return items[jax.process_index() :: jax.process_count()]


def wait_until(condition: Callable[[], bool]) -> None:
    """Waits for other hosts' files. A collective would time out long before a dataset is built."""
    while jax.process_count() > 1 and not condition():
        time.sleep(0.5)


def gather(items: list[Any]) -> list[Any]:
    """Every host's JSON values, in the order of the sequence that `share` divided."""
    if jax.process_count() == 1:
        return items
    encoded = np.frombuffer(json.dumps(items).encode(), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(encoded))).max())
    padded = np.pad(encoded, (0, longest - len(encoded)), constant_values=ord(" "))
    shares = [json.loads(each.tobytes()) for each in multihost_utils.process_allgather(padded)]
    return [shares[index % len(shares)][index // len(shares)] for index in range(sum(map(len, shares)))]


def progress(items: Iterable[Item], description: str, **options: Any) -> "tqdm[Item]":
    return tqdm(items, description, disable=not is_lead(), dynamic_ncols=True, mininterval=0.5, **options)
