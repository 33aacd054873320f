"""BLIP's text decoder (Li et al. 2022): a causal BERT that attends to a few tokens of memory in every layer."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ctsearcher_jax.config import TextConfig
from ctsearcher_jax.models import state, weights
from ctsearcher_jax.models.language.text_encoder import BERT_NAMES, WORDS, TextLayers, plain_tensors
from ctsearcher_jax.models.layers import Attention, Dense, Init, LayerNorm, Seeds, exact_gelu, fork
from ctsearcher_jax.models.matmul import matmul, product

_EPSILON = 1e-12
_BERT_START = 101  # [CLS], from which BLIP's two further tokens start.
_NAMES = (
    (r"^head_dense", "cls.predictions.transform.dense"),
    (r"^head_norm", "cls.predictions.transform.LayerNorm"),
    (r"^head_bias", "cls.predictions.bias"),
    *BERT_NAMES,
)
# BLIP's image encoder, BERT's second task, and copies of tied tensors.
_DROPPED = re.compile(r"vision_model\.|cls\.seq_relationship\.|cls\.predictions\.decoder\.")


def _by_heads(x: Float[Array, "rows tokens width"], heads: int) -> Float[Array, "rows heads tokens depth"]:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


class Keys(NamedTuple):
    """One layer's keys and values, in the compute type."""

    keys: Float[Array, "rows heads slots depth"]
    values: Float[Array, "rows heads slots depth"]

    @classmethod
    def of(cls, attention: Attention, x: Float[Array, "rows tokens width"]) -> "Keys":
        projections = attention.key(x), attention.value(x)
        return cls(*(_by_heads(each, attention.heads).astype(attention.dtype) for each in projections))


class Past(NamedTuple):
    """For tokens that are alternatives at one place of their sentence, as beams are."""

    cache: list[Keys]  # With a slot for each alternative at each place.
    place: Int[Array, ""]
    visible: Bool[Array, "rows tokens slots"]  # Each one's own slot, and those of its forebears.


def _attend(attention: Attention, x: Array, known: Keys, visible: Any = True) -> Array:
    """A sentence is too short to gain from the kernels in attention.py."""
    query = _by_heads(attention.query(x), attention.heads)
    scores = product("rhqd,rhkd->rhqk", query, known.keys, attention.dtype) / math.sqrt(query.shape[-1])
    attended = product(
        "rhqk,rhkd->rhqd", jax.nn.softmax(jnp.where(visible, scores, -1e30)), known.values, attention.dtype
    )
    return attention.output(attended.swapaxes(1, 2).reshape(x.shape))


class LanguageDecoder(TextLayers):
    def __init__(self, num_words: int, config: TextConfig, init: Init) -> None:
        super().__init__(num_words, config.max_tokens, config, init, _EPSILON, decoder=True)
        self.head_dense, self.head_norm = (
            Dense(config.width, config.width, init),
            LayerNorm(config.width, init, _EPSILON),
        )
        self.head_bias, self.config, self.dtype = init.constant(0, num_words), config, init.dtype

    def load(self, tensors: Mapping[str, np.ndarray]) -> None:
        """From BLIP's captioner or its text decoder alone, or from BERT, which leaves cross-attention as it is."""

        def source_of(name: str) -> weights.Source:
            return weights.Source.renamed(name, _NAMES)

        renamed = {name.removeprefix("text_decoder."): tensor for name, tensor in tensors.items()}
        if "cls.predictions.decoder.bias" in renamed:
            renamed.setdefault("cls.predictions.bias", renamed["cls.predictions.decoder.bias"])
        wanted = {name: tensor for name, tensor in renamed.items() if not _DROPPED.match(name)}
        used = plain_tensors(wanted, 0, self.config.max_tokens)
        if "bert.embeddings.token_type_embeddings.weight" in tensors:
            used |= {source_of(name).name: array.T for name, array in state.arrays_of(self).items() if "cross_" in name}
            for name in {WORDS, "cls.predictions.bias"} & used.keys():
                used[name] = np.concatenate([used[name], used[name][[_BERT_START] * 2]])
        weights.load_into(self, used, source_of)

    def remembered(self, memory: Float[Array, "sentences cues width"]) -> list[Keys]:
        return [Keys.of(layer.cross_attention, memory) for layer in self.layers]  # pyright: ignore[reportArgumentType]

    def empty_cache(self, rows: int, alternatives: int) -> list[Keys]:
        sizes = self.config
        empty = jnp.zeros((rows, sizes.heads, sizes.max_tokens * alternatives, sizes.width // sizes.heads), self.dtype)
        return [Keys(empty, empty)] * sizes.layers

    def __call__(
        self, ids: Int[Array, "rows tokens"], memory: list[Keys], seeds: Seeds = None, past: Past | None = None
    ) -> tuple[Float[Array, "rows tokens width"], list[Keys]]:
        """Hidden states and the new cache. Without a `past`, each row is a sentence from its start."""
        x, caches = self.embed(ids, None if past is None else past.place), []
        visible = np.tri(ids.shape[1], dtype=bool) if past is None else past.visible[:, None]
        for index, layer in enumerate(self.layers):
            assert layer.cross_attention is not None and layer.cross_norm is not None
            known, own_seeds = Keys.of(layer.self_attention, x), fork(seeds, index)
            if past is not None:
                pairs = zip(past.cache[index], known, strict=True)
                known = Keys(
                    *(jax.lax.dynamic_update_slice_in_dim(*pair, past.place * ids.shape[1], 2) for pair in pairs)
                )
            x = layer.self_norm(x + layer.dropped(_attend(layer.self_attention, x, known, visible), own_seeds, 0))
            x = layer.cross_norm(x + layer.dropped(_attend(layer.cross_attention, x, memory[index]), own_seeds, 1))
            x = layer.feed_forward(x, own_seeds)
            caches.append(known)
        return x, caches

    def head(self) -> Callable[[Float[Array, "*rows width"]], Float[Array, "*rows words"]]:
        """From hidden states to logits. Its matrix is the word embeddings, turned once for a whole search."""
        matrix = jnp.asarray(self.words.get_value()).T

        def logits(hidden: Array) -> Array:
            scores: Any = matmul(self.head_norm(exact_gelu(self.head_dense(hidden))), matrix, self.dtype)
            return scores + self.head_bias.get_value()

        return logits
