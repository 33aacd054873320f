import jax
import numpy as np
import pytest
from helpers import moved_to, random_path, stored_as
from scipy import ndimage

from ctsearcher_jax import Geometry, InputError, Scanpath, Volume
from ctsearcher_jax.data import Case
from ctsearcher_jax.resample import gaussian_matrix, resize

AFFINE = np.array([[0.7, 0, 0, -30], [0, 0.9, 0.2, 11], [0, 0, 2.5, 4], [0, 0, 0, 1]])


@pytest.mark.parametrize("codes", ["RAS", "LPS", "SLA", "PIR", "ASL", "IPL"])
def test_gaze_and_voxels_reach_ras_together(codes, rng):
    original = Volume(rng.normal(size=(6, 10, 14)), AFFINE)
    gaze = Scanpath(random_path(rng, 9, (6, 10, 14)), original.geometry)
    stored = stored_as(original, codes)
    stored_gaze = moved_to(gaze, stored.geometry)
    np.testing.assert_array_equal(stored.to_ras().voxels, original.voxels)
    np.testing.assert_allclose(stored.to_ras().affine, AFFINE, atol=1e-12)
    np.testing.assert_allclose(stored_gaze.to_ras().fixations, gaze.fixations, atol=1e-9)
    np.testing.assert_array_equal(stored.geometry.array_from_ras(original.voxels), stored.voxels)
    np.testing.assert_allclose(
        stored.geometry.positions_from_ras(gaze.positions_vox), stored_gaze.positions_vox, atol=1e-9
    )


def test_a_mirrored_case_keeps_gaze_on_the_same_voxels(rng):
    volume = stored_as(Volume(rng.normal(size=(6, 10, 14)), AFFINE), "SLA")
    gaze = Scanpath([[1, 2, 3, 0.2]], volume.geometry)
    mirrored = Case("a", "a", volume.geometry, (gaze,), "digest", lambda: volume).mirrored()
    assert mirrored.scanpaths[0].positions_vox.tolist() == [[1, 3, 3]]
    assert mirrored.read_volume().voxels[1, 3, 3] == volume.voxels[1, 2, 3]


def test_a_volume_prints_its_geometry():
    assert (
        repr(Volume(np.zeros((6, 10, 14)), np.diag([-1, -2, 3, 1]), "a"))
        == "Volume('a', Geometry(6x10x14, 1x2x3 mm, LPS))"
    )


def test_gaze_within_a_voxel_of_the_volume_is_clamped_and_counted():
    gaze = Scanpath([[512, -1, 3, 0.2], [511.4, -0.5, 3, 0.2]], Geometry((512, 512, 9)))
    assert gaze.num_outside == 1
    assert gaze.ras_positions_vox.tolist() == [[511, 0, 3], [511.4, -0.5, 3]]


@pytest.mark.parametrize(
    ("fixations", "cause"),
    [
        ([[1, np.nan, 1, 0.2]], "NaN"),
        ([[1, 1, 1, 0.2], [1, 1, 1, -0.2]], "fixation 2 .* negative duration"),
        ([[1, 1, 1, 250], [1, 1, 1, 180]], "milliseconds"),
        ([[1, 1, 15, 0.2]], "more than a voxel outside"),
        ([[1, 1, 1]], "rows of x, y, z and seconds"),
        (np.ones((20_001, 4)) / 10, "limit of 20,000"),
        (np.ones((20_000, 4)), "limit of 3"),
    ],
)
def test_a_bad_scanpath_is_refused_by_name(fixations, cause):
    with pytest.raises(InputError, match=f"scanpath case7, subject 2: .*{cause}"):
        Scanpath(fixations, Geometry((6, 10, 14)), "case7", "2")


@pytest.mark.parametrize(
    ("air", "tissue", "accepted"),
    [(-1000, 40, True), (-160, 240, True), (0, 255, False), (-2, 3, False), (-2000, 1060, False)],
)
def test_only_hounsfield_units_pass_unasked(air, tissue, accepted):
    volume = Volume(np.where(np.arange(6)[:, None, None] < 3, air, np.full((6, 10, 14), tissue)), AFFINE)
    volume.check_intensities(any_intensities=True)
    if accepted:
        volume.check_intensities()
    else:
        with pytest.raises(InputError, match="--any-intensities"):
            volume.check_intensities()


def test_resampling_and_blur_match_their_libraries(rng):
    array = rng.normal(size=(6, 10, 23)).astype(np.float32)
    np.testing.assert_allclose(resize(array, (16, 10, 5)), jax.image.resize(array, (16, 10, 5), "linear"), atol=1e-5)
    np.testing.assert_allclose(
        gaussian_matrix(6, 2.5) @ array[:, :, 0], ndimage.gaussian_filter1d(array[:, :, 0], 2.5, axis=0), atol=1e-6
    )


@pytest.mark.parametrize("shape", [(7, 300, 4), (700, 20, 19), (600, 510, 9)])
def test_resizing_by_planes_equals_resizing_whole(shape, rng):
    from ctsearcher_jax.resample import resize, resize_planes

    voxels = rng.normal(size=(9, 510, 600, 1)).astype(np.float32).swapaxes(0, 2)[::-1]
    np.testing.assert_array_equal(resize_planes(voxels, shape, np.abs), resize(np.abs(voxels), shape))
