"""Encoders: a volume in, a grid of features out."""

import logging
from typing import Any

from ctsearcher_jax.config import RANDOM_WEIGHTS, EncoderConfig
from ctsearcher_jax.encoders.base import Encoder
from ctsearcher_jax.encoders.ct_vit import CTViT
from ctsearcher_jax.encoders.dinov2 import Dinov2
from ctsearcher_jax.encoders.features import FeatureCache, FeatureExtractor
from ctsearcher_jax.encoders.resnet import ResNet
from ctsearcher_jax.encoders.swin_unetr import SwinUNETR
from ctsearcher_jax.errors import located
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.layers import Init

__all__ = ["Encoder", "FeatureCache", "FeatureExtractor", "build_encoder", "load_encoder"]

_KINDS: dict[type, Any] = {kind.config_type: kind for kind in (SwinUNETR, CTViT, Dinov2, ResNet)}


def build_encoder(config: EncoderConfig, init: Init) -> Encoder:
    return _KINDS[type(config)](config, init)


def load_encoder(config: EncoderConfig, dtype: Any) -> Encoder:
    """The encoder with the weights that its config names."""
    if config.weights == RANDOM_WEIGHTS:
        logging.getLogger(__name__).info("The encoder has random weights, as the settings ask.")
        return build_encoder(config, Init(0, dtype))
    kind = _KINDS[type(config)]
    with located(config.weights):
        return kind.pretrained(
            config, weights.read_tensors(weights.find_checkpoint(config.weights, kind.hub_file)), dtype
        )
