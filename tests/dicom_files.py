"""DICOM files made from arrays."""

import numpy as np
import pydicom
from pydicom import uid


def write_slice(path, stored, compressed=False, kind=uid.CTImageStorage, **tags):
    content = pydicom.Dataset()
    content.file_meta = pydicom.dataset.FileMetaDataset()
    content.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    content.SOPClassUID, content.PatientName, content.PatientID = kind, "Private^Name", "private-id"
    content.set_pixel_data(stored.astype(np.uint16), tags.pop("PhotometricInterpretation", "MONOCHROME2"), 12)
    for tag, value in tags.items():
        setattr(content, tag, value)
    if compressed:
        content.compress(uid.RLELossless)
    path.parent.mkdir(parents=True, exist_ok=True)
    content.save_as(path, enforce_file_format=True)


def write_series(folder, hu, heights_mm=None, number=2, compressed=False):
    """`hu` is (column, row, slice). Instance numbers fall as the slices rise, and file names are in neither order."""
    depth = hu.shape[2]
    for index, height in enumerate(3.0 * np.arange(depth) if heights_mm is None else heights_mm):
        write_slice(
            folder / f"{number}-{index * 7 % 1009}",
            hu[:, :, index].T + 1024,
            compressed,
            Modality="CT",
            SeriesInstanceUID=f"1.2.3.{number}",
            SeriesNumber=number,
            InstanceNumber=depth - index,
            ImagePositionPatient=[-20, 10, float(height)],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[2, 1.5],
            RescaleSlope=1,
            RescaleIntercept=-1024,
        )
    return folder
