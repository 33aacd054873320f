"""Section 4.6 of CT-ScanGaze: gaze on a frontal X-ray, lifted into a CT made from that X-ray."""

import functools

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.data.sources import Source, read_ct
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.xray_gaze import XrayReading
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry


def lift(fixations: Float[np.ndarray, "n 3"], geometry: Geometry, name: str = "", subject: str = "") -> Scanpath:
    """Takes shares of the X-ray's width and height, from its top left, and seconds.

    An X-ray shows the patient's right on its left, so in RAS shares the point is (1 - x, 0.5, 1 - y).
    """
    x, y, seconds = fixations.T
    positions = np.column_stack([1 - x, np.full_like(x, 0.5), 1 - y]) * geometry.ras.shape - 0.5
    positions[:, 2] = geometry.ras.nearest_voxels(positions)[:, 2]  # Readers see whole slices.
    return Scanpath.from_ras(positions, seconds, geometry, name, subject)


def lifted_sources(readings: list[XrayReading], volumes: VolumeFolder, any_intensities: bool) -> list[Source]:
    by_image: dict[str, list[XrayReading]] = {}
    for reading in readings:
        by_image.setdefault(reading.image, []).append(reading)
    if missing := [image for image in by_image if image not in volumes]:
        raise InputError(
            f"{volumes.folder} has no volume for {len(missing)} of {len(by_image)} X-rays: {abridged(missing, 3)}. "
            "Make them with `ctsearcher xray-to-ct`, or by any other method, as <dicom_id>.nii.gz."
        )
    sources = []
    for image, group in sorted(by_image.items()):
        geometry = volumes.geometry(image)
        with located(volumes.path(image)):
            if geometry.affine is None:
                raise InputError("this is the X-ray itself. Name the folder of the CTs made from the X-rays.")
            scanpaths = [lift(each.fixations, geometry, image, each.reader) for each in group]
        read = functools.partial(read_ct, volumes, image, any_intensities)
        sources.append(Source(image, group[0].patient, "", scanpaths, read))
    return sources
