"""A reading as a lab would record it: a viewer's screen as H.264, and a Tobii export of known gaze."""

import dataclasses
import fractions

import av
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctsearcher_jax.io.dicom import find_series
from ctsearcher_jax.io.locations import location

MILLISECOND = fractions.Fraction(1, 1000)
DEJAVU = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"


@dataclasses.dataclass
class Viewer:
    dicom: object
    size: tuple = (960, 540)
    font: tuple = (DEJAVU, 15)
    wording: str = "Ser: {series}\nImg: {image}  {count}/{total}"

    def __post_init__(self):
        self.series = {each.number or 0: each for each in find_series(location(self.dicom))}
        side = self.size[1]
        self.viewport, self.region = ((self.size[0] - side) // 2, 0, side, side), (0, side - 64, 200, 64)

    def screen(self, number, level, voxels):
        picture, series = Image.new("RGB", self.size), self.series[number]
        grey = np.clip((voxels[:, :, level].T + 160) / 400, 0, 1) * 255
        picture.paste(Image.fromarray(grey.astype(np.uint8)).resize(self.viewport[2:]), self.viewport[:2])
        image, numbers = series.instance_numbers[level], sorted(series.instance_numbers)
        text = self.wording.format(series=number or 3, image=image, count=numbers.index(image) + 1, total=len(numbers))
        pen, font = ImageDraw.Draw(picture), ImageFont.truetype(*self.font)
        pen.text((8, self.size[1] - 58), text, fill="#9ccef9", font=font)
        pen.text((8, 8), "Private^Name", fill="#9ccef9", font=font)
        return picture

    def record(self, path, shown, times_ms=None, smudged=()):
        """`shown` has a series and a slice for each frame. The rate is 25 a second unless times are given."""
        voxels, frames = {number: each.voxels() for number, each in self.series.items()}, {}
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", 25, options={"preset": "veryfast", "crf": "26"})
            stream.width, stream.height = self.size
            stream.codec_context.time_base = stream.time_base = MILLISECOND
            for index, (number, level) in enumerate(shown):
                key = number, level, index in smudged
                if key not in frames:
                    picture = self.screen(number, level, voxels[number])
                    if index in smudged:
                        picture.paste("grey", (0, self.size[1] - 64, 200, self.size[1]))
                    frames[key] = av.VideoFrame.from_image(picture).reformat(format="yuv420p")
                frames[key].pts, frames[key].time_base = (
                    40 * index if times_ms is None else times_ms[index],
                    MILLISECOND,
                )
                container.mux(stream.encode(frames[key]))
            container.mux(stream.encode())
        return path

    def options(self, video):
        return [
            "--dicom",
            self.dicom,
            "--video",
            video,
            "--region",
            ",".join(map(str, self.region)),
            "--viewport",
            ",".join(map(str, self.viewport)),
        ]


def scrolling(rng, frames, series, depth, longest_pause=12):
    """Both ways, at up to a slice a frame, with pauses."""
    shown, level, direction = [], 0, 1
    while len(shown) < frames:
        shown += [(series, level)] * int(rng.choice([1, 1, 2, 3, longest_pause]))
        direction *= -1 if rng.random() < 0.08 or not 0 <= level + direction < depth else 1
        level = int(np.clip(level + direction, 0, depth - 1))
    return shown[:frames]


def known_gaze(rng, seconds, viewport, start_ms=0):
    """Rows of start and duration in milliseconds, x and y."""
    rows, time_ms = [], start_ms
    while time_ms + 700 < start_ms + 1000 * seconds:
        duration_ms = 10 * int(rng.integers(10, 60))
        rows.append([time_ms, duration_ms, *(viewport[:2] + rng.uniform(0.05, 0.95, 2) * viewport[2:]).round()])
        time_ms += duration_ms + 40
    return np.array(rows, int)


def write_tobii(path, gaze, new=False, raw=False, names=("Recording1", "Reader")):
    """At 100 Hz. The newer export has microseconds, units, and rows from other sensors."""
    header = ["Recording timestamp", "Recording name", "Participant name", "Eye movement type", "Gaze event duration"]
    header += ["Eye movement type index", "Fixation point X", "Fixation point Y", "Pupil diameter left"]
    if new:
        header[0], header[4] = "Recording timestamp [\N{MICRO SIGN}s]", "Eye movement event duration [ms]"
        header[6:] = ["Fixation point X [DACS px]", "Fixation point Y [DACS px]", "Pupil diameter left [mm]", "Sensor"]
    rows = [header]
    for index, (start, duration, x, y) in enumerate(gaze.tolist(), start=1):
        for time in range(start, start + duration + 40, 10):
            event = (
                ["Fixation", *((10, time) if raw else (duration, index)), x, y]
                if time < start + duration
                else ["Saccade", 40, index, "", ""]
            )
            rows.append([time * 1000 if new else time, *names, *event, "3,51", *["Eye Tracker"] * new])
        if new:
            rows.append([time * 1000, *names, "Fixation", 5, 0, 1, 1, "", "Mouse"])
    path.write_text("".join("\t".join(map(str, row)) + "\t\r\n" for row in rows), encoding="utf-8-sig", newline="")
    return path


def share_recovered(table, gaze, shown, viewer, offset_ms=0, times_ms=None):
    """Of the true fixations: all of their time is on the right slices, and within a voxel."""
    times_ms = 40 * np.arange(len(shown)) if times_ms is None else times_ms
    found = {}
    for row in table:
        found.setdefault(int(row["fixation"]), []).append(row)
    right = 0
    for number, (start, duration, *point) in enumerate(gaze):
        frames = np.searchsorted(times_ms, start - offset_ms + np.arange(duration) + 0.5) - 1
        on_screen = [
            (shown[each][0], viewer.series[shown[each][0]].instance_numbers[shown[each][1]]) for each in frames
        ]
        pieces = found.get(number, [])
        captured = [
            (int(row["series"]), int(row["image"]))
            for row in pieces
            for _ in range(round(1000 * float(row["duration_s"])))
        ]
        shares = (np.array(point) - viewer.viewport[:2]) / viewer.viewport[2:]
        right += captured == on_screen and all(
            np.abs(
                shares * viewer.series[int(row["series"])].geometry.shape[:2] - 0.5 - (float(row["x"]), float(row["y"]))
            ).max()
            <= 1
            for row in pieces
        )
    return right / len(gaze)
