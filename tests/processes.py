"""Real processes running the tiny experiment, on loopback only."""

import contextlib
import json
import socket
import subprocess
import time

import numpy as np
from helpers import command, logged


@contextlib.contextmanager
def started(workdir, overrides, count=1):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = (
            {"system.coordinator": f"127.0.0.1:{probe.getsockname()[1]}", "system.num_processes": count}
            if count > 1
            else {}
        )
    with contextlib.ExitStack() as stack:
        processes = []
        for index in range(count):
            log = stack.enter_context(workdir.with_name(f"{workdir.name}.{index}.log").open("w"))
            processes.append(
                subprocess.Popen(command(workdir, overrides | cluster | {"system.process_id": index}), stderr=log)
            )
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        yield processes


def finish(workdir, processes, status=0):
    statuses = [process.wait(300) for process in processes]
    logs = [path.read_text()[-1500:] for path in workdir.parent.glob(f"{workdir.name}.*.log")]
    assert statuses == [status] * len(processes), "\n".join(logs)


def run_to_the_end(workdir, overrides, count=1):
    with started(workdir, overrides, count) as processes:
        finish(workdir, processes)


def wait_for(condition, processes):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline and all(process.poll() is None for process in processes)
        time.sleep(0.002)


def stop_after_a_checkpoint(workdir, overrides, count):
    """Only the last host is told, as when one machine of a pod is preempted."""
    with started(workdir, overrides, count) as processes:
        wait_for(lambda: any(workdir.glob("checkpoints/train/*")), processes)
        processes[-1].terminate()
        finish(workdir, processes, 143)


def means(workdir):
    results = json.loads((workdir / "results.json").read_text())
    return np.array(
        [[each["mean"], each["n"]] for rows in results.values() for row in rows.values() for each in row.values()],
        float,
    )


def assert_same_training(found, expected):
    for tag in ("loss", "validation_loss"):
        assert logged(found, tag).keys() == logged(expected, tag).keys()
        np.testing.assert_allclose(
            list(logged(found, tag).values()), list(logged(expected, tag).values()), rtol=0, atol=1e-4
        )
