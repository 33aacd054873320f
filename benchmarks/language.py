"""Our beam search beside transformers', on BLIP's text decoder at its published size with seeded weights.

    python benchmarks/language.py [SENTENCES]

Each side writes 32 sentences, or that many, of 20 tokens with 3 beams. Compilation is left out.
"""

import functools
import sys

import jax
import numpy as np
import torch
import transformers
from flax import nnx
from timing import alternate, print_table

from ctsearcher_jax.config import LanguageConfig
from ctsearcher_jax.models import Init, state
from ctsearcher_jax.models.language.decoder import LanguageDecoder
from ctsearcher_jax.models.language.search import beam_search
from ctsearcher_jax.runtime import WIDE_VECTORS, compute_dtype

SENTENCES, START, END = int((sys.argv[1:] or [32])[0]), 30522, 102
config, memory = LanguageConfig(), np.random.default_rng(0).normal(size=(SENTENCES, 2, 768)).astype(np.float32)
theirs = transformers.BlipTextLMHeadModel(transformers.BlipTextConfig(num_attention_heads=config.heads)).eval()
decoder = LanguageDecoder(theirs.config.vocab_size, config, Init(None, compute_dtype("auto")))
decoder.load({name: tensor.numpy() for name, tensor in theirs.state_dict().items()})
graph, variables = state.for_inference(decoder)
search = jax.jit(
    lambda variables, memory: beam_search(nnx.merge(graph, variables), memory, START, END, config.beams),
    compiler_options=WIDE_VECTORS,
)


def generate(network: torch.nn.Module) -> None:
    options = {"num_beams": config.beams, "max_length": config.max_tokens, "eos_token_id": END, "pad_token_id": 0}
    cues = torch.tensor(memory).to(network.dtype)
    network.generate(torch.full((SENTENCES, 1), START), encoder_hidden_states=cues, use_cache=True, **options)


halved = transformers.BlipTextLMHeadModel(theirs.config).eval().bfloat16()
seconds = alternate(
    {
        "ours": lambda: search(variables, memory).block_until_ready(),
        "transformers, float32": functools.partial(generate, theirs),
        "transformers, bfloat16": functools.partial(generate, halved),
    },
    rounds=3,
)
print_table(
    ["Beam search", "Seconds", "Ratio"], [[name, each, each / seconds["ours"]] for name, each in seconds.items()]
)
