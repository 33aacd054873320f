"""Scanpath models: a grid of features in, scanpaths out."""

from ctsearcher_jax.config import ModelConfig
from ctsearcher_jax.models.base import Batch, Model, Objective, ParameterGroup, Paths, Signature
from ctsearcher_jax.models.ct_searcher import CTSearcher
from ctsearcher_jax.models.ct_searcher_ar import CTSearcherAR
from ctsearcher_jax.models.layers import Init

__all__ = [
    "Batch",
    "CTSearcher",
    "CTSearcherAR",
    "Init",
    "Model",
    "Objective",
    "ParameterGroup",
    "Paths",
    "Signature",
    "build_model",
]


def build_model(config: ModelConfig, signature: Signature, init: Init) -> Model:
    kinds = {kind.config_type: kind for kind in Model.__subclasses__()}
    return kinds[type(config)](config, signature, init)  # pyright: ignore[reportCallIssue]
