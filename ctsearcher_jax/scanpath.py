"""A sequence of fixations, and the grid that its positions index."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.volume import Geometry

MAX_FIXATIONS = 20_000
MAX_SECONDS = 3 * 3600
# No eye rests this long half of the time, and few fixations last fewer milliseconds.
MAX_MEDIAN_DURATION_S = 20.0


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scanpath:
    """Rows of x, y, z (0-based indices into the volume as stored) and duration in seconds.

    `name` is the volume's, and `subject` the reader's or the number of a sample. `sentences` is empty, or has
    one for each fixation: what was being said, or an explanation, or "" for none.
    """

    fixations: Float[np.ndarray, "n 4"]
    geometry: Geometry | None = None
    name: str = ""
    subject: str = ""
    sentences: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            fixations = np.array(self.fixations, np.float64, order="F")  # NumPy is slow across rows of four.
        except (TypeError, ValueError):
            raise self._error("fixations must be rows of four numbers: x, y, z and seconds") from None
        if fixations.size == 0:
            fixations = fixations.reshape(0, 4)
        if fixations.ndim != 2 or fixations.shape[1] != 4:
            raise self._error(f"fixations must be rows of x, y, z and seconds, not shape {fixations.shape}")
        fixations.flags.writeable = False
        object.__setattr__(self, "fixations", fixations)
        object.__setattr__(self, "sentences", tuple(self.sentences))
        if self.sentences and len(self.sentences) != len(fixations):
            raise self._error(
                f"there are {len(self.sentences)} sentences for {len(fixations)} fixations. Give one each."
            )
        if len(fixations):
            self._check()

    def _error(self, problem: str) -> InputError:
        subject = f", subject {self.subject}" if self.subject else ""
        return InputError(f"scanpath {self.name}{subject}: {problem}" if self.name else problem)

    def _refuse(self, faulty: Bool[np.ndarray, "n columns"], problem: str) -> None:
        index = int(faulty.any(axis=1).argmax())
        x, y, z, seconds = self.fixations[index]
        raise self._error(f"fixation {index + 1} (x={x:g}, y={y:g}, z={z:g}, {seconds:g} s) {problem}")

    @functools.cached_property
    def _bounds(self) -> tuple[list[float], list[float]]:
        """Each column's extremes, with 0 among them. They settle most checks without another pass."""
        return self.fixations.min(axis=0, initial=0).tolist(), self.fixations.max(axis=0, initial=0).tolist()

    def _is_within(self, margin_vox: float) -> bool:
        extremes = zip(*self._bounds, self.grid.shape, strict=False)
        return all(-0.5 - margin_vox < low and high < size - 0.5 + margin_vox for low, high, size in extremes)

    def _check(self) -> None:
        if len(self) > MAX_FIXATIONS:
            raise self._error(f"{len(self):,} fixations are over the limit of {MAX_FIXATIONS:,}")
        lowest, highest = self._bounds
        if not all(map(math.isfinite, lowest + highest)):
            self._refuse(~np.isfinite(self.fixations), "has a NaN or infinite value. Remove it.")
        if lowest[3] < 0:
            self._refuse(self.fixations[:, 3:] < 0, "has a negative duration")
        if highest[3] > MAX_MEDIAN_DURATION_S and 2 * np.count_nonzero(self.durations_s > MAX_MEDIAN_DURATION_S) > len(
            self
        ):
            median = np.median(self.durations_s)
            raise self._error(f"the median duration is {median:g} s. Are these milliseconds? Give seconds.")
        if (total_s := self.durations_s.sum()) > MAX_SECONDS:
            raise self._error(f"{total_s / 3600:.1f} hours of gaze are over the limit of 3")
        if self.geometry is not None and not self._is_within(1):
            self._refuse(
                self._distances_outside() >= 1,
                f"is more than a voxel outside the volume of shape {self.geometry.shape}. "
                "Positions are 0-based indices into its axes as stored.",
            )

    def __len__(self) -> int:
        return len(self.fixations)

    def __repr__(self) -> str:
        return f"Scanpath({self.name!r}, subject {self.subject!r}, {len(self)} fixations, {self.geometry})"

    @property
    def positions_vox(self) -> Float[np.ndarray, "n 3"]:
        return self.fixations[:, :3]

    @property
    def durations_s(self) -> Float[np.ndarray, "n"]:
        return self.fixations[:, 3]

    @property
    def sentences_or_blanks(self) -> tuple[str, ...]:
        return self.sentences or ("",) * len(self)

    @property
    def grid(self) -> Geometry:
        """The geometry, for work that cannot do without one."""
        if self.geometry is None:
            raise self._error("the shape of its volume is unknown. Give it a geometry, or pass `shape`.")
        return self.geometry

    @property
    def positions_mm(self) -> Float[np.ndarray, "n 3"]:
        """RAS world coordinates; pixels for an image."""
        return self.grid.positions_to_world(self.positions_vox)

    def _distances_outside(self) -> Float[np.ndarray, "n 3"]:
        half = np.array(self.grid.shape) / 2
        return np.abs(self.positions_vox + 0.5 - half) - half

    @property
    def num_outside(self) -> int:
        """How many fixations `ras_positions_vox` moves into the volume."""
        return 0 if self._is_within(0) else int((self._distances_outside() > 0).any(axis=1).sum())

    @property
    def ras_positions_vox(self) -> Float[np.ndarray, "n 3"]:
        """Positions on `geometry.ras`, with gaze just outside moved to the centre of the border voxel."""
        positions, grid = self.positions_vox, self.grid
        if not self._is_within(0):
            positions = np.where(self._distances_outside() > 0, grid.nearest_voxels(positions), positions)
        return positions if grid.ras is grid else grid.positions_to_ras(positions)

    @property
    def ras_fractions(self) -> Float[np.ndarray, "n 3"]:
        """Positions from 0 to 1 across the volume's extent, in RAS order."""
        return (self.ras_positions_vox + 0.5) / self.grid.ras.shape

    @classmethod
    def from_ras(
        cls,
        positions_vox: Float[np.ndarray, "n 3"],
        durations_s: Float[np.ndarray, "n"],
        geometry: Geometry,
        name: str = "",
        subject: str = "",
    ) -> "Scanpath":
        """Takes positions on `geometry.ras` back to the volume's own frame."""
        stored = geometry.positions_from_ras(positions_vox)
        return cls(np.column_stack([stored, durations_s]), geometry, name, subject)

    def moved(self, positions_vox: Float[np.ndarray, "n 3"], geometry: Geometry) -> "Scanpath":
        """The same fixations at other positions."""
        fixations = np.column_stack([positions_vox, self.durations_s])
        return dataclasses.replace(self, fixations=fixations, geometry=geometry)

    def saying(self, sentences: Iterable[str]) -> "Scanpath":
        said = tuple(sentences)
        return dataclasses.replace(self, sentences=said if any(said) else ())

    def to_ras(self) -> "Scanpath":
        """The gaze that goes with `Volume.to_ras`."""
        return self.moved(self.ras_positions_vox, self.grid.ras)

    def evened(self) -> "Scanpath":
        """The gaze that goes with `Volume.evened`."""
        if (even := self.grid.even) is self.grid:
            return self
        positions = np.clip(even.positions_from_world(self.positions_mm), -0.5, np.subtract(even.shape, 0.5))
        return self.moved(positions, even)

    def on(self, geometry: Geometry) -> "Scanpath":
        return dataclasses.replace(self, geometry=geometry)


def by_name(scanpaths: Iterable[Scanpath]) -> dict[str, list[Scanpath]]:
    groups: dict[str, list[Scanpath]] = {}
    for scanpath in scanpaths:
        groups.setdefault(scanpath.name, []).append(scanpath)
    return groups


def dealt(sentences: Iterable[str], scanpaths: Iterable[Scanpath]) -> list[Scanpath]:
    """Gives out one sentence to each fixation of each scanpath, in order."""
    remaining = iter(sentences)
    return [scanpath.saying(itertools.islice(remaining, len(scanpath))) for scanpath in scanpaths]
