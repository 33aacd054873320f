"""What Gazeformer and GazeformerISP share: an encoder of cells, a task's embedding, and a parallel decoder."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from ctsearcher_jax.config import RANDOM_WEIGHTS, GazeformerSizes
from ctsearcher_jax.models.base import Signature, on_cells
from ctsearcher_jax.models.detr import DecoderLayer, EncoderLayer, Stack
from ctsearcher_jax.models.layers import Dense, Init, Seeds, dropout, fork, sinusoidal_encoding

TASK_WIDTH = 768


class Trunk(nnx.Module):
    def __init__(self, config: GazeformerSizes, signature: Signature, init: Init) -> None:
        self.config, self.grid = config, signature.cells_within(config.cells)
        width = config.width
        self.input_projection = Dense(signature.channels, width, init)
        self.encoder = Stack(EncoderLayer, config.encoder_layers, config, config.dropouts[0], init)
        self.memory_projection = Dense(width, width, init)
        self.task = nnx.Variable(init.normal(1.0, TASK_WIDTH).get_value())  # Frozen, and stored with the model.
        self.task_projection = Dense(TASK_WIDTH, width, init)
        self.step_codes = init.normal(1.0, 1, config.max_fixations, width)
        self.decoder = Stack(DecoderLayer, config.decoder_layers, config, config.dropouts[1], init)

    def embed_task(self) -> None:
        from ctsearcher_jax.encoders.roberta import embed_sentence  # The encoders are built from our layers.

        if self.config.text_weights != RANDOM_WEIGHTS:
            self.task.set_value(embed_sentence(self.config.text_weights, self.config.task))

    @property
    def cell_codes(self) -> Float[np.ndarray, "cells width"]:
        return sinusoidal_encoding(self.grid, self.config.width)

    def remember(
        self, features: ArrayLike, seeds: Seeds
    ) -> tuple[Float[Array, "batch cells width"], Float[Array, "width"]]:
        """The cells' memory, and the task's vector."""
        tokens = self.input_projection(on_cells(features, self.grid))
        encoded = self.encoder(tokens, fork(seeds, 0), self.cell_codes, None)
        return self.memory_projection(encoded), self.task_projection(
            jax.lax.stop_gradient(jnp.asarray(self.task.get_value()))
        )

    def decode(
        self, memory: Float[Array, "batch cells width"], seeds: Seeds, start: Array | float = 0.0
    ) -> Float[Array, "batch steps width"]:
        codes = self.step_codes.get_value()
        inputs = jnp.zeros((len(memory), *codes.shape[1:])).at[:, 0].set(start)
        decoded = self.decoder(inputs, fork(seeds, 1), codes, memory, self.cell_codes)
        return dropout(decoded, self.config.dropouts[2], fork(seeds, 2))
