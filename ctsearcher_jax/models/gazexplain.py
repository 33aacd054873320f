"""GazeXplain's encoder and attention decoder (Chen et al. 2024). Its language decoder is in language/."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import ArrayLike

from ctsearcher_jax.config import RANDOM_WEIGHTS, GazeXplainConfig
from ctsearcher_jax.errors import located
from ctsearcher_jax.models.base import Cells, ParameterGroup, Signature
from ctsearcher_jax.models.language.text_encoder import TextEncoder
from ctsearcher_jax.models.layers import Dense, Init, Seeds, dropout, fork
from ctsearcher_jax.models.trunk import Trunk
from ctsearcher_jax.models.variant_maps import MapHead, VariantModel, Variants


def _is_text_layer(path: tuple[Any, ...], _: Any) -> bool:
    return "text_encoder" in path and path[-1] not in ("words", "positions")


class GazeXplain(VariantModel):
    """A variant is a prompt: the question with one of the answers that its viewers gave."""

    config_type = GazeXplainConfig
    input_names = ("features", "prompts", "prompt_of_reader")

    def __init__(self, config: GazeXplainConfig, signature: Signature, init: Init) -> None:
        self.config, width, text = config, config.width, config.text
        self.trunk = Trunk(config, signature, init, task_width=text.width)
        self.grid = self.trunk.grid
        self.cell_sizes = self.grid, width, text.width
        self.text_encoder = TextEncoder(signature.vocabulary.task_words, text, init)
        self.pooler, self.joint = Dense(text.width, text.width, init), Dense(2 * width, width, init)
        self.map_head = MapHead(width, config.heads, init)
        self.stop_head, self.duration_head = Dense(width, 1, init, gain=0.1), Dense(width, 2, init, gain=0.1)
        self.stop_head.bias = init.constant(-math.log(config.max_fixations), 1)

    @property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        """A pretrained text encoder learns more slowly, and keeps its embeddings."""
        if self.config.text.weights == RANDOM_WEIGHTS:
            return (ParameterGroup(),)
        others = ParameterGroup(nnx.Not(nnx.PathContains("text_encoder")))
        return others, ParameterGroup(_is_text_layer, self.config.text_rate_scale)

    def load_pretrained(self) -> None:
        if (source := self.config.text.weights) != RANDOM_WEIGHTS:
            with located(source):
                self.text_encoder.load_published(source)

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Variants:
        return self.encode_cells(inputs, seeds)[0]

    def encode_cells(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> tuple[Variants, Cells]:
        prompts, of_reader, shape = (jnp.asarray(inputs[name]) for name in ("prompts", "prompt_of_reader", "shape"))
        (batch, count, _), ids = prompts.shape, prompts.reshape(-1, prompts.shape[-1])
        tasks = jnp.tanh(self.pooler(self.text_encoder(jnp.maximum(ids, 0), ids >= 0)[:, 0]))
        memory, projected = self.trunk.remember(inputs["features"], seeds, tasks)
        seeds = None if seeds is None else jnp.repeat(seeds, count)
        both = jnp.concatenate(jnp.broadcast_arrays(jnp.repeat(memory, count, axis=0), projected[:, None]), axis=-1)
        joint = dropout(jax.nn.relu(self.joint(both)), self.config.dropouts[1], fork(seeds, 3))
        decoded = self.trunk.decode(joint, seeds)
        logits = self.map_head(decoded, self.trunk.step_codes.get_value(), joint + self.trunk.cell_codes)
        maps = Variants.of(logits, self.stop_head(decoded)[..., 0], self.duration_head(decoded), shape, of_reader)
        return maps, Cells(memory, jnp.take_along_axis(tasks.reshape(batch, count, -1), of_reader[..., None], axis=1))
