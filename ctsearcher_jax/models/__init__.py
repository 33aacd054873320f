"""Scanpath models: a grid of features in, scanpaths out."""

from ctsearcher_jax.config import ModelConfig
from ctsearcher_jax.models.base import Batch, Model, Objective, ParameterGroup, Paths, Signature
from ctsearcher_jax.models.baselines.gazeformer import Gazeformer
from ctsearcher_jax.models.baselines.gazeformer_isp import GazeformerISP
from ctsearcher_jax.models.baselines.hat import HAT
from ctsearcher_jax.models.baselines.pathgan import PathGAN
from ctsearcher_jax.models.ct_searcher import CTSearcher
from ctsearcher_jax.models.ct_searcher_ar import CTSearcherAR
from ctsearcher_jax.models.gazexplain import GazeXplain
from ctsearcher_jax.models.language.explained import Explained
from ctsearcher_jax.models.layers import Init
from ctsearcher_jax.settings import descendants

__all__ = [
    "HAT",
    "Batch",
    "CTSearcher",
    "CTSearcherAR",
    "Explained",
    "GazeXplain",
    "Gazeformer",
    "GazeformerISP",
    "Init",
    "Model",
    "Objective",
    "ParameterGroup",
    "PathGAN",
    "Paths",
    "Signature",
    "build_model",
]


def build_model(config: ModelConfig, signature: Signature, init: Init) -> Model:
    kinds = {kind.config_type: kind for kind in descendants(Model) if "config_type" in vars(kind)}
    model = kinds[type(config)](config, signature, init)  # pyright: ignore[reportCallIssue]
    return Explained(model, signature, init) if config.language.enabled else model
