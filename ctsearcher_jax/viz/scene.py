"""A volume and its gaze as they are shown. The viewer, the replays and the figures all draw from this.

A CT is shown in axial slices, seen from below: the patient's right is on the left, and anterior is up.
Slices keep the numbers that they have in the user's file. An image is one slice, and is never turned.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int, Shaped, UInt8
from PIL import Image, ImageEnhance

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.resample import Taps
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.viz.heatmap import gaze_density
from ctsearcher_jax.volume import Volume

Groups = Mapping[str, Sequence[Scanpath]]
WINDOWS_HU = {"lung": (-1350.0, 150.0), "soft-tissue": (-160.0, 240.0), "bone": (-500.0, 1300.0)}
GAZE_COLOURS = ("#2fc8ff", "#7dea6a", "#ff8bf0", "#b9a6ff")  # None is in the heatmap, or in a CT.
TRAIL = 6  # How many fixations stay joined to the current one.
SATURATION_UNDER_HEAT = 0.25  # A photograph's own reds and yellows would pass for gaze.
_LEVELS = np.linspace(0, 1, 64)
HEAT_RGBA = (255 * np.stack([_LEVELS**0, _LEVELS, 0 * _LEVELS, np.minimum(_LEVELS, 0.55)], 1)).astype(np.uint8)
_SHORTEST_S = 0.001  # So that every fixation has a time of its own to seek to.
_UNTIMED_S = 0.3


def _is_untimed(scanpath: Scanpath) -> bool:
    return len(scanpath) > 0 and not scanpath.durations_s.any()


@dataclasses.dataclass(frozen=True, eq=False)
class Gaze:
    """A scanpath on the screen. `places` are shares of the slice's width and height, from its top left corner."""

    subject: str
    places: Float[np.ndarray, "n 2"]
    slices: Int[np.ndarray, "n"]
    times_s: Float[np.ndarray, "n+1"]  # When each fixation starts, then when the last ends.
    sentences: tuple[str, ...]

    @classmethod
    def of(cls, scanpath: Scanpath) -> "Gaze":
        grid, shares = scanpath.grid, scanpath.ras_fractions[:, :2]
        durations_s = np.maximum(scanpath.durations_s, _UNTIMED_S if _is_untimed(scanpath) else _SHORTEST_S)
        return cls(
            scanpath.subject,
            shares if grid.affine is None else 1 - shares,
            grid.nearest_voxels(scanpath.positions_vox)[:, grid.axial_axis],
            np.append(0, durations_s.cumsum()),
            scanpath.sentences,
        )

    def __len__(self) -> int:
        return len(self.slices)

    @functools.cached_property
    def radii(self) -> Float[np.ndarray, "n"]:
        """Of the rings, as shares of the slice's width: a degree for a second, with the area following the duration."""
        return DEGREE_SHARE * np.sqrt(np.diff(self.times_s)).clip(0.4, 1.5)


def captions(label: str, gazes: Sequence[Gaze]) -> list[str]:
    if len(gazes) == 1:
        return [label]
    return [f"{label} · {gaze.subject or number}" for number, gaze in enumerate(gazes, 1)]


class Scene:
    """Labelled groups of scanpaths on one volume. `window` names one of `windows`, by default the first."""

    def __init__(self, volume: Volume, groups: Groups, caveats: Sequence[str] = (), window: str | None = None) -> None:
        if not groups or not all(groups.values()):
            raise InputError("there is nothing to show. Give at least one group, and a scanpath in each.")
        self.name, self.geometry, self.is_image = volume.name, volume.geometry, volume.affine is None
        self.groups = {label: [self._placed(each) for each in group] for label, group in groups.items()}
        self.gazes = {label: list(map(Gaze.of, group)) for label, group in self.groups.items()}
        self.caveats = list(caveats)
        if any(_is_untimed(each) for group in self.groups.values() for each in group):
            self.caveats.append(f"Scanpaths without durations are shown at {_UNTIMED_S} s a fixation.")
        if outside := sum(each.num_outside for group in self.groups.values() for each in group):
            self.caveats.append(f"Fixations just outside the volume ({outside}) are shown on its border.")
        if not any("not a diagnosis" in caveat for caveat in caveats):
            self.caveats.append("This shows gaze. It is not a diagnosis.")

        voxels = volume.to_ras().voxels
        is_colour = voxels.shape[3] == 3 and bool((voxels != voxels[..., :1]).any())
        self.planes = self._turned(voxels if is_colour else voxels[..., :1])
        width, height, _ = np.multiply(self.geometry.ras.shape, self.geometry.ras.spacing).tolist()
        self.extent = width, height
        self.value_range = lowest, highest = float(voxels.min()), float(voxels.max())
        if not np.isfinite(highest - lowest):
            with located(volume.name):
                volume.check_intensities()
        self.is_hounsfield = not self.is_image and _is_hounsfield(volume)
        is_bytes = self.is_image and lowest >= 0 and 1 < highest <= 255
        full = (0.0, 255.0) if is_bytes else (lowest, highest if highest > lowest else lowest + 1)
        self.windows = (WINDOWS_HU if self.is_hounsfield else {}) | {"full": full}
        self.window = window or next(iter(self.windows))
        if self.window not in self.windows:
            raise InputError(f"{self.name} has no window {window!r}. Choose from {', '.join(self.windows)}.")

    def first_of_each_group(self) -> list[tuple[str, str, Gaze]]:
        """What replays and figures show: the group's label, a caption, and the gaze."""
        return [(label, captions(label, gazes)[0], gazes[0]) for label, gazes in self.gazes.items()]

    def _placed(self, scanpath: Scanpath) -> Scanpath:
        if scanpath.geometry is None:
            return scanpath.on(self.geometry)
        if not scanpath.geometry.matches(self.geometry):
            raise InputError(f"{scanpath} is not on {self.name}, which is {self.geometry}. Show it on its own volume.")
        return scanpath

    def _turned(self, ras: Shaped[np.ndarray, "x y z *channels"]) -> Shaped[np.ndarray, "z y x *channels"]:
        """Slices in stored order, each in rows from the top and columns from the left."""
        if not self.is_image:
            ras = ras[::-1, ::-1, :: -1 if self.geometry.stored_slice(0) else 1]
        return ras.swapaxes(0, 2)

    @functools.cached_property
    def heat(self) -> dict[str, UInt8[np.ndarray, "slices rows columns"]]:
        """Each group's heatmap as indices into HEAT_RGBA, coarser than the volume within a slice."""

        def levels(scanpaths: Sequence[Scanpath]) -> UInt8[np.ndarray, "slices rows columns"]:
            density = self._turned(gaze_density(scanpaths))
            density = Taps.between(len(density), len(self.planes)).apply(density, 0)
            return np.rint(density * (len(HEAT_RGBA) - 1)).astype(np.uint8)

        return {label: levels(group) for label, group in self.groups.items()}

    def picture(self, number: int, longest_px: int, heat_of: str | None = None) -> Image.Image:
        """A windowed slice in its true proportions, under a group's heatmap."""
        low, high = self.windows[self.window]
        pixels = np.rint(np.clip((self.planes[number] - low) * (255 / (high - low)), 0, 255)).astype(np.uint8)
        width, height = (max(round(longest_px * side / max(self.extent)), 1) for side in self.extent)
        picture = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
        picture = picture.resize((width, height), Image.Resampling.BILINEAR).convert("RGB")
        if heat_of is not None:
            if pixels.shape[2] == 3:
                picture = ImageEnhance.Color(picture).enhance(SATURATION_UNDER_HEAT)
            heat = Image.fromarray(self.heat[heat_of][number]).resize(picture.size, Image.Resampling.BILINEAR)
            heat.putpalette(HEAT_RGBA.tobytes(), "RGBA")
            picture.paste(heat := heat.convert("RGBA"), mask=heat)
        return picture


def _is_hounsfield(volume: Volume) -> bool:
    try:
        volume.check_intensities()
    except InputError:
        return False
    return True
