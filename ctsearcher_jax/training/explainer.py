"""Gives each fixation of a scanpath the sentence of a trained language decoder."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ctsearcher_jax.models import voxel_maps
from ctsearcher_jax.models.base import Glances, Paths
from ctsearcher_jax.models.language.texts import Texts
from ctsearcher_jax.scanpath import Scanpath, dealt
from ctsearcher_jax.volume import Volume

NOT_A_DIAGNOSIS = "The sentences are a model's description of where the gaze lies. They are not a diagnosis."
LABELLED_BY = "a language decoder (model-labelled: it describes gaze, and is not a diagnosis)"


def explained(
    search: Callable[[Glances], Any],
    texts: Texts,
    grid: tuple[int, ...],
    read_volume: Callable[[], Volume],
    scanpaths: Sequence[Scanpath],
    readers: Sequence[str | None],
) -> list[Scanpath]:
    """`search` is the compiled beam search on one volume. Fixations that look alike to it are decoded once."""
    lengths = list(map(len, scanpaths))
    if not sum(lengths):
        return list(scanpaths)
    positions = np.concatenate([each.ras_positions_vox for each in scanpaths]).astype(np.float32)
    foveae, ras = np.concatenate(texts.foveae(read_volume, scanpaths)), scanpaths[0].grid.ras
    indices = np.repeat([Paths.reader_index(reader, texts.readers) for reader in readers], lengths).astype(np.int32)
    cells = voxel_maps.bin_of_voxel(ras.nearest_voxels(positions), np.array(ras.shape), np.array(grid))
    _, distinct, repeated = np.unique(np.column_stack([cells, indices, foveae]), True, True, axis=0)
    at_once = 32 if len(distinct) <= 64 else 128  # Few sizes to compile, and each step reads all the weights.
    found = [
        search(Glances(positions[None, rows, None], foveae[None, rows, None], indices[None, rows]))
        for rows in np.resize(distinct, (-(-len(distinct) // at_once), at_once))
    ]
    sentences = texts.tokenizers.sentences(np.concatenate([np.asarray(ids)[0, :, 0] for ids in found]))
    return dealt((sentences[index] for index in repeated.ravel()), scanpaths)
