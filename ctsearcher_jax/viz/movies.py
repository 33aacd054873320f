"""Writes a replay as MP4 or GIF."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from etils.epath import Path
from PIL import Image, ImageColor
from tqdm import tqdm

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError, require_extra
from ctsearcher_jax.viz import replay as replays
from ctsearcher_jax.viz.replay import Replay
from ctsearcher_jax.viz.scene import GAZE_COLOURS, Scene

FRAMES_PER_SECOND = 25
MAX_GIF_FRAMES = 1000  # Pillow holds them all in memory.
_MAX_HOURS = 3
_MAX_GIF_TICKS = 60 * FRAMES_PER_SECOND  # A frame's delay is a 16-bit number of centiseconds.


def _changes(replay: Replay, times_s: Sequence[float], most_ticks: int) -> list[int]:
    """The ticks that need a frame: one lasts until the next fixation starts, in any panel."""
    runs = itertools.groupby(enumerate(times_s), lambda at: (replay.fixations_at(at[1]), at[0] // most_ticks))
    return [next(run)[0] for _, run in runs]


def _write_mp4(path: Path, replay: Replay, times_s: Sequence[float]) -> None:
    av = require_extra("av", "video")
    with (
        files.atomic(path) as partial,
        partial.open("wb") as file,
        av.open(file, "w", "mp4") as container,
    ):
        stream = container.add_stream(
            "libx264", FRAMES_PER_SECOND, options={"preset": "veryfast", "crf": "20", "bf": "0"}
        )
        stream.width, stream.height = replay.size
        stream.pix_fmt = "yuv420p"
        ticks = sorted({*_changes(replay, times_s, FRAMES_PER_SECOND), len(times_s) - 1})
        for tick in tqdm(ticks, "Encoding", unit="frame"):
            frame = av.VideoFrame.from_ndarray(np.asarray(replay.frame(times_s[tick])))
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _palette(replay: Replay) -> Image.Image:
    """One for all frames, so that what stands still does not flicker. It keeps the greys, and the lines' colours."""
    named = (*GAZE_COLOURS, replays.BACK, replays.PLOT, replays.TEXT, replays.DIM, replays.CAVEAT)
    kept = [*map(ImageColor.getrgb, named), *((grey,) * 3 for grey in range(0, 256, 4))]
    frames = [np.asarray(replay.frame(time_s))[::2, ::2] for time_s in np.linspace(0, replay.duration_s, 6)]
    palette = Image.fromarray(np.concatenate(frames)).quantize(255 - len(kept), Image.Quantize.MAXCOVERAGE)
    palette.putpalette([*itertools.chain(*kept), *(palette.getpalette() or ())])
    return palette


def _write_gif(path: Path, replay: Replay, times_s: Sequence[float]) -> None:
    starts = _changes(replay, times_s, _MAX_GIF_TICKS)
    if len(starts) > MAX_GIF_FRAMES:
        enough = math.ceil(replay.duration_s * FRAMES_PER_SECOND / (MAX_GIF_FRAMES - 1))
        raise InputError(
            f"this GIF would have {len(starts):,} frames, over the limit of {MAX_GIF_FRAMES:,}. "
            f"Write an .mp4, or pass --speed {enough}."
        )
    palette, delays_ms = _palette(replay), np.diff([*starts, len(times_s)]) * 1000 // FRAMES_PER_SECOND
    frames = (
        replay.frame(times_s[start]).quantize(palette=palette, dither=Image.Dither.NONE)
        for start in tqdm(starts, "Encoding", unit="frame")
    )
    with files.atomic(path) as partial, partial.open("wb") as file:
        options = {"duration": delays_ms.tolist(), "loop": 0}
        next(frames).save(file, "GIF", save_all=True, append_images=frames, **options)  # pyright: ignore[reportArgumentType]


def write_replay(path: Path, scene: Scene, speed: float = 1.0, heatmap: bool = True) -> None:
    """A GIF if the name ends in .gif, and otherwise an MP4."""
    replay = Replay(scene, heatmap)
    if replay.duration_s / speed > _MAX_HOURS * 3600:
        raise InputError(f"this replay would last over {_MAX_HOURS} hours. Raise --speed.")
    count = max(math.ceil(round(replay.duration_s / speed * FRAMES_PER_SECOND, 6)), 1)
    times_s = (np.arange(count) * speed / FRAMES_PER_SECOND).tolist()
    (_write_gif if path.suffix.lower() == ".gif" else _write_mp4)(path, replay, times_s)
