"""Batches for one host. A step's batch follows from the seed and the step alone, so a run resumes anywhere."""

import dataclasses
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import grain
import jax
import numpy as np

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.data.cases import Case
from ctsearcher_jax.data.inputs import GlanceLoader
from ctsearcher_jax.models import Batch, Paths
from ctsearcher_jax.scanpath import Scanpath


def jittered(scanpath: Scanpath, degrees: float, rng: np.random.Generator) -> Scanpath:
    """With Gaussian noise within the axial plane, which is as wide in millimetres along x as along y."""
    if not degrees:
        return scanpath
    grid = scanpath.grid.ras
    spread = degrees * DEGREE_SHARE * grid.shape[0] * grid.spacing[0] / grid.spacing * (1, 1, 0)
    positions = np.clip(rng.normal(scanpath.ras_positions_vox, spread), -0.5, np.subtract(grid.shape, 0.5))
    return scanpath.moved(scanpath.grid.positions_from_ras(positions), scanpath.grid)


@dataclasses.dataclass(frozen=True)
class Batcher:
    loaders: Mapping[str, Callable[[Case], np.ndarray]]  # One for each of the model's inputs.
    batch_size: int
    slots: int  # Scanpaths per volume.
    steps: int
    readers: tuple[str, ...]
    jitter_deg: float = 0.0
    glances: GlanceLoader | None = None

    def _example(self, case: Case, scanpaths: Sequence[Scanpath], seed: int) -> Batch:
        inputs = {name: load(case) for name, load in self.loaders.items()}
        inputs["shape"] = np.array(case.geometry.ras.shape, np.int32)
        paths = Paths.of(scanpaths, self.slots, self.steps, self.readers)
        glances = self.glances(case, np.random.default_rng(seed)) if self.glances else None
        return Batch(inputs, paths, np.array(seed, np.uint32), glances)

    def _batches(self, example: Callable[[int], Batch], first_step: int, end_step: int) -> Generator[Batch]:
        share = self.batch_size // jax.process_count()

        def batch(step: int) -> Any:
            first = step * self.batch_size + jax.process_index() * share
            return jax.tree.map(lambda *rows: np.stack(rows), *map(example, range(first, first + share)))

        batches = grain.MapDataset.range(first_step, end_step).map(batch)
        iterator = iter(batches.to_iter_dataset(grain.ReadOptions(num_threads=2, prefetch_buffer_size=2)))
        try:
            yield from iterator
        finally:
            iterator.close()

    def training(self, cases: Sequence[Case], seed: int, first_step: int, end_step: int) -> Generator[Batch]:
        order = grain.MapDataset.range(len(cases)).shuffle(seed=seed).repeat()

        def example(position: int) -> Batch:
            case, rng = cases[order[position] or 0], np.random.default_rng([seed, position])
            chosen = np.sort(rng.permutation(len(case.scanpaths))[: self.slots])
            scanpaths = [jittered(case.scanpaths[index], self.jitter_deg, rng) for index in chosen]
            return self._example(case, scanpaths, int(rng.integers(2**32)))

        return self._batches(example, first_step, end_step)

    def once(self, cases: Sequence[Case]) -> Generator[Batch]:
        """Every scanpath exactly once. The last batch is filled with examples that hold none."""
        examples = [
            (case, case.scanpaths[start : start + self.slots])
            for case in cases
            for start in range(0, len(case.scanpaths), self.slots)
        ]
        examples += [(cases[0], ())] * (-len(examples) % self.batch_size)
        return self._batches(
            lambda position: self._example(*examples[position], position), 0, len(examples) // self.batch_size
        )
