"""BLIP's text decoder (Li et al. 2022): a causal BERT that attends to a few tokens of memory in every layer."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ctsearcher_jax.config import TextConfig
from ctsearcher_jax.models import state, weights
from ctsearcher_jax.models.language.text_encoder import BERT_NAMES, WORDS, TextLayers, plain_tensors
from ctsearcher_jax.models.layers import Attention, Dense, Init, LayerNorm, Seeds, exact_gelu, fork
from ctsearcher_jax.models.matmul import matmul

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


class Keys(NamedTuple):
    """One layer's keys and values."""

    keys: Float[Array, "rows tokens heads depth"]
    values: Float[Array, "rows tokens heads depth"]

    @classmethod
    def of(cls, attention: Attention, x: Float[Array, "rows tokens width"]) -> "Keys":
        return cls(*(each(x).reshape(*x.shape[:2], attention.heads, -1) for each in (attention.key, attention.value)))


def _attend(attention: Attention, x: Array, known: Keys, visible: Array | bool = True) -> Array:
    """A sentence is too short to gain from the kernels in attention.py."""
    query = attention.query(x).reshape(len(known.keys), -1, *known.keys.shape[2:])
    scores = jnp.einsum("rqhd,rkhd->rhqk", query, known.keys, precision="highest") / math.sqrt(query.shape[-1])
    attended = jax.nn.softmax(jnp.where(visible, scores, -1e30))
    return attention.output(jnp.einsum("rhqk,rkhd->rqhd", attended, known.values, precision="highest").reshape(x.shape))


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

    def empty_cache(self, rows: int) -> list[Keys]:
        sizes = self.config
        return [Keys(*jnp.zeros((2, rows, sizes.max_tokens, sizes.heads, sizes.width // sizes.heads)))] * sizes.layers

    def __call__(
        self,
        ids: Int[Array, "rows tokens"],
        memory: list[Keys],
        seeds: Seeds = None,
        cache: list[Keys] | None = None,
        first: Any = 0,
    ) -> tuple[Float[Array, "rows tokens width"], list[Keys]]:
        """Hidden states and the new cache. With a cache, `ids` go on from place `first`.

        Neighbouring rows may share a row of memory, as beams do.
        """
        x, caches = self.embed(ids, first), []
        for index, layer in enumerate(self.layers):
            assert layer.cross_attention is not None and layer.cross_norm is not None
            known, own_seeds = Keys.of(layer.self_attention, x), fork(seeds, index)
            if cache is not None:
                known = jax.tree.map(
                    lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, first, 1), cache[index], known
                )
            visible = jnp.arange(known.keys.shape[1]) <= first + jnp.arange(ids.shape[1])[:, None]
            x = layer.self_norm(x + layer.dropped(_attend(layer.self_attention, x, known, visible), own_seeds, 0))
            x = layer.cross_norm(x + layer.dropped(_attend(layer.cross_attention, x, memory[index]), own_seeds, 1))
            x = layer.feed_forward(x, own_seeds)
            caches.append(known)
        return x, caches

    def logits(self, hidden: Float[Array, "*rows width"]) -> Float[Array, "*rows words"]:
        """The output matrix is the word embeddings."""
        scores: Any = matmul(
            self.head_norm(exact_gelu(self.head_dense(hidden))), jnp.asarray(self.words.get_value()).T, self.dtype
        )
        return scores + self.head_bias.get_value()
