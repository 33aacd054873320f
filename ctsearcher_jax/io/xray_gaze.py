"""Radiologists' gaze on chest X-rays: REFLACX (Bigolin Lanfredi et al. 2022) and EGD (Karargyris et al. 2021)."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.errors import InputError, located, one_problem
from ctsearcher_jax.io.locations import Location, parent_of
from ctsearcher_jax.io.names import subject_name
from ctsearcher_jax.io.sheets import Column, Sheet
from ctsearcher_jax.io.volumes import levels_of

REFLACX_METADATA = ("id", "eye_tracking_data_discarded", "dicom_id", "subject_id", "image_size_x", "image_size_y")
REFLACX_FIXATIONS = (
    *("timestamp_start_fixation", "timestamp_end_fixation", "x_position", "y_position"),
    *(f"{edge}_shown_from_image" for edge in ("xmin", "ymin", "xmax", "ymax")),
)
_PADS = tuple(f"image_{edge}_pad" for edge in ("left", "top", "right", "bottom"))
_EGD_SCREEN = np.array([1920, 1080])


@dataclasses.dataclass(frozen=True, eq=False)
class XrayReading:
    image: str  # MIMIC-CXR's dicom_id.
    patient: str  # Both sets take theirs from MIMIC-CXR.
    reader: str  # The set's name: REFLACX does not say who read what, and EGD has one reader.
    fixations: Float[np.ndarray, "n 3"]  # Shares of the width and the height, from the top left, and seconds.


def _sheet(path: Location, *names: str) -> Sheet:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with located(path):
        return Sheet.read(path, dict.fromkeys(names, Column()))


def _reflacx_fixations(path: Location, size: np.ndarray) -> Float[np.ndarray, "n 3"]:
    sheet = _sheet(path, *REFLACX_FIXATIONS)
    with located(path):
        values = sheet.numbers(*REFLACX_FIXATIONS, blank_is_nan=True)
    positions, lowest, highest = values[:, 2:4], np.maximum(values[:, 4:6], 0), np.minimum(values[:, 6:], size)
    shown = ((lowest <= positions) & (positions <= highest)).all(axis=1)
    return np.column_stack([positions / size, values[:, 1] - values[:, 0]])[shown]


def _reflacx_rows(metadata: Location) -> Sheet:
    sheet = _sheet(metadata, *REFLACX_METADATA)
    return sheet.where(cell.lower() not in ("true", "1") for cell in sheet.text("eye_tracking_data_discarded"))


def _reflacx_file(metadata: Location, reading: str) -> Location:
    if not reading.replace("_", "").replace("-", "").isalnum():
        raise InputError(f"{metadata}: the id {reading!r} is not a folder's name, and may point outside the data")
    return parent_of(metadata) / reading / "fixations.csv"


def read_reflacx(metadata: Location) -> list[XrayReading]:
    """Leaves out discarded readings, and fixations outside the part of the image that was shown."""
    sheet, readings = _reflacx_rows(metadata), []
    with located(metadata):
        sizes = sheet.numbers("image_size_x", "image_size_y")
    for reading, image, patient, size in zip(*map(sheet.text, ("id", "dicom_id", "subject_id")), sizes, strict=True):
        with one_problem():
            fixations = _reflacx_fixations(_reflacx_file(metadata, reading), size)
            readings.append(XrayReading(image, subject_name(patient), "reflacx", fixations))
    return readings


def read_egd(master_sheet: Location) -> list[XrayReading]:
    """Leaves out calibration images, fixations that the tracker marks as invalid, and those off the image."""
    images, path = _sheet(master_sheet, "dicom_id", "patient_id", *_PADS), parent_of(master_sheet) / "fixations.csv"
    with located(master_sheet):
        known = dict(
            zip(
                images.text("dicom_id"),
                zip(images.text("patient_id"), images.numbers(*_PADS), strict=True),
                strict=True,
            )
        )
    sheet = _sheet(path, "SESSION_ID", "DICOM_ID", "FPOGX", "FPOGY", "FPOGD", "FPOGV")
    sheet = sheet.where(image in known for image in sheet.text("DICOM_ID"))
    with located(path):
        values = sheet.numbers("FPOGX", "FPOGY", "FPOGD", "FPOGV", blank_is_nan=True)
    rows_of: dict[tuple[str, str], list[int]] = {}
    for row, key in enumerate(zip(sheet.text("DICOM_ID"), sheet.text("SESSION_ID"), strict=True)):
        rows_of.setdefault(key, []).append(row)
    readings = []
    for (image, _), rows in rows_of.items():
        patient, pads = known[image]
        shares = (values[rows, :2] * _EGD_SCREEN - pads[:2]) / (_EGD_SCREEN - pads[:2] - pads[2:])
        valid = (values[rows, 3] == 1) & ((shares >= 0) & (shares <= 1)).all(axis=1)
        fixations = np.column_stack([shares, values[rows, 2]])[valid]
        readings.append(XrayReading(image, subject_name(patient), "egd", fixations))
    return readings


def _indices(folder: Location) -> list[Location]:
    """REFLACX's metadata_phase_N.csv and EGD's master_sheet.csv."""
    if not folder.is_dir():
        raise InputError(f"the folder {folder} does not exist")
    found = [
        each
        for level in itertools.islice(levels_of(folder), 4)
        for each in level
        if each.name == "master_sheet.csv" or (each.name.startswith("metadata_phase_") and each.suffix == ".csv")
    ]
    if not found:
        raise InputError(f"{folder} holds neither REFLACX's main_data/metadata_phase_N.csv nor EGD's master_sheet.csv")
    return found


def gaze_files(folder: Location) -> list[Location]:
    paths = []
    for index in _indices(folder):
        is_egd = index.name == "master_sheet.csv"
        readings = [] if is_egd else _reflacx_rows(index).text("id")
        paths += [
            index,
            *[parent_of(index) / "fixations.csv"] * is_egd,
            *(_reflacx_file(index, each) for each in readings),
        ]
    return [path for path in paths if path.exists()]


def read_xray_gaze(folder: Location) -> list[XrayReading]:
    """Every reading with a valid fixation, from either set or both."""
    return [
        reading
        for index in _indices(folder)
        for reading in (read_egd if index.name == "master_sheet.csv" else read_reflacx)(index)
        if len(reading.fixations)
    ]
