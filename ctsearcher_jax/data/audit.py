"""What a dataset holds, and everything that is wrong with it, in one pass."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ctsearcher_jax.data.cases import SPLITS
from ctsearcher_jax.data.sources import Source, flipped
from ctsearcher_jax.data.splits import divided_recordings
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.metrics.behaviour import Mask
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Volume

_OUTSIDE_BODY = 0.2  # The share of a volume's fixations from which it is listed.
_SATURATED = 5e-4  # The share of voxels at the highest value that shows a window.
_FLIPS = ("", "x", "y", "z", "xy", "xz", "yz", "xyz")


def counts(sources: Sequence[Source], simplified: Sequence[Scanpath]) -> dict[str, Any]:
    """The figures of the paper's section 2.3."""
    scanpaths = [scanpath for source in sources for scanpath in source.scanpaths]
    if not scanpaths:
        return {"volumes": 0}
    figures = {
        "volumes": len(sources),
        "recordings": len({source.recording for source in sources}),
        "readers": len({scanpath.subject for scanpath in scanpaths}),
        "scanpaths": len(scanpaths),
        "slices": sum(source.geometry.ras.shape[2] for source in sources),
        "minutes_of_gaze": round(sum(float(each.durations_s.sum()) for each in scanpaths) / 60, 1),
        "reports": sum(bool(source.report) for source in sources),
        "findings": sum(len(source.findings) for source in sources),
    }
    for prefix, group in (("", scanpaths), ("simplified_", simplified)):
        lengths = list(map(len, group))
        figures |= {
            f"{prefix}fixations": sum(lengths),
            f"{prefix}mean_length": round(sum(lengths) / len(lengths), 1),
            f"{prefix}max_length": max(lengths),
        }
    return figures


def _outline(volume: Volume) -> Mask:
    """All that has the body on both sides, so that a lung counts where the scan cuts off the chest wall."""
    body = Mask.of_body(volume)

    def between(inside: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(inside) & np.maximum.accumulate(inside[::-1])[::-1]

    return Mask(between(body.inside) | between(body.inside.swapaxes(0, 1)).swapaxes(0, 1), body.stride)


def _inside_body(source: Source, body: Mask, flip: str) -> int:
    geometry = source.geometry
    positions = flipped(np.concatenate([each.positions_vox for each in source.scanpaths]), flip, geometry)
    cells = geometry.ras.nearest_voxels(geometry.positions_to_ras(positions)) // (body.stride, body.stride, 1)
    return int(body.inside[tuple(np.minimum(cells, np.subtract(body.inside.shape, 1)).T)].sum())


def _window(volume: Volume) -> tuple[float, float] | None:
    sample = volume.voxels[::2, ::2]
    lowest, highest = float(sample.min()), float(sample.max())
    # Scanners themselves saturate at 3071 HU, in metal.
    return (
        (lowest, highest)
        if lowest > -900 or (highest < 3000 and (sample == highest).sum() > max(_SATURATED * sample.size, 10))
        else None
    )


@dataclasses.dataclass
class Audit:
    errors: list[str]  # These stop a build.
    warnings: list[str] = dataclasses.field(default_factory=list)

    def check(self, sources: Sequence[Source], show: Callable[[Volume, Sequence[Scanpath]], None]) -> None:
        """Reads each volume once, and hands it to `show`."""
        copies: dict[str, list[Source]] = {}
        inside, total, seen = np.zeros(len(_FLIPS)), 0, []
        for source in sources:
            seen.append(source)
            try:
                volume = source.read_volume()
            except InputError as error:
                self.errors.append(str(error))
                continue
            copies.setdefault(volume.content_digest(), []).append(source)
            body, count = _outline(volume), sum(map(len, source.scanpaths))
            in_body = [_inside_body(source, body, flip) for flip in _FLIPS]
            inside, total = inside + in_body, total + count
            if (share := 1 - in_body[0] / count) > _OUTSIDE_BODY:
                self.warnings.append(f"{source.name}: {share:.0%} of the fixations lie outside the body")
            if outside := sum(each.num_outside for each in source.scanpaths):
                self.warnings.append(f"{source.name}: {outside} fixations lie just outside the volume, and are clamped")
            if volume.affine is not None and (window := _window(volume)):
                self.warnings.append(f"{source.name}: intensities are clipped, to {window[0]:g} to {window[1]:g} HU")
            show(volume, source.scanpaths)
        for group in (group for group in copies.values() if len(group) > 1):
            self.warnings.append(f"duplicate volumes: {', '.join(each.name for each in group)} have the same voxels")
        for recording, splits in divided_recordings(seen, copies.values()).items():
            self.warnings.append(f"recording {recording} is on both sides of the given split: {', '.join(splits)}")
        if 0 < len({source.recording for source in seen}) < len(SPLITS):
            self.warnings.append("a build needs three recordings: one each for training, validation and test")
        if total and (inside.max() - inside[0]) / total > 0.05:
            best = (inside >= inside.max() - 0.01 * total).argmax()  # The fewest flips that do about as well.
            self.warnings.append(
                f"{1 - inside[0] / total:.0%} of all fixations lie outside the body, but only "
                f"{1 - inside[best] / total:.0%} would if {_FLIPS[best]} were flipped. See --flip."
            )
