"""Fixations on the screen become fixations in volumes. Every second of gaze is either kept or counted as dropped."""

import bisect
import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.capture.gaze import Fixations
from ctsearcher_jax.capture.timeline import Catalogue, Span
from ctsearcher_jax.capture.video import Rectangle
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.volume import Geometry

_INSTANT_S = 1e-6  # Shorter overlaps are rounding.


@dataclasses.dataclass(frozen=True)
class Piece:
    """A fixation, or the part of it that fell on one slice."""

    fixation: int
    start_s: float  # On the tracker's clock.
    duration_s: float
    series: int
    image: int
    position_vox: tuple[float, float, int]


@dataclasses.dataclass(frozen=True)
class Mapped:
    pieces: list[Piece]
    dropped: dict[str, dict[int, float]]  # For each reason, the seconds of each fixation.


def picture_box(viewport: Rectangle, geometry: Geometry) -> tuple[Float[np.ndarray, "2"], Float[np.ndarray, "2"]]:
    """Its corner and size. It is taken to fill the viewport as far as its own proportions allow, centred."""
    extent_mm, room = geometry.shape[:2] * geometry.spacing[:2], np.array(viewport[2:])
    size = extent_mm * (room / extent_mm).min()
    return viewport[:2] + (room - size) / 2, size


def to_voxels(point: Float[np.ndarray, "2"], viewport: Rectangle, geometry: Geometry) -> Float[np.ndarray, "2"] | None:
    """None is off the image."""
    corner, size = picture_box(viewport, geometry)
    shares = (point - corner) / size
    return shares * geometry.shape[:2] - 0.5 if ((shares >= 0) & (shares < 1)).all() else None


def require_overlap(fixations: Fixations, first_s: float, last_s: float, offset_s: float) -> None:
    start_s, end_s = fixations[0, 0], fixations[-1, :2].sum()
    if end_s <= first_s + offset_s or start_s >= last_s + offset_s:
        raise InputError(
            f"the gaze runs from {start_s:g} to {end_s:g} s, and the slices from {first_s + offset_s:g} to "
            f"{last_s + offset_s:g} s, so they do not overlap. Set --offset to the tracker's time, in seconds, at "
            "which the video or the log reads 0."
        )


def map_gaze(
    fixations: Fixations, spans: Sequence[Span], catalogue: Catalogue, viewport: Rectangle, offset_s: float
) -> Mapped:
    # A log's last row holds for ever, and would take all the gaze of a clock that is far ahead.
    last_s = spans[-1].start_s if len(spans) > 1 and np.isinf(spans[-1].end_s) else spans[-1].end_s
    require_overlap(fixations, spans[0].start_s, last_s, offset_s)
    mapped, ends_s = Mapped([], {}), [span.end_s + offset_s for span in spans]

    def drop(reason: str, number: int, seconds: float) -> None:
        parts = mapped.dropped.setdefault(reason, {})
        parts[number] = parts.get(number, 0) + seconds

    for number, (start_s, duration_s, *point) in enumerate(fixations.tolist()):
        end_s, left_s = start_s + duration_s, duration_s
        for index in range(
            bisect.bisect_right(ends_s, start_s), min(bisect.bisect_left(ends_s, end_s) + 1, len(spans))
        ):
            span = spans[index]
            since_s = max(start_s, span.start_s + offset_s)
            if (seconds := min(end_s, ends_s[index]) - since_s) < _INSTANT_S:
                continue
            left_s -= seconds
            level = None if span.doubt else catalogue.slice_of(span.series, span.image)
            if level is None or span.series is None or span.image is None:
                drop("on_doubtful_frames" if span.doubt else "on_no_wanted_series", number, seconds)
            elif (place := to_voxels(np.array(point), viewport, catalogue.series[span.series].geometry)) is None:
                drop("off_the_image", number, seconds)
            else:
                mapped.pieces.append(Piece(number, since_s, seconds, span.series, span.image, (*place.tolist(), level)))
        if left_s > 10 * _INSTANT_S or not duration_s:
            drop("outside_the_recording", number, left_s)
    if not mapped.pieces:
        raise InputError(
            f"no fixation fell on a slice ({', '.join(mapped.dropped).replace('_', ' ')}). "
            "Check --viewport, which is LEFT,TOP,WIDTH,HEIGHT of the picture on the screen, and --offset."
        )
    return mapped
