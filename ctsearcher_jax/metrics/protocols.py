"""A protocol is a frozen set of parameters for the same kernels, saved with the scores."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.metrics.ragged import Ragged
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry

# What the published protocols append to a short path: a millisecond in the corner.
FILLER = (1.0, 1.0, 1.0, 0.001)


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: str
    # The frame that the stored axes are stretched to. None keeps the volume's own extent, in RAS.
    canvas: tuple[int, int, int] | None = None
    index_base: int = 0
    scanmatch_bins: tuple[int, int, int] = (6, 4, 8)
    scanmatch_threshold: float = 3.5
    symbol_ms: int = 25
    # On a canvas SED's cells have a size; otherwise they divide each axis by 5.
    sed_cell_sizes: tuple[int, int, int] | None = None
    sed_strides: tuple[float, float, float] = (1, 5, 25)
    direction: Literal["angle", "spherical", "azimuth"] = "angle"
    padding: Literal["none", "multimatch", "all"] = "none"
    sequence_max_fixations: int | None = None
    sequence_by_default: bool = False
    # Saliency maps. The blur's sigma is a share of the grid's width.
    saliency_grid: tuple[int, int, int] = (32, 32, 32)
    blur_share: float = DEGREE_SHARE
    blur_truth: bool = True
    pool_readers: bool = False
    auc_levels: int | None = None
    distinct_negatives: bool = False

    @property
    def filler(self) -> tuple[float, ...]:
        return FILLER if self.canvas is None or self.canvas[2] > 1 else (1.0, 1.0, 0.0, FILLER[3])

    def label(self, geometries: Sequence[Geometry]) -> str:
        """The name to publish scores under: it tells whether distances were millimetres or voxels."""
        in_voxels = self.canvas is None and any(geometry.affine is None for geometry in geometries)
        return f"{self.name}-voxels" if in_voxels else self.name

    def diagonal(self, geometry: Geometry) -> float:
        return (geometry if self.canvas is None else Geometry(self.canvas)).diagonal


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("standard"),
        Protocol(
            "ct-searcher",
            canvas=(512, 512, 512),
            sed_cell_sizes=(102, 102, 102),
            sed_strides=(1, 2.5, 2.5),
            direction="spherical",
            padding="multimatch",
            blur_truth=False,
        ),
        Protocol(
            "gazexplain",
            canvas=(512, 384, 1),
            index_base=1,
            scanmatch_bins=(16, 12, 1),
            symbol_ms=50,
            sed_cell_sizes=(102, 76, 1),
            direction="azimuth",
            padding="all",
            sequence_max_fixations=16,
            sequence_by_default=True,
            saliency_grid=(512, 384, 1),
            blur_share=22.4 / 512,
            pool_readers=True,
            auc_levels=100,
            distinct_negatives=True,
        ),
    )
}


def find_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise InputError(f"there is no protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[protocol]


@dataclasses.dataclass(frozen=True, eq=False)
class Framed:
    """Scanpaths in a protocol's frame: rows of x, y, z and seconds on its canvas, or in RAS voxels."""

    fixations: Ragged
    geometries: Sequence[Geometry]
    protocol: Protocol

    @classmethod
    def of(cls, scanpaths: Sequence[Scanpath], protocol: Protocol) -> "Framed":
        fixations = Ragged.of([scanpath.fixations for scanpath in scanpaths])
        geometries = [scanpath.grid for scanpath in scanpaths]
        if protocol.canvas is None:
            fixations.values[:, :3] = np.concatenate([scanpath.ras_positions_vox for scanpath in scanpaths])
            return cls(fixations, [geometry.ras for geometry in geometries], protocol)
        shapes = np.array([geometry.shape for geometry in geometries])
        if protocol.canvas[2] == 1 and (shapes[:, 2] > 1).any():
            raise InputError(f"the {protocol.name} protocol is for images, of depth 1. Use standard for volumes.")
        stretch = fixations.spread(protocol.canvas / shapes) * (np.array(protocol.canvas) > 1)
        # Rounding undoes the last bit lost to the 0-based detour, which truncation would make a whole pixel.
        fixations.values[:, :3] = np.round(fixations.values[:, :3] + protocol.index_base, 10) * stretch
        return cls(fixations, geometries, protocol)

    def extended(self, lengths: Int[np.ndarray, "paths"]) -> "Framed":
        return dataclasses.replace(self, fixations=self.fixations.extended(lengths, self.protocol.filler))

    def cells(self, bins: Sequence[int], shift: int = 0) -> Int[np.ndarray, "total 3"]:
        """Each fixation's cell when the frame is divided into `bins`."""
        positions, canvas = self.fixations.values[:, :3] + shift, self.protocol.canvas
        if canvas is None:
            shapes = self.fixations.spread(np.array([geometry.shape for geometry in self.geometries]))
            scaled = (positions + 0.5) * bins / shapes
        else:
            scaled = np.trunc(positions) * bins / canvas
        return np.clip(scaled.astype(np.int64), 0, np.subtract(bins, 1))

    def scanmatch_symbols(self) -> Ragged:
        return self.fixations.holding((self.cells(self.protocol.scanmatch_bins) << (0, 8, 16)).sum(axis=1))

    def sed_symbols(self) -> Ragged:
        sizes = self.protocol.sed_cell_sizes
        cells = self.cells((5, 5, 5)) if sizes is None else np.trunc(self.fixations.values[:, :3]) // sizes
        return self.fixations.holding(np.floor(cells * self.protocol.sed_strides).sum(axis=1).astype(np.int64))

    def symbol_counts(self) -> Float[np.ndarray, "total"]:
        """Each duration in units of `symbol_ms`, from whole milliseconds, not yet rounded."""
        return np.trunc(np.round(self.fixations.values[:, 3] * 1000, 3)) / self.protocol.symbol_ms

    def in_lengths(self) -> Ragged:
        """The fixations where distances mean something: on the canvas, or in millimetres from voxel 0."""
        if self.protocol.canvas is not None:
            return self.fixations
        scaled = self.fixations.holding(self.fixations.values.copy())
        for index, geometry in enumerate(self.geometries):
            if geometry.affine is not None:
                scaled[index][:, :3] = geometry.in_mean_steps(self.fixations[index][:, :3]) @ geometry.affine[:3, :3].T
        return scaled
