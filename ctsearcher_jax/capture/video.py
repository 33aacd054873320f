"""When one region of a screen recording changes, and to which picture."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from ctsearcher_jax.errors import InputError, require_extra
from ctsearcher_jax.io.locations import Location

Crop = UInt8[np.ndarray, "rows columns"]
Rectangle = tuple[float, float, float, float]  # Left, top, width and height, in pixels.
_BYTES_REMEMBERED, _MOST_REMEMBERED = 2**27, 4096
_MAX_REGION_PIXELS = 500_000


@contextlib.contextmanager
def opened(path: Location) -> Iterator[Any]:
    """FFmpeg gets the open file, and no way to follow a playlist elsewhere."""
    av = require_extra("av", "capture")
    if not path.exists():
        raise InputError(f"{path} does not exist")
    try:
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a whole video or sound file ({error.strerror})") from None


@dataclasses.dataclass(frozen=True)
class Video:
    path: Location
    size: tuple[int, int]
    duration_s: float | None
    has_sound: bool

    @classmethod
    def open(cls, path: Location) -> "Video":
        with opened(path) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no picture")
            stream = container.streams.video[0]
            duration_s = container.duration and container.duration / 1e6
            return cls(path, (stream.width, stream.height), duration_s, bool(container.streams.audio))

    def picture_at(self, time_s: float) -> Image.Image:
        """In grey."""
        with opened(self.path) as container:
            time_s += (container.start_time or 0) / 1e6
            container.seek(int(time_s * 1e6))
            frames = container.decode(video=0)
            shown = next(frames)
            for frame in itertools.takewhile(lambda each: each.time <= time_s, frames):
                shown = frame
            return shown.to_image().convert("L")

    def crops(self, region: Rectangle) -> Iterator[tuple[float, float, Crop]]:
        """Each frame's own time from the start of the file, its nominal duration, and the region's brightness."""
        left, top, width, height = map(round, region)
        if min(left, top) < 0 or left + width > self.size[0] or top + height > self.size[1]:
            raise InputError(
                f"--region is LEFT,TOP,WIDTH,HEIGHT, and must lie within the video's {self.size[0]}x{self.size[1]}"
            )
        if width * height > _MAX_REGION_PIXELS:
            raise InputError(f"--region is over {_MAX_REGION_PIXELS:,} pixels. Draw it around the numbers alone.")
        with opened(self.path) as container:
            stream, start_s = container.streams.video[0], (container.start_time or 0) / 1e6
            stream.thread_type = "AUTO"
            for frame in container.decode(stream):
                if frame.time is None:
                    raise InputError(f"the frames of {self.path} have no times. Save it as MP4 or MKV.")
                is_planar = frame.format.name in ("yuv420p", "yuvj420p", "yuv422p", "yuv444p", "nv12", "gray")
                plane = (frame if is_planar else frame.reformat(format="gray")).planes[0]
                luma = np.frombuffer(plane, np.uint8)[: plane.height * plane.line_size].reshape(plane.height, -1)
                duration_s = float(frame.duration * frame.time_base) or 1 / float(stream.average_rate or 25)
                yield frame.time - start_s, duration_s, luma[top : top + height, left : left + width]


def _looks_the_same(first: Crop, second: Crop) -> bool:
    """Compression moves a pixel by a small share of the text's contrast, and another digit by most of it."""
    return int((np.maximum(first, second) - np.minimum(first, second)).max()) <= max(0.25 * np.ptp(first), 12)


class Pictures:
    """Numbers the distinct pictures, so that a slice is read once however often it is scrolled past."""

    def __init__(self) -> None:
        self.count, self._latest = 0, -1
        self._crops: dict[int, Crop] = {}
        self._profiles = np.zeros((0, 0), np.float32)

    def remembered(self) -> dict[int, Crop]:
        size = len(self._profiles)
        return {number: self._crops[number % size] for number in range(max(self.count - size, 0), self.count)}

    def number(self, crop: Crop) -> int:
        if self.count and _looks_the_same(crop, self._crops[self._latest % len(self._profiles)]):
            return self._latest
        profile = crop.sum(axis=0, dtype=np.float32)
        if not self.count:
            self._profiles = np.zeros((min(_BYTES_REMEMBERED // crop.size, _MOST_REMEMBERED), len(profile)), np.float32)
        size = len(self._profiles)
        for slot in np.abs(self._profiles[: self.count] - profile).max(axis=1).argsort()[:3].tolist():
            if _looks_the_same(crop, self._crops[slot]):
                self._latest = self.count - 1 - (self.count - 1 - slot) % size
                return self._latest
        self._crops[self.count % size], self._profiles[self.count % size] = crop.copy(), profile
        self._latest, self.count = self.count, self.count + 1
        return self._latest
