"""Reading volumes beside the usual readers, and building a release of over 4 GB of voxels.

    python benchmarks/reading.py [DICOM_FOLDER ...] [--build]

Everyone returns float32 voxels. The generated files hold phantoms of 512x512x186, and the release 200 of 512x512x42.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK
from timing import alternate, print_table, whole_process

from ctsearcher_jax import Scanpath, Volume, read_volume
from ctsearcher_jax.data import readers
from ctsearcher_jax.data.built import built_names
from ctsearcher_jax.data.phantom import Phantom
from ctsearcher_jax.io import write_volume
from ctsearcher_jax.io.manifest import write_manifest
from ctsearcher_jax.io.records import Record

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def by_itk(path: Path) -> object:
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
    return SimpleITK.ReadImage(files, SimpleITK.sitkFloat32)


def race(path: Path) -> list[object]:
    contenders = {"ours": lambda: read_volume(path), "SimpleITK": lambda: by_itk(path)}
    if not path.is_dir():
        contenders["nibabel"] = lambda: nibabel.load(path).get_fdata(dtype=np.float32)
    ours, *peers = alternate(contenders, rounds=5).values()
    return [path.name, ours, *(f"{seconds / ours:.2f}x" for seconds in peers)]


def build_release(folder: Path) -> None:
    from etils import epath

    rng, shape, records = np.random.default_rng(0), (512, 512, 42), []
    hu = (phantom := Phantom.random(rng)).hounsfield(shape, rng)
    for number in range(200):
        spacing = [0.6 + number / 1000] * 2 + [5, 1]
        write_volume(folder / f"cts/{number}_1_42.nii.gz", Volume(hu + number, np.diag(spacing)), np.int16)
        records.append(Record(Scanpath(readers.scan(phantom, shape, rng), None, f"{number}_1_42", "1")))
    write_manifest(epath.Path(folder / "mds_report.json"), records)
    command = [Path(sys.executable).with_name("ctsearcher"), "build", folder, "--out", folder / "built"]
    with subprocess.Popen(command) as build:
        while len(list(folder.glob("built/*/*/incomplete*/*"))) < 100:
            time.sleep(0.1)
        build.kill()
    print(f"Killed half-way, it left these datasets: {built_names(epath.Path(folder / 'built'))}")
    print_table(["`ctsearcher build`, seconds", "Peak GB"], [whole_process(command)])


def main() -> None:
    from dicom_files import write_series

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("series", nargs="*", type=Path)
    parser.add_argument("--build", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as name:
        folder, hu = Path(name), Phantom.random(rng).hounsfield((512, 512, 186), rng)
        write_volume(folder / "ct.nii.gz", Volume(hu, np.eye(4)), np.int16)
        paths = [folder / "ct.nii.gz", write_series(folder / "uncompressed DICOM", hu), *options.series]
        print_table(["Input", "Our seconds", "SimpleITK", "nibabel"], list(map(race, paths)))
        if options.build:
            build_release(folder / "release")


if __name__ == "__main__":
    main()
