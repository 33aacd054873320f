"""OSIE's fixations.mat (Xu et al. 2014): 15 subjects on each of 700 photographs."""

import io

import numpy as np

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.names import volume_name
from ctsearcher_jax.scanpath import Scanpath


def read_osie_fixations(path: Location) -> list[Scanpath]:
    """Subjects are numbered from 0. The file's 1-based pixels and milliseconds are converted."""
    from scipy.io import matlab  # Slow to import, and needed by this format alone.

    try:
        images = np.atleast_1d(matlab.loadmat(io.BytesIO(path.read_bytes()), simplify_cells=True)["fixations"])
        columns = [
            (image["img"], number, [np.atleast_1d(subject[key]) for key in ("fix_x", "fix_y", "fix_duration")])
            for image in images
            for number, subject in enumerate(np.atleast_1d(image["subjects"]))
        ]
        tables = [
            (volume_name(name), number, np.column_stack([x - 1.0, y - 1.0, 0 * x, duration_ms / 1000]))
            for name, number, (x, y, duration_ms) in columns
        ]
    except (LookupError, TypeError, ValueError, OSError, matlab.MatReadError) as error:
        raise InputError(f"this is not OSIE's fixations.mat, or is damaged ({error!r})") from None
    return [Scanpath(fixations, None, name, str(number)) for name, number, fixations in tables]
