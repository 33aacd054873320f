"""Scanpaths made without looking at the volume, which show what a score is worth."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.evaluation.prior import SpatialPrior
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry


@dataclasses.dataclass(frozen=True)
class Reference:
    """Takes its length and durations from a training scanpath, and `place` says where its fixations go."""

    train: Sequence[Scanpath]
    place: Callable[[Scanpath, np.random.Generator], Float[np.ndarray, "n 3"]]
    density: SpatialPrior | None = None

    def sample(self, geometry: Geometry, name: str, count: int, rng: np.random.Generator) -> list[Scanpath]:
        scanpaths = []
        for number, index in enumerate(rng.integers(len(self.train), size=count)):
            template = self.train[index]
            positions = self.place(template, rng) * geometry.ras.shape - 0.5
            positions[:, 2] = geometry.ras.nearest_voxels(positions)[:, 2]  # Readers see whole slices.
            scanpaths.append(Scanpath.from_ras(positions, template.durations_s, geometry, name, str(number)))
        return scanpaths


def reference_rows(train: Sequence[Scanpath], prior: SpatialPrior) -> dict[str, Reference]:
    uniform, centre = SpatialPrior.uniform(prior.bins), prior.centre
    starts_at_top = np.mean([scanpath.ras_fractions[0, 2] for scanpath in train]) > 0.5

    def sweep(template: Scanpath, _: np.random.Generator) -> np.ndarray:
        heights = (np.arange(len(template)) + 0.5) / len(template)
        return np.column_stack([np.tile(centre[:2], (len(template), 1)), 1 - heights if starts_at_top else heights])

    return {
        "uniform": Reference(train, lambda template, rng: uniform.sample_fractions(len(template), rng), uniform),
        "spatial_prior": Reference(train, lambda template, rng: prior.sample_fractions(len(template), rng), prior),
        "slice_sweep": Reference(train, sweep),
        "other_case": Reference(train, lambda template, _: template.ras_fractions),
    }
