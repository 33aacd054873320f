"""CT-Searcher-AR: each fixation depends on the ones before it."""

from ctsearcher_jax.models.ct_searcher_ar.model import CTSearcherAR

__all__ = ["CTSearcherAR"]
