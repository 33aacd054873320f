import gzip
import shutil
import subprocess
import sys
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from dicom_files import write_series, write_slice
from helpers import ctsearcher, refused_command, stored_as

from ctsearcher_jax import InputError, Scanpath, Volume, read_scanpaths, read_volume
from ctsearcher_jax.io import VolumeFolder, read_geometry
from ctsearcher_jax.metrics import score_pairs

UNEVEN_MM = [0, 2, 4, 6, 11, 16, 21]


@pytest.fixture
def hu(rng):
    return rng.integers(-1000, 500, (6, 10, 7))


@pytest.mark.parametrize("compressed", [False, True])
def test_a_series_is_column_row_and_ascending_slice_in_hounsfield_units(compressed, hu, tmp_path):
    write_series(tmp_path / "scan/study", hu, compressed=compressed)
    (tmp_path / "scan/notes.txt").write_text("no DICOM")
    shutil.copy(tmp_path / "scan/study/2-7", tmp_path / "scan/study/2-7 (copy)")
    write_slice(tmp_path / "scan/scout", np.zeros((3, 3)), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "scan")
    for volume in map(read_volume, (tmp_path / "scan", zipped, tmp_path / "scan/study/2-14")):
        np.testing.assert_array_equal(volume.voxels[..., 0], hu)
        np.testing.assert_allclose(volume.geometry.positions_to_world(np.array([[1.0, 2, 3]])), [[18.5, -14, 9]])


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
def test_nrrd_and_metaimage_agree_with_nifti(suffix, hu, tmp_path):
    affine = np.array([[0, -2, 0, 5], [1.5, 0, 0, -7], [0, 0, -3, 9], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(hu.astype(np.int16), affine), tmp_path / "a.nii")
    SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / "a.nii"), tmp_path / f"b{suffix}")
    volume = read_volume(tmp_path / f"b{suffix}")
    np.testing.assert_array_equal(volume.voxels[..., 0], hu)
    np.testing.assert_allclose(volume.affine, affine, atol=1e-5)
    assert volume.name == "b"


@pytest.mark.parametrize("compressed", [False, True])
def test_a_dicom_radiograph_is_an_image_with_bone_bright(compressed, tmp_path):
    stored = np.full((6, 10), 4095)
    stored[2, 7] = 0
    write_slice(tmp_path / "a.dcm", stored, compressed, Modality="DX", PhotometricInterpretation="MONOCHROME1")
    image = read_volume(tmp_path / "a.dcm")
    assert image.affine is None and image.voxels.shape == (10, 6, 1, 3)
    np.testing.assert_allclose(image.voxels[[7, 0], [2, 0], 0, 0], [255, 0], atol=1e-3)


def test_uneven_slices_keep_their_numbers_and_places_and_convert_moves_the_gaze(tmp_path):
    ramp = np.broadcast_to(10.0 * np.array(UNEVEN_MM), (6, 10, 7))
    volume = read_volume(write_series(tmp_path / "scan", ramp, UNEVEN_MM))
    gaze = Scanpath([[1, 2, index, 0.3] for index in range(7)], volume.geometry)
    for each in (gaze, gaze.to_ras()):
        np.testing.assert_allclose(each.positions_mm[:, 2], UNEVEN_MM, atol=1e-9)
    (tmp_path / "gaze.csv").write_text(
        "name,subject,x,y,z,duration_s\n" + "".join(f"scan,1,1,2,{z},0.3\n" for z in range(7))
    )
    log = ctsearcher("convert", tmp_path / "scan", tmp_path / "even.nii.gz", "--scanpaths", tmp_path / "gaze.csv")[1]
    even = read_volume(tmp_path / "even.nii.gz")
    moved = read_scanpaths(tmp_path / "even.csv")[0].on(even.geometry)
    heights = even.affine[2, 2] * np.arange(even.geometry.shape[2])
    np.testing.assert_allclose(even.voxels[0, 0, :, 0], 10 * heights, atol=1e-3)
    np.testing.assert_allclose(moved.positions_mm, gaze.positions_mm, atol=1e-4)
    assert "uneven" in log and moved.name == "even" and even.geometry.spacing[2] <= 2


def test_multimatch_measures_uneven_steps_in_millimetres(hu, tmp_path):
    geometry = read_geometry(write_series(tmp_path, hu, UNEVEN_MM))
    short, long = (Scanpath([[1, 2, z, 0.3] for z in levels], geometry) for levels in ((0, 1, 2), (4, 5, 6)))
    assert score_pairs([short], [long])["multimatch_length"][0] == pytest.approx(1 - 3 / geometry.diagonal)


def test_the_jpeg_2000_series_has_its_liver_where_the_label_map_does(real_data):
    ct, labels = (read_volume(real_data / "ct-totalseg" / name) for name in ("dicom_j2k", "dicom_j2k_labels.nii.gz"))
    liver = labels.geometry.positions_to_world(np.argwhere(labels.voxels[..., 0] == 5).astype(float))
    voxels = ct.geometry.nearest_voxels(ct.geometry.positions_from_world(liver))
    assert ct.voxels[(*voxels.T, 0)].mean() == pytest.approx(89, abs=0.5)


def test_the_tilted_series_lies_where_its_headers_put_it(real_data, tmp_path):
    folder = real_data / "ct-dicom-tilt/dicom"
    volume = read_volume(folder)
    slices = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda each: each.ImagePositionPatient[2])
    corners = np.array([[0, 0], [511, 0], [100, 511]])
    for index, each in enumerate(slices):
        steps = np.reshape(each.ImageOrientationPatient, (2, 3)) * float(each.PixelSpacing[0])
        expected = (np.array(each.ImagePositionPatient) + corners @ steps) * (-1, -1, 1)
        found = volume.geometry.positions_to_world(np.column_stack([corners, [index] * 3]).astype(float))
        np.testing.assert_allclose(found, expected, atol=0.01)
        np.testing.assert_array_equal(volume.voxels[:, :, index, 0].T, each.pixel_array + each.RescaleIntercept)
    ctsearcher("convert", folder, tmp_path / "a.nii")
    assert read_geometry(tmp_path / "a.nii").matches(volume.geometry.even)


def test_every_real_volume_and_image_loads(real_data):
    paths = [*real_data.glob("ct-*/*.nii.gz"), *real_data.glob("ct-*/dicom*/"), *real_data.glob("cxr-nih/*.png")]
    assert len(paths) >= 13 and all(np.ptp(read_volume(path).voxels) > 0 for path in paths)


def two_series(folder, hu):
    return write_series(write_series(folder, hu), hu, number=5)


def missing_slice(folder, hu):
    (write_series(folder, hu) / "2-21").unlink()
    return folder


def cut_slice(size, compressed=False):
    def make(folder, hu):
        path = write_series(folder, hu, compressed=compressed) / "2-0"
        path.write_bytes(path.read_bytes()[:size])
        return folder

    return make


def nifti_claiming(shape):
    def make(folder, _):
        header = nibabel.Nifti1Image(np.zeros((2, 2, 2), np.int16), np.eye(4)).header
        header.set_data_shape(shape)
        header["vox_offset"] = 352
        folder.with_suffix(".nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
        return folder.with_suffix(".nii.gz")

    return make


def terabyte_nrrd(folder, _):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 8000 8000 8000\nendian: little\nencoding: raw\nspace: LPS\n"
    folder.with_suffix(".nrrd").write_text(header + "space directions: (1,0,0) (0,1,0) (0,0,1)\n\nabcd")
    return folder.with_suffix(".nrrd")


def escaping_zip(folder, _):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        archive.writestr("../../a.nii", b"")
    return folder.with_suffix(".zip")


BAD_VOLUMES = [
    (two_series, "2 series: series 2 (7 slices"),
    (missing_slice, "a slice is missing between instances 5 and 3"),
    (lambda folder, hu: write_series(folder, hu, [0, 0, 3, 3, 6, 6, 9]), "lie at one position"),
    (cut_slice(-30), "2-0: the file is truncated"),
    (cut_slice(-30, compressed=True), "2-0: the file is truncated"),
    (cut_slice(0), "2-0 is empty"),
    (cut_slice(400), "2-0: the file is truncated"),
    (nifti_claiming((8, 8, 8, 3)), "three axes"),
    (nifti_claiming((8000, 8000, 8000)), "over the limit"),
    (nifti_claiming((1200, 1200, 1200)), "claims 3,456,000,000 bytes"),
    (terabyte_nrrd, "over the limit"),
    (escaping_zip, "points outside its folder"),
]


def test_bad_volumes_get_a_specific_message_under_a_memory_cap(hu, tmp_path):
    pytest.importorskip("resource")
    paths = [str(make(tmp_path / f"case{index}", hu)) for index, (make, _) in enumerate(BAD_VOLUMES)]
    script = f"""
import contextlib, resource
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from ctsearcher_jax.cli import main
for path in {paths}:
    with contextlib.suppress(SystemExit):
        main(["convert", path, {str(tmp_path / "out.nii")!r}])
"""
    messages = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()
    assert len(messages) == len(BAD_VOLUMES), messages
    for message, (_, cause) in zip(messages, BAD_VOLUMES, strict=True):
        assert message.startswith("error: ") and cause in message
    assert not (tmp_path / "out.nii").exists()


def test_a_folder_finds_volumes_of_any_format_by_name_and_refuses_a_double(hu, tmp_path):
    write_series(tmp_path / "a", hu)
    ctsearcher("convert", tmp_path / "a", tmp_path / "more/b/b.nii.gz")
    for name in ("x/c.nii", "y/c.nii"):
        ctsearcher("convert", tmp_path / "a", tmp_path / name)
    shutil.make_archive(tmp_path / "e", "zip", tmp_path / "a")
    folder = VolumeFolder(tmp_path)
    assert folder.read("e").geometry.matches(folder.geometry("a"))
    assert folder.geometry("a").matches(folder.geometry("b")) and "d" not in folder
    with pytest.raises(InputError, match="same name"):
        folder.read("c")
    assert "would overwrite" in refused_command("convert", tmp_path / "a", tmp_path / "x/c.nii")


def test_a_volume_s_digest_ignores_how_it_is_stored(hu):
    volume = Volume(hu, np.eye(4))
    assert (
        volume.content_digest() == stored_as(volume, "ILP").content_digest() != Volume(-hu, np.eye(4)).content_digest()
    )
