"""Scanpath similarity, saliency and reading behaviour. Definitions are in docs/metrics.md."""

from ctsearcher_jax.metrics.pairs import PAIR_METRICS, score_pairs
from ctsearcher_jax.metrics.protocols import PROTOCOLS, Protocol
from ctsearcher_jax.metrics.simplify import simplify

__all__ = ["PAIR_METRICS", "PROTOCOLS", "Protocol", "score_pairs", "simplify"]
