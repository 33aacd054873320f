"""What the Gazeformers and GazeXplain share: an encoder of cells, a task's embedding, and a parallel decoder."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from ctsearcher_jax.config import RANDOM_WEIGHTS, GazeformerSizes, TrunkSizes
from ctsearcher_jax.models.base import Signature, on_cells
from ctsearcher_jax.models.detr import DecoderLayer, EncoderLayer, Stack
from ctsearcher_jax.models.language.text_encoder import embed_sentences
from ctsearcher_jax.models.layers import Dense, Init, Seeds, dropout, fork, sinusoidal_encoding

TASK_WIDTH = 768


class Trunk(nnx.Module):
    def __init__(self, config: TrunkSizes, signature: Signature, init: Init, task_width: int | None = None) -> None:
        """Without `task_width`, there is one task, whose embedding is frozen and stored with the model."""
        self.config, self.grid = config, signature.cells_within(config.cells)
        width = config.width
        self.input_projection = Dense(signature.channels, width, init)
        self.encoder = Stack(EncoderLayer, config.encoder_layers, config, config.dropouts[0], init)
        self.memory_projection = Dense(width, width, init)
        self.task = None if task_width else nnx.Variable(init.normal(1.0, TASK_WIDTH).get_value())
        self.task_projection = Dense(task_width or TASK_WIDTH, width, init)
        self.step_codes = init.normal(1.0, 1, config.max_fixations, width)
        self.decoder = Stack(DecoderLayer, config.decoder_layers, config, config.dropouts[1], init)

    def embed_task(self, config: GazeformerSizes) -> None:
        if self.task is not None and config.text_weights != RANDOM_WEIGHTS:
            self.task.set_value(embed_sentences(config.text_weights, [config.task])[0])

    @property
    def cell_codes(self) -> Float[np.ndarray, "cells width"]:
        return sinusoidal_encoding(self.grid, self.config.width)

    def remember(
        self, features: ArrayLike, seeds: Seeds, tasks: Array | None = None
    ) -> tuple[Float[Array, "batch cells width"], Float[Array, "*tasks width"]]:
        """The cells' memory, and the task's vector."""
        tokens = self.input_projection(on_cells(features, self.grid))
        encoded = self.encoder(tokens, fork(seeds, 0), self.cell_codes, None)
        given = tasks if self.task is None else jax.lax.stop_gradient(self.task.get_value())
        return self.memory_projection(encoded), self.task_projection(jnp.asarray(given))

    def decode(
        self, memory: Float[Array, "batch cells width"], seeds: Seeds, start: Array | float = 0.0
    ) -> Float[Array, "batch steps width"]:
        codes = self.step_codes.get_value()
        inputs = jnp.zeros((len(memory), *codes.shape[1:])).at[:, 0].set(start)
        decoded = self.decoder(inputs, fork(seeds, 1), codes, memory, self.cell_codes)
        return dropout(decoded, self.config.dropouts[2], fork(seeds, 2))
