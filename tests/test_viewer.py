"""The viewer in a browser, its exports, and the report. Positions are checked on the pixels that come out."""

import contextlib
import io
import re
import sys
import time

import numpy as np
import pytest
from browser import chromium, drawn, find_chromium, opened, press
from etils.epath import Path
from helpers import ctsearcher, moved_to, random_path, refused_command, stored_as
from PIL import Image, ImageColor, ImageSequence

from ctsearcher_jax import Scanpath, Volume
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io import read_volume, write_scanpaths, write_volume
from ctsearcher_jax.viz import figures
from ctsearcher_jax.viz.replay import Replay
from ctsearcher_jax.viz.scene import GAZE_COLOURS, Scene
from ctsearcher_jax.viz.viewer import viewer_page
from ctsearcher_jax.volume import Geometry

MARKER = (12, 40, 21)  # In RAS voxels: on the patient's left, and anterior.
HOSTILE = "</script><script>document.title='run'</script><!-- & $x_$"


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="the browser tests need Playwright: make dev")
    if not find_chromium():
        pytest.skip("the browser tests need chromium on PATH")
    with chromium() as app:
        yield app


@pytest.fixture
def show(browser, tmp_path):
    """Opens what `viewer_page` makes of the arguments."""
    with contextlib.ExitStack() as stack:

        def open_page(*arguments, scale=1, **options):
            (tmp_path / "page.html").write_text(viewer_page(*arguments, **options))
            return stack.enter_context(opened(browser, tmp_path / "page.html", device_scale_factor=scale))

        yield open_page


@pytest.fixture(scope="module")
def chest(real_data):
    return read_volume(real_data / "ct-chest/chest.nii.gz")


def marked(volume, axis_codes):
    """The volume with one voxel far brighter than the rest, and a fixation on it, both stored in another order."""
    ras = stored_as(volume, "RAS")
    voxels = np.minimum(ras.voxels, 100)
    voxels[MARKER] = 3000
    stored = stored_as(Volume(voxels, ras.affine, volume.name), axis_codes)
    return stored, moved_to(Scanpath([[*MARKER, 2.0]], ras.geometry, volume.name, "1"), stored.geometry)


def plain_ct(shape=(40, 56, 30)):
    voxels = np.full(shape, -200.0)
    voxels[:4] = -1000
    return Volume(voxels, np.diag([3.0, 2.0, 4.0, 1.0]), "case")


def pixels(page, panel=0):
    return np.asarray(Image.open(io.BytesIO(page.locator(".stage").nth(panel).screenshot())).convert("RGB"), int)


def centre(mask):
    """The column and row in the middle of what is true."""
    assert mask.any()
    return np.array([(each.min() + each.max() + 1) / 2 for each in np.nonzero(mask)[::-1]])


def ring(picture, panel=0):
    return centre(np.abs(picture - ImageColor.getrgb(GAZE_COLOURS[panel])).max(axis=2) < 30)


def marker(picture):
    """What is bright and pure grey. Text is slightly blue."""
    return centre((picture.min(axis=2) > 170) & (np.ptp(picture, axis=2) == 0))


def slices(page):
    return [int(text.split()[1]) for text in page.locator(".slice").all_inner_texts()]


def test_a_real_ct_scrolls_plays_and_seeks_offline(browser, real_data, chest, tmp_path):
    def sweep(levels, subject):
        return Scanpath([[20, 30, level, 0.5] for level in levels], None, "chest", subject)

    said = sweep(range(10, 70), "7").saying(f"Sentence {index // 10}." for index in range(60))
    write_scanpaths(tmp_path / "reader.csv", [sweep([3], "2"), said])
    write_scanpaths(tmp_path / "model.csv", [sweep(range(70, 30, -1), "0")], simulated=True)
    inputs = real_data / "ct-chest/chest.nii.gz", tmp_path / "reader.csv", tmp_path / "model.csv"
    ctsearcher("view", *inputs, "--subjects", 7, 0, "--out", tmp_path / "chest.html")
    with opened(browser, tmp_path / "chest.html") as page:
        caveats = page.inner_text("#caveats")
        assert "simulated data: model." in caveats and "not a diagnosis" in caveats and "rounded" not in caveats
        assert slices(page) == [10, 70]
        start = pixels(page)
        press(page, "PageUp", "ArrowUp", "ArrowUp", "ArrowDown")
        assert slices(page) == [21, 21] and np.abs(pixels(page) - start).mean() > 3
        page.locator(".stage").last.hover()
        page.mouse.wheel(0, 100)
        page.get_by_text("Slice 20 ").last.wait_for()

        # The timeline's plot runs from 52 pixels inside its left edge to 14 inside its right.
        width = page.locator("#timeline").bounding_box()["width"] - 66
        page.click("#timeline", position={"x": 52 + width * 12.25 / 30, "y": 30})
        drawn(page)
        assert slices(page) == [34, 46]
        assert page.locator(".sentence").all_inner_texts() == ["Sentence 2.", ""]
        page.locator(".stage").first.focus()
        press(page, "ArrowRight", "Shift+ArrowRight")
        assert slices(page) == [45, 35]

        press(page, "Home")
        before = time.monotonic()
        page.keyboard.press("Space")
        started = time.monotonic()
        page.wait_for_function("() => document.querySelector('#timeline').ariaValueNow > 1")
        at_least = time.monotonic() - started
        press(page, "Space")
        played = float(page.get_attribute("#timeline", "aria-valuenow"))
        assert at_least < played < time.monotonic() - before  # Real time, however slow this machine is.
        assert slices(page) == [10 + int(2 * played), 70 - int(2 * played)]

        press(page, "n")
        assert slices(page)[0] == 3 and "Fixation 1 of 1" in page.locator(".fixation").first.inner_text()
        page.select_option("#panel-count", "3")
        drawn(page)
        assert page.locator(".panel :checked").all_inner_texts() == ["reader · 2", "model", "reader · 7"]


@pytest.mark.parametrize(("axis_codes", "number", "scale"), [("LPS", 21, 1), ("IRP", 57, 2)])
def test_a_fixation_is_drawn_on_its_voxel_however_the_ct_is_stored(show, chest, axis_codes, number, scale):
    volume, scanpath = marked(chest, axis_codes)
    page = show(volume, {"reader": [scanpath]}, window="bone", heatmap=False, scale=scale)
    picture = pixels(page)
    height, width, _ = picture.shape
    assert slices(page) == [number]
    np.testing.assert_allclose(ring(picture), marker(picture), atol=1.5 * scale)
    # The patient's left is on the right, and anterior is up.
    expected = np.array([width, height]) / 2 + (0.5 - np.add(MARKER[:2], 0.5) / 64) * height
    np.testing.assert_allclose(marker(picture), expected, atol=2 * scale)
    assert page.locator(".side.left, .side.right").all_inner_texts() == ["R", "L"]

    press(page, "+", "+", "d", "d", "w")
    moved = pixels(page)
    assert np.abs(marker(moved) - marker(picture)).min() > 5
    np.testing.assert_allclose(ring(moved), marker(moved), atol=1.5 * scale)
    press(page, "0", "f", "h")
    heated = pixels(page)
    np.testing.assert_allclose(centre(heated[..., 0] - heated[..., 2] > 60), marker(picture), atol=5 * scale)


def test_windows_and_values_are_hounsfield_units_and_uneven_slices_keep_their_numbers(show):
    levels = np.array([-1000, -600, 140, 700, -75])
    geometry = Geometry((24, 20, 5), np.diag([2.0, 2, -5, 1]), np.array([0, -0.6, -0.9, -0.3, 0]))
    volume = Volume.on(geometry, np.broadcast_to(levels, geometry.shape))
    page = show(volume, {"reader": [Scanpath([[1, 1, level, 1] for level in (1, 2, 3)])]}, heatmap=False)
    for number, key, grey in ((1, "1", 127), (2, "2", 191), (3, "3", 170)):
        press(page, key)
        page.hover(".stage")
        drawn(page)
        picture = pixels(page)
        assert slices(page) == [number] and page.inner_text(".value") == f"{levels[number]} HU"
        np.testing.assert_allclose(picture[len(picture) // 2, picture.shape[1] // 2], grey, atol=2)
        press(page, "ArrowRight")
    assert page.inner_text(".window") == "W 1800 L 400"
    page.drag_and_drop(".stage", ".stage", source_position={"x": 300, "y": 100}, target_position={"x": 300, "y": 200})
    drawn(page)
    assert page.inner_text(".window") == "W 1800 L 850"


def test_a_colour_image_is_not_turned_and_all_text_stays_text(show, rng):
    voxels = np.zeros((90, 60, 1, 3))
    voxels[:45], voxels[45:] = (200, 40, 10), (10, 60, 180)
    voxels[69:72, 14:17] = 255
    first = Scanpath([[70, 15, 0, 2]], subject=HOSTILE, sentences=(HOSTILE,))
    longest = Scanpath(random_path(rng, 20_000, (90, 60, 1)))
    groups = {HOSTILE: [first, longest, Scanpath([])]}
    page = show(Volume(voxels, None, HOSTILE), groups, [HOSTILE], description=HOSTILE, heatmap=False)
    picture = pixels(page)
    height, width, _ = picture.shape
    np.testing.assert_allclose(picture[height // 2, width // 2 + np.array([-50, 50])], voxels[[0, -1], 0, 0], atol=1)
    expected = np.array([width, height]) / 2 + (np.array([70.5, 15.5]) - (45, 30)) * height / 60
    np.testing.assert_allclose([ring(picture), marker(picture)], [expected] * 2, atol=2)
    assert page.title() == HOSTILE and not page.locator(".side").count()
    for selector in ("h1", ".heading p", "#caveats li", ".sentence"):
        assert page.locator(selector).first.inner_text() == HOSTILE
    assert page.inner_text(".panel :checked") == f"{HOSTILE} · {HOSTILE}"
    press(page, "n", "End")
    assert page.inner_text(".fixation").startswith("Fixation 20000 of 20000")
    press(page, "n", "ArrowRight", "Space")
    assert page.inner_text(".fixation") == "No fixations"


def test_a_page_keeps_to_its_size_and_says_what_that_cost(show, rng):
    volume = Volume(np.rint(rng.normal(-500, 20, (128, 96, 60))), np.eye(4))
    groups = {"reader": [Scanpath([[1, 1, 7, 1]])]}
    whole = viewer_page(volume, groups)
    assert "To keep this page small" not in whole
    for saved, loss in ((400_000, r"small, values are rounded to steps of \d+ HU"), (700_000, "128x96 to 64x48")):
        page = viewer_page(volume, groups, max_mb=(len(whole) - saved) / 1e6)
        assert len(page.encode()) <= len(whole) - saved and re.search(loss, page)

    page = show(volume, groups, max_mb=(len(whole) - 400_000) / 1e6)
    step = int(re.search(r"steps of (\d+) HU", page.inner_text("#caveats"))[1])
    box = page.locator(".stage").bounding_box()
    for x, y in ((0, 0), (127, 95), (30, 71)):
        offset = np.array([63.5 - x, 47.5 - y]) * box["height"] / 96
        page.mouse.move(box["x"] + box["width"] / 2 + offset[0], box["y"] + box["height"] / 2 + offset[1])
        drawn(page)
        assert abs(int(page.inner_text(".value").split()[0]) - volume.voxels[x, y, 7, 0]) <= step / 2


@pytest.mark.parametrize("axis_codes", ["RAS", "PIL"])
def test_replays_and_figures_draw_a_fixation_on_its_voxel(axis_codes):
    volume, scanpath = marked(plain_ct(), axis_codes)
    scene = Scene(volume, {"reader": [scanpath]}, window="bone")
    frame = np.asarray(Replay(scene, heatmap=False).frame(0), int)[90:-120]  # Between its caption and its plot.
    np.testing.assert_allclose(ring(frame), marker(frame), atol=1.5)
    assert marker(frame)[0] - frame.shape[1] / 2 == pytest.approx((0.5 - 12.5 / 40) * 512, abs=2)

    figure, buffer = figures.numbered_fixations(scene, heatmap=False), io.BytesIO()
    tile = figure.axes[0]
    assert tile.get_title() == f"reader, slice {21 if axis_codes == 'RAS' else 8}"
    for text in tile.texts:
        text.set_visible(False)
    figure.savefig(buffer, format="png", dpi=200, facecolor="grey")
    picture = np.asarray(Image.open(buffer).convert("RGB"), int)
    np.testing.assert_allclose(ring(picture), marker(picture), atol=2)


@pytest.fixture
def case(tmp_path):
    """The files of a volume, and of 1.2 seconds of gaze on it."""
    write_volume(tmp_path / "case.nii.gz", plain_ct())
    gaze = Scanpath([[5, 5, 2, 0.2], [30, 40, 9, 0.6], [20, 9, 25, 0.4]], None, "case", "1", ("", HOSTILE, "a" * 900))
    write_scanpaths(tmp_path / "gaze.csv", [gaze])
    return tmp_path / "case.nii.gz", tmp_path / "gaze.csv"


def test_a_gif_shows_each_fixation_for_its_duration(case, tmp_path):
    ctsearcher("view", *case, "--out", tmp_path / "replay.gif")
    with Image.open(tmp_path / "replay.gif") as gif:
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(gif)] == [200, 600, 400]


def test_an_mp4_plays_at_the_speed_asked_for(case, tmp_path):
    av = pytest.importorskip("av", reason="needs the video extra: make dev")
    _, log = ctsearcher("view", *case, "--speed", 2, "--out", tmp_path / "replay.mp4")
    with av.open(tmp_path / "replay.mp4") as video:
        decoded = list(video.decode(video=0))
        frames = [frame.to_ndarray(format="rgb24").astype(int)[90:500] for frame in decoded]
        assert video.duration / av.time_base == pytest.approx(0.6) and "Encoding" in log
    changes = (np.abs(np.diff(frames, axis=0)) > 60).sum(axis=(1, 2, 3)) > 100
    assert [decoded[index + 1].time for index in np.flatnonzero(changes)] == pytest.approx([3 / 25, 10 / 25])


@pytest.mark.parametrize(
    ("name", "kind", "start"), [("a.png", "heatmaps", b"\x89PNG"), ("a.pdf", "fixations", b"%PDF")]
)
def test_a_figure_is_written_and_not_overwritten_unasked(case, tmp_path, name, kind, start):
    (tmp_path / name).write_text("earlier")
    words = "view", *case, "--labels", HOSTILE, "--figure", kind, "--out", tmp_path / name
    assert "would overwrite" in refused_command(*words)
    ctsearcher(*words, "--overwrite")
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "a.svg"], "must end in .html"),
        (["--labels", "a", "b"], "a different word for each of the 1"),
        (["--subjects", "9"], "no subject 9 on this volume. Choose from 1."),
        (["--window", "brain"], "Choose from lung, soft-tissue, bone, full."),
        (["--out", "a.mp4"], 'pip install ".[video]"'),
        (["--out", "a.gif", "--speed", "1e-9"], "Raise --speed"),
    ],
)
def test_bad_options_say_what_to_do_and_leave_nothing(case, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "av", None)
    assert message in refused_command("view", *case, "--out", "a.html", *options)
    assert set(tmp_path.iterdir()) == set(case)


def test_gaze_that_does_not_fit_is_refused(case, tmp_path, rng):
    out, other = ("--out", tmp_path / "a.gif"), tmp_path / "other.csv"
    write_scanpaths(other, [Scanpath(random_path(rng, 1500, (40, 56, 30)), None, "other", "1")])
    assert "Pass --name with the one that means this volume: other." in refused_command("view", case[0], other, *out)
    assert "Write an .mp4, or pass --speed" in refused_command("view", case[0], other, "--name", "other", *out)
    with pytest.raises(InputError, match="is not on case"):
        viewer_page(plain_ct(), {"reader": [Scanpath([[1, 1, 1, 1]], Geometry((9, 9, 9)))]})


def test_scanpaths_without_durations_still_play_and_say_so():
    scene = Scene(plain_ct(), {"model": [Scanpath([[1, 1, 1, 0], [2, 2, 2, 0]])], "silent": [Scanpath([])]})
    replay = Replay(scene)
    assert replay.fixations_at(0.4) == (1, -1) and "without durations" in scene.caveats[0]
    assert replay.frame(0) != replay.frame(0.4)


def test_the_report_has_curves_the_extreme_cases_and_what_produced_it(tmp_path, rng, monkeypatch):
    from ctsearcher_jax.config import Config, SystemConfig
    from ctsearcher_jax.data import Case, Dataset
    from ctsearcher_jax.evaluation.experiment import summarise
    from ctsearcher_jax.evaluation.statistics import ScoreTable
    from ctsearcher_jax.training.monitor import Monitor
    from ctsearcher_jax.viz.provenance import provenance_tables
    from ctsearcher_jax.viz.report import write_report

    workdir, volume, names = Path(tmp_path), plain_ct((12, 10, 8)), ["a", "b", HOSTILE]
    # The first run is killed after step 4, and the second resumes from step 2 and logs less often.
    for first, last, every, loss in ((0, 4, 1, 9.0), (2, 6, 2, 5.0)):
        monitor = Monitor(workdir / "tensorboard/train", "train", first, 6, 1, SystemConfig(log_every=every))
        for step in range(first + 1, last + 1):
            monitor.record(step, {"loss": loss})
        monitor.record_validation(last, loss + 1)
        monitor.close()
    killed = next(tmp_path.glob("tensorboard/train/events*.0"))
    killed.write_bytes(killed.read_bytes()[:-9])
    (tmp_path / "model").mkdir()
    (tmp_path / "model/weights.safetensors").write_bytes(b"weights")

    gaze = [Scanpath(random_path(rng, 5, (12, 10, 8)), volume.geometry, name, "1") for name in names]
    cases = tuple(Case(each.name, each.name, volume.geometry, (each,), "", lambda: volume) for each in gaze)
    table = ScoreTable(names * 2, ["1"] * 6, names * 2, {"scanmatch": np.array([0.1, 0.9, 0.3, 0.3, np.nan, 0.7])})
    scores, dataset = {"standard": {"model": table}}, Dataset("phantoms", True, (), (), cases)
    record = {"digests": {"data": "d1", "encoder.weights": "e2"}, "versions": {"jax": "0.1"}, "protocols": {}}
    record |= {"devices": "1 x cpu", "compute_type": "float32"}
    provenance = provenance_tables(Config(), record, {"data": dataset}, {workdir: dataset})
    plotted, curves = [], figures.curves
    monkeypatch.setattr(figures, "curves", lambda panels: plotted.append(panels) or curves(panels))
    write_report(workdir, summarise(scores), scores, cases, {"model": gaze}, [], provenance)

    assert plotted == [{"loss": {"": {1: 9, 2: 9, 4: 5, 6: 5}}, "validation_loss": {"": {6: 6}}}]
    page = (tmp_path / "report.html").read_text()
    found = re.findall(r"<h2.*>(\w+) test cases|<figcaption>.*?(\S+: scanmatch \S+)</fig", page)
    assert list(map("".join, found)) == [
        "Best",
        "b: scanmatch 0.900",
        "$x_$: scanmatch 0.500",
        "Worst",
        "a: scanmatch 0.200",
    ]
    words = " ".join(re.sub("<[^>]*>", " ", page).split())
    for row in ("data phantoms (simulated) d1", "test 3 3 1 3 15", " e2 trained ", "jax 0.1", "train.learning_rate"):
        assert row in words
    assert "<script" not in page
