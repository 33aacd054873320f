import csv
import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from dicom_files import write_series
from etils import epath
from helpers import ctsearcher, logged, refused_command, train

pytest.importorskip("av")
from recordings import Viewer, known_gaze, scrolling, share_recovered, write_tobii

from ctsearcher_jax import InputError, read_scanpaths, read_volume
from ctsearcher_jax.capture import ocr
from ctsearcher_jax.capture.gaze import read_gaze
from ctsearcher_jax.capture.video import Pictures

needs_tesseract = pytest.mark.skipif(not shutil.which("tesseract"), reason="install tesseract-ocr")
GAZE = np.array([[1000, 300, 400, 200], [1340, 120, 700, 650], [1500, 500, 90, 640]])


def rows(folder, name):
    with next(folder.glob(f"readings/*/{name}")).open() as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads(next(folder.glob("readings/*/summary.json")).read_text())


def test_the_real_tobii_export_has_its_45_fixations(real_data):
    fixations = read_gaze(epath.Path(real_data / "tobii-prolab/fixation_filter_export.tsv")).fixations
    assert (len(fixations), fixations[:, 1].min(), fixations[:, 1].max()) == (45, 0.1, 2.015)
    assert fixations[1].tolist() == [38.398, 0.117, 861, 587]
    assert (fixations[:-1, :2].sum(axis=1) <= fixations[1:, 0] + 0.002).all()


def test_every_form_of_gaze_gives_the_same_fixations(tmp_path):
    expected, folder = GAZE / (1000, 1000, 1, 1), epath.Path(tmp_path)
    new = write_tobii(tmp_path / "new.tsv", GAZE, new=True)
    (tmp_path / "bare.tsv").write_bytes(new.read_bytes().replace(" [\N{MICRO SIGN}s]".encode(), b""))
    (tmp_path / "plain.csv").write_text(
        "Y;X;Start (ms);Duration (ms)\n" + "".join(f"{y};{x};{a};{b}\n" for a, b, x, y in GAZE)
    )
    for path in (write_tobii(tmp_path / "old.tsv", GAZE), new, tmp_path / "bare.tsv", tmp_path / "plain.csv"):
        np.testing.assert_allclose(read_gaze(folder / path.name).fixations, expected)
    write_tobii(tmp_path / "raw.tsv", GAZE, raw=True)
    detected = read_gaze(folder / "raw.tsv")
    assert detected.sampled_s == 0.92
    np.testing.assert_allclose(detected.fixations, expected, atol=0.021)
    other = (
        write_tobii(tmp_path / "other.tsv", GAZE[:1], names=("Recording2", "Reader")).read_bytes().split(b"\n", 1)[1]
    )
    (tmp_path / "two.tsv").write_bytes((tmp_path / "old.tsv").read_bytes() + other)
    assert len(read_gaze(folder / "two.tsv", select="Recording2").fixations) == 1
    with pytest.raises(InputError, match="--select: 'Recording1 Reader', 'Recording2 Reader'"):
        read_gaze(folder / "two.tsv")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Ser: 2 Img: 275 9/20", (2, 275)),
        ("Ser: 5 lmg: 55 5/20", (5, 55)),
        ("Im: 14/186 Se: 301", (301, 14)),
        ("Series 4 Image 7", (4, 7)),
        ("S: 3 I: 12 (12/40)", (3, 12)),
        ("l: 512 (512/600)", (None, 512)),
        ("3 41/90", (3, 41)),
        ("Se: 2 I: 45.0 Im: 8 5.0 mm", (2, 8)),
        ("Se: 2 1.25 mm 3 I: 45 lm: 497120", (2, 49)),
        ("Zoom: 133% S: 45 Ser: 4 Img: 9", (4, 9)),
        ("Private^Name", None),
    ],
)
def test_overlays_of_several_viewers_are_understood(text, numbers):
    assert ocr.parse(text, totals=[120]) == numbers


def test_noisy_samples_give_their_fixations_or_a_refusal(rng, tmp_path):
    path, centres = epath.Path(tmp_path / "raw.csv"), np.column_stack([100 * np.arange(1, 11), [300, 500] * 5])
    for rate in (60, 300):
        samples = np.column_stack([np.arange(5 * rate) / rate, rng.normal(centres.repeat(rate // 2, 0), 12)])
        np.savetxt(path, samples, delimiter=",", header="time_s,x,y", comments="")
        fixations = read_gaze(path).fixations
        assert fixations[:, 1].sum() > 3.8 and np.abs(fixations[:, 2:] - centres).max() < 10
    with pytest.raises(InputError, match="steady enough"):
        read_gaze(path, degree_px=2)


def test_a_misread_picture_takes_the_number_of_those_that_it_looks_like(rng):
    first, second = 200 * rng.integers(0, 2, (2, 8, 30), np.uint8)
    crops = [each + rng.integers(0, 30, (8, 30), np.uint8) for each in (first, first, first, second, second)]
    readings = [ocr.Reading((2, image), True, True) for image in (1, 1, 7, 7, 7)]
    assert [each.numbers[1] for each in ocr.reconciled(readings, dict(enumerate(crops)))] == [1, 1, 1, 7, 7]


def test_a_picture_that_returns_keeps_its_number_within_bounded_memory(rng, monkeypatch):
    monkeypatch.setattr("ctsearcher_jax.capture.video._MOST_REMEMBERED", 4)
    crops, pictures = 200 * rng.integers(0, 2, (6, 8, 30), np.uint8), Pictures()
    noisy = [crops[index] + rng.integers(0, 20, (8, 30), np.uint8) for index in (0, 0, 1, 0, 2, 3, 4, 5, 3, 4, 0)]
    assert list(map(pictures.number, noisy)) == [0, 0, 1, 0, 2, 3, 4, 5, 3, 4, 6]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, hu = tmp_path_factory.mktemp("study"), np.random.default_rng(0).integers(-1000, 300, (16, 12, 9))
    return write_series(write_series(folder, hu), hu[:, :, :4] + 1, [0, 2, 4, 8], number=7)


def test_a_slice_log_divides_fixations_and_accounts_for_every_second(study, tmp_path):
    (tmp_path / "log.csv").write_text("Time (ms),Series,Image\n0,2,9\n150,2,8\n400,7,1\n900,,\n")
    (tmp_path / "gaze.csv").write_text("time_s,duration_s,x,y\n9.9,0.3,150,125\n10.2,0.1,90,125\n10.35,0.75,180,110\n")
    options = [
        "--gaze",
        tmp_path / "gaze.csv",
        "--dicom",
        study,
        "--slice-log",
        tmp_path / "log.csv",
        "--out",
        tmp_path / "out",
    ]
    # The image is 24 mm square, so it fills the middle 100 pixels of the viewport.
    options += ["--viewport", "50,100,200,100", "--recording", 3]
    assert all("do not overlap" in refused_command("capture", *options, "--offset", each) for each in (0, 100))
    ctsearcher("capture", *options, "--offset", 10)
    even, uneven = read_scanpaths(tmp_path / "out/mds_report.json")
    np.testing.assert_allclose(even.fixations, [[7.5, 2.5, 0, 0.15], [7.5, 2.5, 1, 0.05], [12.3, 0.7, 1, 0.05]])
    assert uneven.on(read_volume(tmp_path / "out/cts/3_7_5.nii.gz").geometry).positions_mm[0, 2] == pytest.approx(8)
    dropped = {reason: part["seconds"] for reason, part in summary(tmp_path / "out")["dropped"].items()}
    assert dropped == {"outside_the_recording": 0.1, "off_the_image": 0.1, "on_no_wanted_series": 0.2}
    assert summary(tmp_path / "out")["kept"]["seconds"] == 0.75
    assert "--overwrite" in refused_command("capture", *options, "--offset", 10)
    ctsearcher("capture", *options, "--offset", 10, "--subject", "B")
    assert len(read_scanpaths(tmp_path / "out/mds_report.json")) == 4


@pytest.fixture
def square_study(tmp_path, rng):
    hu = rng.integers(-1000, 300, (16, 12, 9))
    return write_series(write_series(tmp_path / "study", hu), hu + 1, number=7)


@needs_tesseract
def test_two_series_a_variable_rate_and_corrections_from_the_review_table(square_study, rng, tmp_path):
    viewer, shown = Viewer(square_study), scrolling(rng, 60, 2, 9) + scrolling(rng, 60, 7, 9)
    times_ms = np.cumsum([0, *rng.integers(20, 120, len(shown) - 1)])
    video = viewer.record(tmp_path / "screen.mkv", shown, times_ms.tolist(), smudged=[30])
    gaze = known_gaze(rng, times_ms[-1] / 1000, viewer.viewport, 5000)
    options = [*viewer.options(video), "--gaze", write_tobii(tmp_path / "gaze.tsv", gaze, new=True), "--offset", 5]
    assert "--corrections" in ctsearcher("capture", *options, "--out", tmp_path / "out")[1]
    (doubtful,) = rows(tmp_path / "out", "review.csv")
    assert float(doubtful["time_s"]) == times_ms[30] / 1000
    review = next(tmp_path.glob("out/readings/*/review.csv"))
    review.write_text(f"time_s;end_s;series;image\n{doubtful['time_s']};{doubtful['end_s']};2;{9 - shown[30][1]}\n")
    ctsearcher("capture", *options, "--out", tmp_path / "out", "--corrections", review)
    assert share_recovered(rows(tmp_path / "out", "fixations.csv"), gaze, shown, viewer, 5000, times_ms) == 1
    assert len(summary(tmp_path / "out")["volumes"]) == 2 and not summary(tmp_path / "out")["dropped"]
    for path in filter(Path.is_file, (tmp_path / "out").rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"private" not in content.lower() + str(path.relative_to(tmp_path)).encode() and b"1.2.3" not in content


@needs_tesseract
def test_each_mistake_says_what_to_do(square_study, rng, tmp_path, monkeypatch):
    viewer = Viewer(square_study)
    video = viewer.record(tmp_path / "screen.mp4", [(2, 1)] * 20 + [(7, 1)] * 40)
    options = [
        "capture",
        *viewer.options(video),
        "--gaze",
        write_tobii(tmp_path / "gaze.tsv", known_gaze(rng, 2, viewer.viewport)),
        "--out",
        tmp_path / "out",
    ]
    wrong_region = refused_command(*options, "--region", "0,0,200,40")
    assert "no image number could be read in --region" in wrong_region and "Private" not in wrong_region
    assert "within the video's 960x540" in refused_command(*options, "--region", "0,1000,200,40")
    assert "Set --offset" in refused_command(*options, "--offset", 60)
    assert "within the video's" in refused_command(*options, "--viewport", "420,0,1080,1080")
    assert "may be misplaced" in ctsearcher(*options, "--viewport", "210,0,750,540", "--out", tmp_path / "shifted")[1]
    assert "Check --viewport" in refused_command(*options, "--viewport", "0,0,5,5")
    for path in square_study.glob("7-*"):
        path.unlink()
    assert "--ignore-series 7" in refused_command(*options) and not (tmp_path / "out").exists()
    ctsearcher(*options, "--ignore-series", 7)
    assert list(summary(tmp_path / "out")["dropped"]) == ["on_no_wanted_series"]
    monkeypatch.setenv("PATH", "")
    assert "apt install tesseract-ocr" in refused_command(*options)


@needs_tesseract
def test_a_dictated_reading_of_a_real_series_is_captured_builds_and_trains(real_data, study, tiny, rng, tmp_path):
    font = Path("/usr/share/fonts/truetype/liberation/LiberationSerif-Regular.ttf")
    if not (shutil.which("espeak-ng") and font.exists() and os.environ.get("CTSEARCHER_TEST_HUB")):
        pytest.skip("needs espeak-ng, fonts-liberation, and CTSEARCHER_TEST_HUB=1 for Whisper")
    viewer = Viewer(real_data / "ct-totalseg/dicom_j2k", font=(font, 17))
    shown, out = scrolling(rng, 1100, *viewer.series, 20), tmp_path / "out"
    gaze = known_gaze(rng, 44, viewer.viewport)
    words = "There is a large mass in the right lung. There is no fracture."
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "130", "-w", tmp_path / "voice.wav", words], check=True)
    options = [
        *viewer.options(viewer.record(tmp_path / "screen.mp4", shown)),
        "--gaze",
        write_tobii(tmp_path / "gaze.tsv", gaze),
    ]
    ctsearcher(
        "capture",
        *options,
        "--out",
        out,
        "--audio",
        tmp_path / "voice.wav",
        "--audio-offset",
        9,
        "--whisper",
        "openai/whisper-base",
    )
    table = rows(out, "fixations.csv")
    assert summary(out)["picture_match"] > 0.9
    assert len(gaze) > 100 and share_recovered(table, gaze, shown, viewer) >= 0.99
    assert [row["finding"] for row in rows(out, "findings.csv")] == ["mass"]
    assert 8.5 < min(float(row["start_s"]) for row in table if "mass" in row["speech"]) < 10.5
    (volume,) = map(read_volume, (out / "cts").iterdir())
    np.testing.assert_array_equal(volume.voxels, read_volume(viewer.dicom).voxels)
    assert [viewer.series[int(row["series"])].instance_numbers[int(float(row["z"]))] for row in table] == [
        int(row["image"]) for row in table
    ]

    for recording, series in enumerate((2, 7), start=1):  # A split needs three recordings.
        (tmp_path / "log.csv").write_text(f"time_s,series,image\n0,{series},1\n3,{series},2\n6,,\n")
        others = ["--dicom", study, "--slice-log", tmp_path / "log.csv", "--recording", recording]
        ctsearcher("capture", *options[6:], *others, "--out", out)
    ctsearcher("build", out, "--out", tmp_path / "built")
    settings = {
        "data.dataset": "ct_scan_gaze/simplified",
        "data.dir": tmp_path / "built",
        "evaluation.protocols": "standard",
    }
    assert len(logged(train(tmp_path / "run", tiny | settings), "loss")) == 6
