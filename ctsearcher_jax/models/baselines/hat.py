"""HAT (Yang et al. 2024): a working memory of coarse cells and of fine features at the fixations so far."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Key

from ctsearcher_jax.config import DEGREE_SHARE, HATConfig
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models.base import Batch, Model, Objective, Paths, Signature, Terms, on_cells
from ctsearcher_jax.models.detr import CrossLayer, EncoderLayer, Stack
from ctsearcher_jax.models.layers import MLP, Dense, Init, Seeds, sinusoidal_encoding
from ctsearcher_jax.models.matmul import product

_ALPHA, _BETA = 2, 4  # Of the focal loss.
Cells = Int[Array, "batch paths steps 3"]
Maps = Float[Array, "batch paths x y z"]


class Scene(NamedTuple):
    coarse: Float[Array, "batch cells width"]
    fine: Float[Array, "batch x y z channels"]
    shape: Int[Array, "batch 3"]


class _Head(nnx.Module):
    def __init__(self, inputs: int, width: int, outputs: int, init: Init) -> None:
        self.hidden, self.rest = Dense(inputs, width, init), MLP(width, width, outputs, init, gain=0.1)

    def __call__(self, x: Array) -> Array:
        return self.rest(jax.nn.relu(self.hidden(x)))


class HAT(Model):
    config_type = HATConfig
    input_names = ("features", "fine_features")
    samples_at_once = 1  # Every step of every sample encodes the memory anew.

    def __init__(self, config: HATConfig, signature: Signature, init: Init) -> None:
        if signature.fine_grid is None:
            raise InputError("the hat model needs the swin_unetr encoder with encoder.fine_grid, such as 128,128,48")
        self.config, self.dtype, width = config, init.dtype, config.width
        self.grid, self.fine_grid = signature.cells_within(config.cells), signature.fine_grid
        self.coarse_projection = Dense(signature.channels, width, init)
        self.fine_projection = Dense(signature.fine_channels, width, init)
        self.scale_code, self.foveal_code, self.query, self.query_code = (init.normal(1.0, width) for _ in range(4))
        self.order_codes = init.normal(1.0, config.max_fixations, width)
        self.encoder = Stack(EncoderLayer, config.encoder_layers, config, 0.0, init)
        self.decoder = Stack(CrossLayer, config.decoder_layers, config, 0.0, init)
        self.map_head, self.stop_head = _Head(width, width, width, init), _Head(width + 1, width, 1, init)
        self.map_bias = init.constant(-0.5 * math.log(math.prod(self.fine_grid)))

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Scene:
        coarse = self.coarse_projection(on_cells(inputs["features"], self.grid))
        fine = jnp.asarray(inputs["fine_features"]).astype(self.dtype)
        return Scene(coarse + sinusoidal_encoding(self.grid, self.config.width), fine, jnp.asarray(inputs["shape"]))

    def _axis_codes(self) -> list[Float[Array, "_ width"]]:
        """A fine cell's position code is the sum of a row from each."""
        width, third = self.config.width, self.config.width // 6 * 2
        tables = (sinusoidal_encoding((size, 1, 1), width) * (np.arange(width) < third) for size in self.fine_grid)
        return [jnp.asarray(np.roll(table, axis * third, axis=1)) for axis, table in enumerate(tables)]

    def _next(self, scene: Scene, cells: Cells, counts: Int[Array, "batch paths"]) -> tuple[Maps, Array]:
        """The logits of the next fixation's map, and of stopping, after the first `counts` of `cells`."""
        (batch, paths, steps, _), axis_codes = cells.shape, self._axis_codes()
        at = jnp.unstack(cells.reshape(batch * paths, steps, 3), axis=-1)
        seen = scene.fine[(jnp.repeat(jnp.arange(batch), paths)[:, None], *at)].astype(jnp.float32)
        foveal = self.fine_projection(seen) + sum(table[index] for table, index in zip(axis_codes, at, strict=True))
        memory = jnp.concatenate([jnp.repeat(scene.coarse, paths, axis=0), foveal], axis=1)
        peripheral = jnp.broadcast_to(self.scale_code.get_value(), scene.coarse.shape[1:])
        codes = jnp.concatenate([peripheral, self.foveal_code.get_value() + self.order_codes.get_value()])
        mask = jnp.arange(len(codes)) < len(peripheral) + counts.reshape(-1, 1)
        memory = self.encoder(memory, None, codes, mask)
        query = jnp.broadcast_to(self.query.get_value(), (len(memory), 1, self.config.width))
        query = self.decoder(query, None, self.query_code.get_value(), memory, codes, mask).reshape(batch, paths, -1)
        stop = self.stop_head(jnp.concatenate([query, 4 * counts[..., None] / steps], axis=-1))[..., 0]
        # The query is carried back through the projection, so that the fine map is never widened.
        probe, projection = self.map_head(query), self.fine_projection
        narrow = product("bpw,cw->bpc", probe, jnp.asarray(projection.kernel.get_value()), jnp.float32)
        x, y, z = (product("bpw,iw->bpi", probe, table, jnp.float32) for table in axis_codes)
        places = x[..., None, None] + y[..., None, :, None] + z[..., None, None, :] + self.map_bias.get_value()
        return product("bpc,bxyzc->bpxyz", narrow, scene.fine, self.dtype) + places, stop

    def _squared_degrees(self, centres: Int[Array, "batch paths 3"]) -> Maps:
        """From a cell to every cell. A degree is the same share of each axis."""
        x, y, z = (
            ((jnp.arange(size) - centres[..., axis, None]) / (size * DEGREE_SHARE)) ** 2
            for axis, size in enumerate(self.fine_grid)
        )
        return x[..., None, None] + y[..., None, :, None] + z[..., None, None, :]

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        return (Objective(HAT.loss),)

    def loss(self, context: Scene, batch: Batch) -> Terms:
        """Equations 18-20 of CT-ScanGaze, on a fresh draw of each path's prefixes, and on the whole path."""
        paths, count, grid = batch.paths, self.config.prefixes, jnp.array(self.fine_grid)
        cells = jnp.clip((paths.shares(context.shape) * grid).astype(jnp.int32), 0, grid - 1)
        lengths = paths.is_fixation.sum(axis=-1)[..., None]
        draws = jax.vmap(lambda seed: jax.random.uniform(jax.random.key(seed), (lengths.shape[1], count)))(batch.seeds)
        prefixes = jnp.minimum(((jnp.arange(count) + draws) / count * lengths).astype(jnp.int32), cells.shape[2] - 1)
        counts = jnp.concatenate([prefixes, lengths], axis=-1)
        logits, stop = self._next(context, jnp.repeat(cells, count + 1, axis=1), counts.reshape(len(counts), -1))
        logits = logits.reshape(*counts.shape, -1)[:, :, :count]
        targets = jnp.take_along_axis(cells, prefixes[..., None], axis=2).reshape(len(cells), -1, 3)
        target = jnp.exp(-0.5 * self._squared_degrees(targets)).reshape(logits.shape)
        on, off = jax.nn.log_sigmoid(logits), jax.nn.log_sigmoid(-logits)
        focal = jnp.where(target == 1, jnp.exp(_ALPHA * off) * on, (1 - target) ** _BETA * jnp.exp(_ALPHA * on) * off)
        # The one stop weighs as much as all of a path's other steps.
        stop, has_ended = stop.reshape(counts.shape), paths.lengths < cells.shape[2]
        termination = jax.nn.log_sigmoid(-stop[..., :-1]).mean(axis=-1) + has_ended * jax.nn.log_sigmoid(stop[..., -1])
        return {"focal": -focal.sum(axis=-1).mean(axis=-1), "termination": -termination}

    def sample(
        self, context: Scene, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        steps = self.config.max_fixations

        def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
            step, cells, lengths, inhibited = state
            logits, stop = self._next(context, cells, jnp.broadcast_to(step, keys.shape))
            scores = jnp.where(inhibited, -1e6, jax.nn.log_sigmoid(logits) / temperature).reshape(*keys.shape, -1)
            if self.config.greedy:
                chosen = scores.argmax(axis=-1)
            else:
                chosen = jax.vmap(jax.vmap(lambda key, scores: _draw(jax.random.fold_in(key, step), scores)))(
                    keys, scores
                )
            cell = jnp.stack(jnp.unravel_index(chosen, self.fine_grid), axis=-1)
            lengths += (lengths == step) & ((stop <= 0) | (step == 0))
            inhibited |= self._squared_degrees(cell) <= self.config.inhibition_deg**2
            return step + 1, cells.at[:, :, step].set(cell), lengths, inhibited

        start = (
            jnp.int32(0),
            jnp.zeros((*keys.shape, steps, 3), jnp.int32),
            jnp.zeros(keys.shape, jnp.int32),
            jnp.zeros((*keys.shape, *self.fine_grid), bool),
        )
        _, cells, lengths, _ = lax.while_loop(
            lambda state: (state[0] < steps) & (state[2] == state[0]).any(), advance, start
        )
        durations_s = jnp.full(cells.shape[:3], self.config.nominal_duration_s)
        return Paths.at_shares((cells + 0.5) / jnp.array(self.fine_grid), durations_s, lengths, readers, context.shape)


def _draw(key: Key[Array, ""], scores: Float[Array, "cells"]) -> Int[Array, ""]:
    """With one random number, where jax.random.categorical takes one for each cell."""
    return jax.random.choice(key, len(scores), p=jax.nn.softmax(scores))
