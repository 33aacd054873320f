"""Every command and public function as a whole process, on a small input and on ten times the usual one.

    python benchmarks/interfaces.py CT.nii.gz RUN [--only WORD,WORD] [--interrupt]

RUN is the workdir of `demo_explain`. The usual volume is the CT at 512x512x186 with noise, the usual table has 183
scanpaths of 222 fixations, and the usual dataset has 200 recordings of small phantoms. Each job runs on the small
input twice, so that its compiled programs are cached. With --interrupt, each gets Ctrl-C on the large input instead.
"""

import argparse
import dataclasses
import json
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import print_table, whole_process

from ctsearcher_jax import Scanpath, Volume, read_volume
from ctsearcher_jax.data.simulation import simulate_release
from ctsearcher_jax.io import write_scanpaths, write_volume
from ctsearcher_jax.resample import resize

COMMANDS = {
    "--help": "--help",
    "predict": "predict {run} {ct} --out {out}",
    "explain": "explain {run} {ct} --scanpath {gaze} --out {out}",
    "export": "export {run} --out {out}",
    "features": "features {ct} --weights random --out {out}",
    "convert, a volume": "convert {ct} {out}/ct.nii.gz",
    "convert, a table": "convert {table} {out}/table.json",
    "score": "score {table} {other} --shape 512,512,186",
    "score --sentences": "score {table} {other} --shape 512,512,186 --sentences fixation",
    "behaviour": "behaviour {table} --shape 512,512,186 --spacing 0.7,0.7,2",
    "behaviour, with a volume": "behaviour {gaze} --volumes {cts}",
    "annotate --labels": "annotate {gaze} --volumes {cts} --labels {labels} --names {names} --out {out}/said.csv",
    "audit": "audit {release} --out {out}",
    "build": "build {release} --out {out}",
    "view, a page": "view {ct} {gaze} --out {out}/page.html",
    "view, a figure": "view {ct} {gaze} --out {out}/figure.png",
    "view, MP4": "view {ct} {gaze} --out {out}/replay.mp4",
    "xray-train, 20 steps": "xray-train {many_cts} --size {cube} --steps 20 --out {network} --overwrite",
    "xray-to-ct": "xray-to-ct {network} {xrays} --out {out}",
}
TRAINING = "--config demo --workdir {out} --config.data.num_recordings={recordings} --config.train.steps={steps}"
FUNCTIONS = {
    "read_volume": "c.read_volume('{ct}')",
    "read_scanpaths": "c.read_scanpaths('{table}')",
    "score_pairs": "from ctsearcher_jax.metrics import score_pairs as f; "
    "f(*([s.fixations for s in c.read_scanpaths(t)] for t in ('{table}', '{other}')), shape=(512, 512, 186))",
    "simplify": "from ctsearcher_jax.metrics import simplify as f; "
    "[f(s.on(c.Geometry((512, 512, 186)))) for s in c.read_scanpaths('{table}')]",
    "Run.predict": "c.load_run('{run}').predict('{ct}', 10)",
    "Run.explain": "c.load_run('{run}').explain('{ct}', c.read_scanpaths('{gaze}'))",
    "find_findings": "from ctsearcher_jax.capture.findings import find_findings as f; "
    "f('no effusion there is a right lower lobe nodule of 15 millimeters ' * {phrases})",
    "tfds.data_source": "import tensorflow_datasets as t, tfds_ctscangaze; "
    "[0 for _ in t.data_source('ct_scan_gaze', split='train', data_dir='{out}', "
    "builder_kwargs=dict(source_dir='{release}'))]",
}


@dataclasses.dataclass(frozen=True)
class Size:
    shape: tuple[int, int, int]
    scanpaths: int
    fixations: int  # On the one volume.
    recordings: int
    copies: int  # Of X-rays, and of CTs to train their network on.
    cube: int
    steps: int
    phrases: int


SMALL, LARGE = Size((64, 64, 40), 4, 20, 3, 3, 32, 5, 1), Size((512, 512, 1860), 1830, 2220, 2000, 30, 128, 350, 300)


def wandering(rng: np.random.Generator, name: str, length: int, shape: tuple[int, ...]) -> Scanpath:
    turns = rng.normal(0, 0.15, (length, 3)).cumsum(axis=0)
    positions = ((0.5 + 0.3 * np.sin(turns)) * shape).round(1)
    return Scanpath(np.column_stack([positions, rng.lognormal(-1, 0.5, length).round(3)]), None, name, "1")


def write_inputs(folder: Path, source: str, size: Size) -> dict[str, object]:
    rng, ct = np.random.default_rng(0), read_volume(source).to_ras()

    def scan(shape: tuple[int, int, int]) -> Volume:
        voxels = resize(ct.voxels, shape)
        voxels += 20 * rng.standard_normal(voxels.shape, np.float32)
        return Volume(voxels.round(), ct.affine @ np.diag([*np.divide(ct.geometry.shape, shape), 1]))

    volume = scan(size.shape)
    write_volume(folder / "cts/ct.nii.gz", volume, np.int16)
    write_volume(folder / "labels/ct.nii.gz", Volume(volume.voxels > -500, volume.affine), np.uint8)
    (folder / "names.csv").write_text("label,name\n1,body\n")
    write_scanpaths(folder / "gaze.csv", [wandering(rng, "ct", size.fixations, size.shape)])
    paths = [wandering(rng, f"scan{number}", 222, (512, 512, 186)) for number in range(size.scanpaths)]
    said = [f"There is {count} {thing}." for count in ("a", "no") for thing in ("nodule", "rib", "vessel", "scar")]
    for name, shift in (("table", 0), ("other", (0.5, 0.5, 0, 0.1))):
        moved = (dataclasses.replace(each, fixations=each.fixations + shift) for each in paths)
        write_scanpaths(folder / f"{name}.csv", [each.saying(rng.choice(said, 222).tolist()) for each in moved])
    simulate_release(folder / "release", size.recordings)
    write_volume(folder / "usual.nii.gz", scan((*size.shape[:2], min(size.shape[2], 186))), np.int16)
    for number in range(size.copies):
        (folder / f"copy{number}.nii.gz").symlink_to(folder / "usual.nii.gz")
        pixels = rng.integers(0, 255, (5 * size.shape[0],) * 2, np.uint8)
        Image.fromarray(pixels).save(folder / f"xray{number}.jpg")
    named = {name: folder / f"{name}.csv" for name in ("gaze", "table", "other", "names")}
    named |= {name: folder / name for name in ("cts", "labels", "release", "network")} | {
        "ct": folder / "cts/ct.nii.gz"
    }
    several = {"many_cts": "copy*", "xrays": "xray*"}
    return vars(size) | named | {name: " ".join(map(str, folder.glob(pattern))) for name, pattern in several.items()}


def interrupted(command: list[str], out: str) -> list[object]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=(log := tempfile.TemporaryFile("w+"))) as process:
        try:
            process.wait(5)
            return ["finished first", "", ""]
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
            start, status = time.perf_counter(), process.wait()
    log.seek(0)
    is_clean = "Traceback" not in log.read() and not any(Path(out).rglob(".partial*"))
    return [time.perf_counter() - start, status, is_clean]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ct")
    parser.add_argument("run")
    parser.add_argument("--only", default="", help="jobs whose names hold one of these words")
    parser.add_argument("--interrupt", action="store_true")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the generated inputs for another time")
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Or the children of a background job would ignore it.
    jobs = {
        f"ctsearcher {name}": f"{Path(sys.executable).with_name('ctsearcher')} {words}"
        for name, words in COMMANDS.items()
    }
    jobs["main --config demo"] = f"{sys.executable} -m ctsearcher_jax.main {TRAINING}"
    jobs |= {name: f'{sys.executable} -c "import ctsearcher_jax as c; {code}"' for name, code in FUNCTIONS.items()}
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(options.inputs or Path(scratch)) / name for name in ("small", "large")]
        for folder, size in zip(folders, (SMALL, LARGE), strict=True):
            if not (folder / "inputs.json").exists():
                (folder / "inputs.json").write_text(json.dumps(write_inputs(folder, options.ct, size), default=str))
        small, large = (json.loads((folder / "inputs.json").read_text()) for folder in folders)
        for name, job in jobs.items():
            if not any(word in name for word in options.only.split(",")) or (options.interrupt and name in FUNCTIONS):
                continue
            cells: list[object] = []
            for inputs in (large,) if options.interrupt else (small, small, large):
                with tempfile.TemporaryDirectory() as out:
                    command = shlex.split(job.format(**inputs, run=options.run, out=out))
                    cells += interrupted(command, out) if options.interrupt else whole_process(command)
            rows.append([f"`{name}`", *(cells if options.interrupt else [cells[2], *cells[4:]])])
            print(*rows[-1], sep=" | ", flush=True)
    header = ["Stops in, s", "Status", "Clean"] if options.interrupt else ["Small, s", "Large, s", "Large, peak GB"]
    print_table(["Job", *header], rows)


if __name__ == "__main__":
    main()
