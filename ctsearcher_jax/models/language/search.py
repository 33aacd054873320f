"""Beam search over a batch of sentences, with cached keys. It ranks and stops as transformers does by default."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ctsearcher_jax.models.language.decoder import Keys, LanguageDecoder, Past
from ctsearcher_jax.models.language.tokens import PADDING

_NEVER = -1e9


class _Beams(NamedTuple):
    ids: Int[Array, "sentences beams tokens"]
    scores: Float[Array, "sentences beams"]

    def best(self, count: int) -> tuple["_Beams", Int[Array, "sentences count"]]:
        scores, order = lax.top_k(self.scores, count)
        return _Beams(jnp.take_along_axis(self.ids, order[..., None], axis=1), scores), order


class _Search(NamedTuple):
    length: Int[Array, ""]
    growing: _Beams  # Scored by their log probability,
    finished: _Beams  # and by that per token.
    can_improve: Bool[Array, "sentences"]
    cache: list[Keys]  # It is never reordered: a beam is told which of its slots to look at.
    forebears: Bool[Array, "sentences beams slots"]


def beam_search(
    decoder: LanguageDecoder, memory: Float[Array, "sentences cues width"], start: int, end: int, beams: int
) -> Int[Array, "sentences tokens"]:
    """From `start` up to `end` or the decoder's longest, then padding. One beam is greedy search."""
    sentences, longest, remembered = len(memory), decoder.config.max_tokens, decoder.remembered(memory)
    logits_of = decoder.head()

    def extend(search: _Search) -> _Search:
        length, growing = search.length, search.growing
        own_slots = jnp.arange(longest * beams) == (length - 1) * beams + jnp.arange(beams)[:, None]
        past = Past(search.cache, length - 1, search.forebears | own_slots)
        hidden, cache = decoder(growing.ids[:, :, length - 1], remembered, None, past)
        log_probs = jax.nn.log_softmax(logits_of(hidden))
        # Twice the beams, so that enough go on even if each has just ended.
        scores, choices = lax.top_k((growing.scores[..., None] + log_probs).reshape(sentences, -1), 2 * beams)
        parents, words = jnp.divmod(choices, log_probs.shape[-1])
        ids = jnp.take_along_axis(growing.ids, parents[..., None], axis=1).at[:, :, length].set(words)
        ends = (words == end) | (length == longest - 1)
        growing, order = _Beams(ids, jnp.where(ends, _NEVER, scores)).best(beams)
        counts = ends & (jnp.arange(2 * beams) < beams) & search.can_improve[:, None]
        ended = _Beams(ids, jnp.where(counts, scores / length, _NEVER))
        finished, _ = jax.tree.map(lambda *both: jnp.concatenate(both, axis=1), search.finished, ended).best(beams)
        can_improve = search.can_improve & (growing.scores[:, 0] / length > finished.scores[:, -1])
        forebears = jnp.take_along_axis(past.visible, jnp.take_along_axis(parents, order, axis=1)[..., None], axis=1)
        return _Search(length + 1, growing, finished, can_improve, cache, forebears)

    ids = jnp.full((sentences, beams, longest), PADDING, jnp.int32).at[:, :, 0].set(start)
    never = jnp.full((sentences, beams), _NEVER, jnp.float32)
    first = _Search(
        jnp.int32(1),
        _Beams(ids, never.at[:, 0].set(0)),
        _Beams(ids, never),
        jnp.ones(sentences, bool),
        decoder.empty_cache(sentences, beams),
        jnp.zeros((sentences, beams, longest * beams), bool),
    )
    last = lax.while_loop(lambda search: (search.length < longest) & search.can_improve.any(), extend, first)
    return last.finished.ids[:, 0]
