"""CT-Searcher beside PyTorch's transformer layers, and our Swin encoder beside MONAI's, on a CPU or one GPU.

    python benchmarks/networks.py CT.nii.gz [--tuned-allocator] [--jobs step8,features] [--peers bfloat16]

The CT is resampled to 512x512x186. Each contender is a process of its own, so that its peak memory can
be read, and they take turns. Compilation is left out. Features are timed from the file. On a GPU, a step
takes the paper's batch of 8, and memory is the GPU's.
"""

import argparse
import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable

from timing import alternate, peak_gb, print_table

JOBS = ("forward8", "forward16", "step8", "step16", "features")
ON_GPU = shutil.which("nvidia-smi") is not None
BATCH_SIZE = 8 if ON_GPU else 1
PEERS = ("float32", "bfloat16", "bfloat16+compile")
# Keeps freed memory in the process, which spares the page faults of large temporaries.
TUNED = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736:glibc.malloc.arena_max=1"}
# Of matrix products: the forward passes at 8³ and 16³ as training.flops counts them, and 72 windows.
GIGAFLOPS = {"forward8": 65.6, "forward16": 609.6, "features": 72 * 51.6}
GIGAFLOPS |= {f"step{side}": 3 * BATCH_SIZE * GIGAFLOPS[f"forward{side}"] for side in (8, 16)}


def serve(job: str, setting: str, folder: str) -> None:
    """Does the job once for each line on stdin, after the runs that compile it. Answers with its peak memory."""
    module, options = (__import__("jobs"), ()) if setting == "ours" else (__import__("torch_peers"), (setting,))
    if job == "features":
        extract = module.features_job(*options)
        extract(f"{folder}/window.nii.gz")
        work = functools.partial(extract, f"{folder}/ct.nii.gz")
    else:
        name = job.rstrip("0123456789")
        work = module.searcher_job(name, int(job.removeprefix(name)), BATCH_SIZE, *options)
    for _ in range(4 if ON_GPU else 2 * (job != "features")):
        work()
    print(flush=True)
    for line in sys.stdin:
        if line.strip():
            print(module.device_peak_gb() or peak_gb(), flush=True)
        else:
            work()
            print(flush=True)


def write_inputs(source: str, folder: str) -> None:
    import numpy as np

    from ctsearcher_jax import Volume, read_volume
    from ctsearcher_jax.io import write_volume
    from ctsearcher_jax.resample import resize

    ct = read_volume(source).to_ras()
    for name, shape in (("ct", (512, 512, 186)), ("window", (96, 96, 96))):
        affine = ct.affine @ np.diag([*np.divide(ct.geometry.shape, shape), 1])
        write_volume(f"{folder}/{name}.nii.gz", Volume(resize(ct.voxels, shape).round(), affine), np.int16)


def matmul_rate() -> float:
    """GFLOP/s of one large product in the default compute type, at its best."""
    import jax

    from ctsearcher_jax.models.matmul import product
    from ctsearcher_jax.runtime import compute_dtype

    dtype = compute_dtype("auto")
    side = 16384 if ON_GPU else 2048
    square = jax.random.normal(jax.random.key(0), (side, side), dtype)
    multiply = jax.jit(lambda each: product("ij,jk->ik", each, each, dtype))
    return 2 * side**3 / 1e9 / min(timeit.repeat(lambda: multiply(square).block_until_ready(), number=1, repeat=40))


def race(job: str, settings: list[str], folder: str, environment: dict[str, str]) -> list[tuple[float, float]]:
    with contextlib.ExitStack() as stack:

        def start(setting: str) -> Callable[..., bytes]:
            command = [sys.executable, __file__, folder, "--serve", job, setting]
            worker = stack.enter_context(
                subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment, bufsize=0
                )
            )
            assert worker.stdin and worker.stdout and worker.stdout.readline(), f"{setting} failed"

            def call(request: bytes = b"") -> bytes:
                worker.stdin.write(request + b"\n")
                answer = worker.stdout.readline()
                assert answer, f"{setting} failed"
                return answer

            return call

        workers = {setting: start(setting) for setting in settings}
        rounds = 1 if job == "features" else 3 if "16" in job else 7
        seconds = alternate(workers, 3 * rounds if ON_GPU else rounds, warm_up=False)
        return [(seconds[setting], float(call(b"memory"))) for setting, call in workers.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ct")
    parser.add_argument("--jobs", default=",".join(JOBS))
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--tuned-allocator", action="store_true", help="for both sides")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the GPU.
    if options.serve:
        serve(*options.serve, options.ct)
        return
    settings, rate, rows = ["ours", *filter(None, options.peers.split(","))], matmul_rate(), []
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(options.ct, folder)
        for job in options.jobs.split(","):
            results = race(job, settings, folder, TUNED if options.tuned_allocator else {})
            cells = [
                f"{seconds:.3g} s, {memory:.1f} GB" + f", {seconds / results[0][0]:.2f}x" * bool(index)
                for index, (seconds, memory) in enumerate(results)
            ]
            rows.append([job, f"{GIGAFLOPS[job] / rate:.2g} s", *cells])
            print(*rows[-1], sep=" | ", file=sys.stderr)
    print_table(["Job", "Matmul floor", *settings], rows)


if __name__ == "__main__":
    main()
