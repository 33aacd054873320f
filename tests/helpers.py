import contextlib
import io
import sys

import numpy as np
import pytest
from nibabel import orientations

TINY = {
    "precision": "float32",
    "data.num_recordings": 12,
    "encoder.feature_size": 4,
    "encoder.heads": "1",
    "encoder.window": 16,
    "encoder.input_shape": "16,16,16",
    "encoder.grid": "4,3,2",
    "model.width": 36,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.max_fixations": 20,
    "train.steps": 6,
    "train.batch_size": 4,
    "train.validations": 2,
    "evaluation.samples": 2,
    "system.microbatch": 1,
    "system.log_every": 1,
}


def arguments(workdir, overrides, preset="demo"):
    return [
        "--config",
        preset,
        "--workdir",
        str(workdir),
        *(f"--config.{key}={value}" for key, value in overrides.items()),
    ]


def command(workdir, overrides):
    return [sys.executable, "-m", "ctsearcher_jax.main", *arguments(workdir, overrides)]


def train(workdir, overrides, preset="demo"):
    from ctsearcher_jax.main import main

    main(arguments(workdir, overrides, preset))
    return workdir


def ctsearcher(*words):
    """Runs the command in this process, and returns what it printed and what it logged."""
    from ctsearcher_jax.cli import main

    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        main([str(word) for word in words])
    return out.getvalue(), err.getvalue()


def refusal(call, *args):
    """The one-line message of a command that must end with status 2."""
    with contextlib.redirect_stderr(io.StringIO()) as err, pytest.raises(SystemExit) as stop:
        call(*args)
    assert stop.value.code == 2
    message = err.getvalue().splitlines()[-1]
    assert "error: " in message
    return message


def refused_command(*words):
    from ctsearcher_jax.cli import main

    return refusal(main, [str(word) for word in words])


def random_path(rng, length, shape, typical_s=0.2):
    return np.column_stack(
        [rng.uniform(0, np.subtract(shape, 1), (length, 3)), rng.lognormal(np.log(typical_s), 0.7, length).clip(0, 5)]
    )


def stored_as(volume, axis_codes):
    """The same scan with another axis order, by nibabel's own reorientation."""
    from ctsearcher_jax import Volume

    change = orientations.ornt_transform(
        orientations.io_orientation(volume.affine), orientations.axcodes2ornt(axis_codes)
    )
    affine = volume.affine @ orientations.inv_ornt_aff(change, volume.geometry.shape)
    return Volume(orientations.apply_orientation(volume.voxels, change), affine, volume.name)


def moved_to(scanpath, geometry):
    """The same gaze on another grid, by way of world coordinates."""
    from ctsearcher_jax import Scanpath

    homogeneous = np.column_stack([scanpath.positions_mm, np.ones(len(scanpath))])
    positions = np.linalg.solve(geometry.affine, homogeneous.T).T[:, :3]
    return Scanpath(np.column_stack([positions, scanpath.durations_s]), geometry, scanpath.name, scanpath.subject)


def relative_error(found, expected):
    return np.linalg.norm(np.asarray(found, np.float64) - expected) / np.linalg.norm(expected)


def logged(workdir, tag, stage="train"):
    """A scalar's value at each step, read back from the TensorBoard events."""
    from ctsearcher_jax.viz.events import read_scalars

    return read_scalars(workdir / "tensorboard" / stage).get(tag, {})
