"""Datasets as the trainer sees them: cases, splits, simulation and the input pipeline."""

from ctsearcher_jax.data.cases import Case, Dataset

__all__ = ["Case", "Dataset"]
