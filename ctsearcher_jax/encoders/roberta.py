"""RoBERTa (Liu et al. 2019), which embeds a task's words, with the table of its tensors in transformers."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from ctsearcher_jax.encoders import weights
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.models.layers import Init, LayerNorm, TransformerLayer, exact_gelu

_FIRST_POSITION, _HEAD_WIDTH = 2, 64
_DROPPED = re.compile(r"lm_head\.|pooler\.|embeddings\.position_ids")
_NAMES = (
    (r"^(word|position|token_type)s$", r"embeddings.\1_embeddings.weight"),
    (r"^norm", "embeddings.LayerNorm"),
    (r"^layers", "encoder.layer"),
    (r"self_attention\.output", "attention.output.dense"),
    (r"self_attention", "attention.self"),
    (r"self_norm", "attention.output.LayerNorm"),
    (r"mlp\.first", "intermediate.dense"),
    (r"mlp\.second", "output.dense"),
    (r"mlp_norm", "output.LayerNorm"),
    (r"\.(kernel|scale)$", ".weight"),
)


class Roberta(nnx.Module):
    def __init__(self, vocabulary: int, positions: int, width: int, depth: int, init: Init) -> None:
        self.words, self.positions, self.token_types = (
            init.normal(0.02, rows, width) for rows in (vocabulary, positions, 1)
        )
        self.norm = LayerNorm(width, init)
        self.layers = nnx.List(
            TransformerLayer(width, width // _HEAD_WIDTH, 4 * width, 0.0, init, activation=exact_gelu)
            for _ in range(depth)
        )

    @classmethod
    def pretrained(cls, tensors: Mapping[str, np.ndarray], dtype: Any) -> "Roberta":
        """Its sizes are the checkpoint's."""
        renamed = {name.removeprefix("roberta."): tensor for name, tensor in tensors.items()}
        used = {name: tensor for name, tensor in renamed.items() if not _DROPPED.match(name)}
        tables = [used.get(f"embeddings.{kind}_embeddings.weight") for kind in ("word", "position")]
        if tables[0] is None or tables[1] is None:
            raise InputError("these are not RoBERTa's weights: they have no word and position embeddings")
        depth = sum(name.endswith("intermediate.dense.bias") for name in used)
        network = cls(len(tables[0]), *tables[1].shape, depth, Init(None, dtype))  # pyright: ignore[reportCallIssue]
        weights.load_into(network, used, lambda name: weights.Source.renamed(name, _NAMES))
        return network

    def __call__(self, tokens: Int[Array, "batch tokens"]) -> Float[Array, "batch tokens width"]:
        places = self.positions.get_value()[_FIRST_POSITION : _FIRST_POSITION + tokens.shape[1]]
        x = self.norm(jnp.asarray(self.words.get_value())[tokens] + places + self.token_types.get_value())
        for layer in self.layers:
            x = layer(x, None)
        return x


def embed_sentence(source: str, sentence: str) -> Float[np.ndarray, "width"]:
    """The mean over its tokens. `source` is a hub repository, or a folder with its files."""
    import tokenizers

    with located(source):
        network = Roberta.pretrained(
            weights.read_tensors(weights.find_checkpoint(source, "model.safetensors")), jnp.float32
        )
        tokenizer = tokenizers.Tokenizer.from_str(weights.find_checkpoint(source, "tokenizer.json").read_text())
    tokens = np.array([tokenizer.encode(sentence).ids], np.int32)
    return np.asarray(jax.jit(Roberta.__call__)(network, tokens)[0].mean(axis=0))
