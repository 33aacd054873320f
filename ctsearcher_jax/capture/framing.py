"""Whether the video shows the slices where the viewport says, as a check on zoom, pan, flips and numbering."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ctsearcher_jax.capture.mapping import picture_box
from ctsearcher_jax.capture.timeline import Catalogue, Span
from ctsearcher_jax.capture.video import Rectangle, Video

POOR_MATCH = 0.7
_FRAMES, _SIDE, _LEVELS = 7, 64, 24


def _explained(shown: np.ndarray, hu: np.ndarray) -> float:
    """The share of the screen's variance that some window of the voxels explains."""
    levels = np.searchsorted(np.quantile(hu, np.linspace(0, 1, _LEVELS)), hu)
    means = np.bincount(levels, shown) / np.maximum(np.bincount(levels), 1)
    return float(means[levels].var() / max(shown.var(), 1e-6))


def picture_match(video: Video, spans: Sequence[Span], catalogue: Catalogue, viewport: Rectangle) -> float:
    """From 0 to 1: the median over a few of the frames that were shown longest."""
    scores = []
    for span in sorted((each for each in spans if not each.doubt), key=lambda each: each.start_s - each.end_s):
        if span.series is not None and (level := catalogue.slice_of(span.series, span.image)) is not None:
            series = catalogue.series[span.series]
            corner, size = picture_box(viewport, series.geometry)
            shown = video.picture_at((span.start_s + span.end_s) / 2).crop((*corner, *(corner + size)))
            pictures = shown, Image.fromarray(series.pixels(level).astype(np.float32))
            scores.append(
                _explained(
                    *(np.asarray(each.resize((_SIDE, _SIDE), Image.Resampling.NEAREST)).ravel() for each in pictures)
                )
            )
        if len(scores) == _FRAMES:
            break
    return round(float(np.median(scores or [0])), 3)
