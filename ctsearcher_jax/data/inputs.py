"""How a model's named inputs are got for a case: from the cache, or made on demand."""

import functools
import math
import threading
from collections.abc import Callable, Sequence

import numpy as np
from etils.epath import Path

from ctsearcher_jax import hosts
from ctsearcher_jax.cores import map_on_cores
from ctsearcher_jax.data.cases import Case
from ctsearcher_jax.encoders import Encoder, FeatureCache, FeatureExtractor
from ctsearcher_jax.errors import located
from ctsearcher_jax.models.base import Glances
from ctsearcher_jax.models.language.texts import PROMPT_INPUTS, Texts
from ctsearcher_jax.scanpath import Scanpath

Loader = Callable[[Case], np.ndarray]
GlanceLoader = Callable[[Case, np.random.Generator], Glances]
# A larger volume fills the cores with its own windows.
_SMALL_VOXELS = 2**20
_FINE_BYTES_KEPT = 2**31


def _extract(cache: FeatureCache, cases: Sequence[Case]) -> None:
    with hosts.progress(cases, "Extracting features", unit="volume") as bar:

        def extract(case: Case) -> None:
            with located(case.name):
                cache.add(case.volume_digest, case.read_volume())
            bar.update()

        are_small = max(math.prod(case.geometry.shape) for case in cases) <= _SMALL_VOXELS
        extract(cases[0])  # Alone, since it compiles.
        list((map_on_cores if are_small else map)(extract, cases[1:]))


def _cached_features(encoder: Encoder, cases: Sequence[Case], cache_dir: Path) -> Loader:
    """The hosts share out the volumes that the cache lacks."""
    cache = FeatureCache(cache_dir / "features", encoder)
    distinct = list({case.volume_digest: case for case in cases}.values())
    if missing := [case for case in hosts.share(distinct) if case.volume_digest not in cache]:
        _extract(cache, missing)
    hosts.wait_until(lambda: all(case.volume_digest in cache for case in distinct))
    return lambda case: cache[case.volume_digest]


def _prepared_voxels(encoder: Encoder, *_: object) -> Loader:
    return lambda case: encoder.prepare(case.read_volume().to_ras())


def _fine_features(encoder: Encoder, *_: object) -> Loader:
    """Too large to cache on disk, at 150 MB a scan. The latest stay in memory, which holds a small dataset whole."""
    extractor, signature, lock = FeatureExtractor(encoder), encoder.signature(), threading.Lock()

    @functools.lru_cache(_FINE_BYTES_KEPT // (2 * signature.fine_channels * math.prod(signature.fine_grid or ())))
    def load(case: Case) -> np.ndarray:
        with lock:  # One volume's windows fill the cores.
            return extractor.fine(case.read_volume())

    return load


def input_loaders(
    names: Sequence[str], encoder: Encoder, cases: Sequence[Case], cache_dir: Path, texts: Texts
) -> dict[str, Loader]:
    def prompts(name: str) -> Loader:
        return lambda case: texts.prompt_inputs(case.task)[name]

    makers = {"features": _cached_features, "fine_features": _fine_features, "voxels": _prepared_voxels}
    return {name: prompts(name) if name in PROMPT_INPUTS else makers[name](encoder, cases, cache_dir) for name in names}


def glance_loader(texts: Texts) -> GlanceLoader | None:
    """A volume's foveae stay in memory, at 300 bytes a fixation, so that it is read once."""

    @functools.cache
    def told(case: Case) -> tuple[list[Scanpath], list[np.ndarray]]:
        scanpaths = [each for each in case.scanpaths if each.sentences]
        return scanpaths, texts.foveae(case.read_volume, scanpaths)

    return (lambda case, rng: texts.drawn(*told(case), rng)) if texts.config.language.enabled else None
