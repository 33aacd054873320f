import json

import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils import epath
from helpers import ctsearcher, logged, refusal, stored_as, train

from ctsearcher_jax import Geometry, Scanpath, Volume, read_volume
from ctsearcher_jax.data.lifting import lift
from ctsearcher_jax.data.pipeline import Batcher
from ctsearcher_jax.data.simulation import simulate_reflacx, simulate_release
from ctsearcher_jax.io.xray_gaze import REFLACX_FIXATIONS, read_xray_gaze
from ctsearcher_jax.models.xray_to_ct import as_cube, network_input, radiograph


@pytest.mark.parametrize("codes", ["RAS", "LPS", "IRP"])
def test_a_marker_on_an_x_ray_is_lifted_to_its_side_and_height(codes):
    hu = np.full((32, 32, 32), -1000.0)
    hu[26, 16, 23] = 1000  # On the patient's right, and high.
    ct = stored_as(Volume(hu, np.eye(4)), codes)
    xray = radiograph(as_cube(ct, 32))
    column, row = np.unravel_index(xray.argmax(), xray.shape)
    assert column < 16 and row < 16  # Top left, as it hangs on the wall.
    lifted = lift(np.array([[(column + 0.5) / 32, (row + 0.5) / 32, 0.3]]), ct.geometry)
    np.testing.assert_allclose(lifted.positions_mm, [[26, 15.5, 23]], atol=1e-6)
    assert np.unravel_index(network_input(xray, 32).argmax(), xray.shape) == (26, 23)


def test_the_readers_keep_only_what_their_authors_call_valid(tmp_path):
    main = tmp_path / "reflacx/main_data"
    (main / "P1R1").mkdir(parents=True)
    (main / "metadata_phase_1.csv").write_text(
        "id,split,eye_tracking_data_discarded,image,dicom_id,subject_id,image_size_x,image_size_y,Nodule\n"
        "P1R1,train,False,x.dcm,aa,10,2000,1000,0\nP1R2,train,True,x.dcm,aa,10,2000,1000,0\n"
    )
    rows = ["1,1.5,500,250,0,0,2000,1000", "2,2.1,-4,250,0,0,2000,1000", "3,3.1,500,250,800,0,2000,1000"]
    (main / "P1R1/fixations.csv").write_text("\n".join([",".join(REFLACX_FIXATIONS), *rows]))
    (tmp_path / "egd").mkdir()
    (tmp_path / "egd/master_sheet.csv").write_text(
        "dicom_id,path,study_id,patient_id,image_top_pad,image_bottom_pad,image_left_pad,image_right_pad\n"
        "bb,y.dcm,1,11,0,0,480,480\n"
    )
    (tmp_path / "egd/fixations.csv").write_text(
        "SESSION_ID,MEDIA_ID,DICOM_ID,CNT,Time (in secs),FPOGX,FPOGY,FPOGS,FPOGD,FPOGID,FPOGV,X_ORIGINAL,Y_ORIGINAL\n"
        "1,0,bb,1,0,0.375,0.5,0,0.2,1,1,500,500\n1,0,bb,2,1,0.5,0.5,1,0.2,2,0,900,500\n"
        "1,0,bb,3,2,0.1,0.5,2,0.2,3,1,-60,500\n1,1,calibration,4,3,0.5,0.5,3,0.2,4,1,9,9\n"
    )
    found = [(each.image, each.patient, each.fixations.tolist()) for each in read_xray_gaze(epath.Path(tmp_path))]
    assert found == [("bb", "11", [[0.25, 0.5, 0.2]]), ("aa", "10", [[0.25, 0.25, 0.5]])]


def test_jitter_is_one_degree_within_the_slice_and_fresh_each_epoch():
    from ctsearcher_jax.data import Case

    geometry = Geometry.from_spacing((512, 256, 40), (1, 2, 5))
    case = Case("a", "a", geometry, (Scanpath([[250, 120, 20, 0.2]] * 2000, geometry),), "", None)
    first, second = (
        batch.paths.positions_vox[0, 0] for batch in Batcher({}, 1, 1, 2000, (), 1.0).training([case], 0, 0, 2)
    )
    np.testing.assert_allclose(first.std(axis=0), [16, 8, 0], rtol=0.06)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.1


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xray")
    simulate_release(folder, 60, width=24, seed=9)
    ctsearcher("xray-train", *(folder / "cts").iterdir(), "--out", folder / "network", "--size", 16, "--steps", 250)
    return folder / "network"


def test_the_network_beats_the_mean_volume_on_held_out_phantoms(network):
    errors = json.loads((network / "xray_to_ct.json").read_text())["held_out_error_hu"]
    assert errors["network"] < 0.85 * min(errors["mean_volume"], errors["mirrored_xray"])


def test_the_network_runs_on_real_x_rays(network, real_data, tmp_path):
    ctsearcher("xray-to-ct", network, *real_data.glob("cxr-nih/*.png"), "--out", tmp_path)
    first, second = map(read_volume, tmp_path.iterdir())
    first.check_intensities()
    assert first.geometry.shape == (16, 16, 16) and np.abs(first.voxels - second.voxels).mean() > 1


def test_a_run_pretrains_on_lifted_gaze(network, tiny, tmp_path):
    simulate_reflacx(tmp_path, 6, width=32)
    settings = tiny | {"pretrain.data.dir": tmp_path, "pretrain.steps": 2, "pretrain.batch_size": 4}
    assert "ctsearcher xray-to-ct" in refusal(train, tmp_path / "run", settings)
    ctsearcher("xray-to-ct", network, tmp_path / "xrays", "--gaze", tmp_path, "--out", tmp_path / "cts")
    assert (
        len(logged(train(tmp_path / "run", settings | {"evaluation.protocols": "standard"}), "loss", "pretrain")) == 2
    )
    kwargs = {"source_dir": tmp_path}
    examples = tfds.data_source(
        "ct_scan_gaze_synthetic", split="train[:50%]", data_dir=tmp_path / "t", builder_kwargs=kwargs
    )
    assert len(examples) == 2 and examples[0]["scanpaths"][0, 0, 1] == 7.5
