"""BERT-like encoders, with the table of their tensors in transformers: RoBERTa for tasks, MiniLM for sentences."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from ctsearcher_jax import files
from ctsearcher_jax.config import TextConfig
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.language import tokens
from ctsearcher_jax.models.layers import Init, LayerNorm, TransformerLayer, exact_gelu

BERT_NAMES = (
    (r"^(word|position)s$", r"embeddings.\1_embeddings.weight"),
    (r"^norm", "embeddings.LayerNorm"),
    (r"^layers", "encoder.layer"),
    (r"self_attention\.output", "attention.output.dense"),
    (r"cross_attention\.output", "crossattention.output.dense"),
    (r"self_attention", "attention.self"),
    (r"cross_attention", "crossattention.self"),
    (r"self_norm", "attention.output.LayerNorm"),
    (r"cross_norm", "crossattention.output.LayerNorm"),
    (r"mlp\.first", "intermediate.dense"),
    (r"mlp\.second", "output.dense"),
    (r"mlp_norm", "output.LayerNorm"),
    (r"\.(kernel|scale)$", ".weight"),
)
WORDS, POSITIONS = "embeddings.word_embeddings.weight", "embeddings.position_embeddings.weight"
_DROPPED = re.compile(r"lm_head\.|pooler\.|embeddings\.position_ids")
_FIRST_POSITIONS: dict[Any, int] = {"bert": 0, "roberta": 2}
_SENTENCES_AT_ONCE = 64


def published_config(source: str, heads: int | None = None) -> dict[str, Any]:
    """The number of heads is the one size that the tensors' shapes do not check."""
    config = files.read_json(weights.find_beside(source, "config.json"))
    config = config.get("text_config", config)
    if heads is not None and config.get("num_attention_heads") != heads:
        raise InputError(f"it has {config.get('num_attention_heads')} heads, but the settings say {heads}")
    return config


def _encoder_config(source: str, heads: int | None = None) -> dict[str, Any]:
    config = published_config(source, heads)
    if (kind := config.get("model_type")) not in _FIRST_POSITIONS:
        raise InputError(f"this is a {kind} model, not a BERT or a RoBERTa")
    return config


def plain_tensors(tensors: Mapping[str, np.ndarray], first_position: int, positions: int) -> dict[str, np.ndarray]:
    """Without the architecture's prefix, and with the one token type that we use added to the positions."""
    rules = (r"^(roberta|bert)\.", ""), (r"\.gamma$", ".weight"), (r"\.beta$", ".bias")
    renamed = {weights.Source.renamed(name, rules).name: tensor for name, tensor in tensors.items()}
    used = {name: tensor for name, tensor in renamed.items() if not _DROPPED.match(name)}
    if WORDS not in used or POSITIONS not in used:
        raise InputError("these are not a text model's weights: they have no word and position embeddings")
    token_type = used.pop("embeddings.token_type_embeddings.weight", np.zeros(1, np.float32))[0]
    return used | {POSITIONS: used[POSITIONS][first_position : first_position + positions] + token_type}


class TextLayers(nnx.Module):
    """Embeddings and post-norm layers, as the encoder and the decoder both have them."""

    def __init__(
        self, num_words: int, positions: int, sizes: Any, init: Init, epsilon: float, decoder: bool = False
    ) -> None:
        """`sizes` has width, heads and layers."""
        width, self.heads = sizes.width, sizes.heads
        self.words, self.positions = (init.normal(0.02, rows, width) for rows in (num_words, positions))
        self.norm = LayerNorm(width, init, epsilon)
        self.layers = nnx.List(
            TransformerLayer(width, sizes.heads, 4 * width, sizes.dropout, init, decoder, exact_gelu, epsilon)
            for _ in range(sizes.layers)
        )

    def embed(self, ids: Int[Array, "rows tokens"], place: Any = None) -> Float[Array, "rows tokens width"]:
        """Tokens follow one another, unless all are at one `place`."""
        places = jnp.asarray(self.positions.get_value())[slice(ids.shape[1]) if place is None else place]
        return self.norm(jnp.asarray(self.words.get_value())[ids] + places)


class TextEncoder(TextLayers):
    def __init__(self, num_words: int, sizes: Any, init: Init, epsilon: float = 1e-5) -> None:
        super().__init__(num_words, sizes.max_tokens, sizes, init, epsilon)

    def load_published(self, source: str) -> None:
        kind = _encoder_config(source, self.heads)["model_type"]
        used = plain_tensors(weights.fetch_tensors(source), _FIRST_POSITIONS[kind], len(self.positions.get_value()))
        weights.load_into(self, used, lambda name: weights.Source.renamed(name, BERT_NAMES))

    def __call__(
        self, ids: Int[Array, "rows tokens"], is_token: Bool[Array, "rows tokens"]
    ) -> Float[Array, "rows tokens width"]:
        x = self.embed(ids)
        for layer in self.layers:
            x = layer.feed_forward(layer.self_norm(x + layer.self_attention(x, x, key_mask=is_token)), None)
        return x


def embed_sentences(source: str, sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
    """The mean over each one's tokens. `source` is a hub repository, or a folder with its files."""
    with located(source):
        config = _encoder_config(source)
        tokenizer = tokens.published(source)
        longest = min(max(len(each.ids) for each in tokenizer.encode_batch(list(sentences))), 128)
        shape = {"width": "hidden_size", "heads": "num_attention_heads", "layers": "num_hidden_layers"}
        sizes = TextConfig(weights=source, max_tokens=longest, **{ours: config[key] for ours, key in shape.items()})
        network = TextEncoder(config["vocab_size"], sizes, Init(None), config["layer_norm_eps"])
        network.load_published(source)
    ids, at_once = tokens.padded_ids(tokenizer, sentences, longest), min(len(sentences), _SENTENCES_AT_ONCE)

    @jax.jit
    def embed(network: TextEncoder, ids: Array) -> Array:
        return network(jnp.maximum(ids, 0), ids >= 0).mean(axis=1, where=ids[..., None] >= 0)

    network = jax.device_put(network)
    chunks = np.resize(ids, (-(-len(ids) // at_once), at_once, longest))
    return np.concatenate([embed(network, chunk) for chunk in chunks])[: len(ids)]
