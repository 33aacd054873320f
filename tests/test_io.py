import gzip
import json

import nibabel
import numpy as np
import pytest
from PIL import Image

from ctsearcher_jax import InputError, Scanpath, read_scanpaths, read_volume
from ctsearcher_jax.io import write_scanpaths

CLEAN = "name,subject,x,y,z,duration_s\nå,1,1.5,2,3,0.25\nå,1,4,5.125,6,1.125\nb,2,7,8,9,0.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
RECORD = {"name": "3_5_194.nii.gz", "subject": 1, "X": [1, 2], "Y": [3, 4], "Z": [5, 6], "T": [0.1, 0.2]}


def contents(path):
    return [(each.name, each.subject, each.fixations.tolist()) for each in read_scanpaths(path)]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        SEMICOLONS.encode(),
        CLEAN.replace("å,1,", "å,1.0,").encode(),
        ("Gaze; study 4\n\n" + SEMICOLONS.replace("\nb", "\n;;;;;\n\nb")).encode(),
        CLEAN.replace("name,subject,x", "Name, SUBJECT , X").replace("duration_s", "Duration (s)").encode(),
        "note,z,y,x,Duration [ms],subject,name\n,3,2,1.5,250,1,å\n".encode()
        + ",6,5.125,4,1125,1,å.nii.gz\n,9,8,7,500,2,b\n".encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "t.csv").write_bytes(saved)
    assert contents(tmp_path / "t.csv") == [
        ("å", "1", [[1.5, 2, 3, 0.25], [4, 5.125, 6, 1.125]]),
        ("b", "2", [[7, 8, 9, 0.5]]),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name;subject;x;y;z;duration_ms\na;1;1;2;3;1,250\n", "line 2: '1,250' may be thousands"),
        ("name;subject;x;y;z;duration_ms\na;1;1;2;3;400\na;1;1;2;3;1.250\n", "line 3: '1.250' may be thousands"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 7 cells"),
        (CLEAN.replace("5.125", ""), "line 3: y is '', not a number"),
        (CLEAN.replace(",z,", ",depth,"), "no column z"),
        (CLEAN.replace("\nb", "\n"), "line 4 lacks its name"),
        ("name,subject,x,y,z,duration_s,duration_ms\n", "both give duration_s"),
        ("name,subject,x,y,z,duration_s\n", "no scanpath"),
        (CLEAN + "Total,4,12.5,15,18,1.9\n", "line 5, named Total"),
        ("", "no header"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(text, cause, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"t.csv: .*{cause}"):
        read_scanpaths(tmp_path / "t.csv")


def test_a_name_that_looks_like_a_formula_is_written_as_text_and_reads_back(tmp_path):
    write_scanpaths(tmp_path / "t.csv", [Scanpath([[-0.5, 2, 3, 0.1]], None, "=cmd()", "@1")])
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=cmd(),'@1,-0.5,2.0,3.0,0.1"
    assert contents(tmp_path / "t.csv") == [("=cmd()", "@1", [[-0.5, 2, 3, 0.1]])]


@pytest.mark.parametrize("manifest", [[RECORD], {"3": [RECORD]}])
def test_both_forms_of_the_manifest_are_read(manifest, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(manifest))
    assert contents(tmp_path / "m.json") == [("3_5_194", "1", [[1, 3, 5, 0.1], [2, 4, 6, 0.2]])]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_applies_slope_and_units_and_drops_a_trailing_axis(kind, tmp_path):
    stored = np.arange(6 * 10 * 14, dtype=np.uint16).reshape(6, 10, 14, 1)
    image = kind(stored, np.diag([0.001, -0.002, 0.003, 1]))
    image.header.set_slope_inter(2, -1024)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "a.nii.gz")
    volume = read_volume(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(volume.voxels, 2.0 * stored - 1024)
    np.testing.assert_allclose(volume.affine, np.diag([1, -2, 3, 1]), rtol=1e-6)


def test_bad_nifti_files_are_refused(tmp_path, rng):
    image = nibabel.Nifti1Image(rng.normal(size=(20, 20, 20)).astype(np.float32), np.eye(4))
    zipped, huge = gzip.compress(image.to_bytes()), image.header.copy()
    huge.set_data_shape((10_000, 10_000, 10_000))
    cases = [
        (zipped[:-900], "truncated"),
        (zipped[:9000] + bytes([zipped[9000] ^ 1]) + zipped[9001:], "damaged"),
        (gzip.compress(image.to_bytes()[:-900]), "truncated"),
        (gzip.compress(b"text"), "not a NIfTI"),
        (gzip.compress(huge.binaryblock + bytes(4)), "over the limit"),
        (gzip.compress(nibabel.Nifti1Image(np.zeros((2, 3, 4, 5)), np.eye(4)).to_bytes()), "three axes"),
        (gzip.compress(nibabel.Nifti1Image(np.zeros((2, 3, 4)), None).to_bytes()), "no orientation"),
    ]
    for content, cause in cases:
        (tmp_path / "a.nii.gz").write_bytes(content)
        with pytest.raises(InputError, match=f"a.nii.gz: .*{cause}"):
            read_volume(tmp_path / "a.nii.gz")


@pytest.mark.parametrize(("dtype", "bright"), [(np.uint8, 255), (np.uint16, 4000)])
def test_an_image_has_its_column_as_x(dtype, bright, tmp_path):
    pixels = np.zeros((6, 10), dtype)
    pixels[2, 7], pixels[0, 0] = bright, bright // 5
    Image.fromarray(pixels).save(tmp_path / "a.png")
    image = read_volume(tmp_path / "a.png")
    assert image.voxels.shape == (10, 6, 1, 3)
    np.testing.assert_allclose(image.voxels[[7, 0], [2, 0], 0, 0], [255, 51], rtol=1e-6)
