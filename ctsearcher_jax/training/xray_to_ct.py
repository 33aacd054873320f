"""Trains, stores and applies the X-ray-to-CT network."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax
import safetensors.numpy
from etils.epath import Path
from flax import nnx
from jaxtyping import Float
from tqdm import tqdm

from ctsearcher_jax import files
from ctsearcher_jax.config import StageConfig
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.models import Init, state
from ctsearcher_jax.models.weights import read_tensors
from ctsearcher_jax.models.xray_to_ct import XrayToCt, as_volume, network_input, radiograph
from ctsearcher_jax.resample import resize
from ctsearcher_jax.runtime import WIDE_VECTORS, cache_compiled_programs, compute_dtype, map_or_vmap
from ctsearcher_jax.training.step import learning_rate_schedule
from ctsearcher_jax.volume import Volume

FORMAT = 1
CARD, _WEIGHTS = "xray_to_ct.json", "weights.safetensors"
_STAGE = StageConfig(batch_size=4, learning_rate=2e-3)
_MAX_CROP = 0.06  # Of each side, since X-rays are framed in many ways.
Cube = Float[np.ndarray, "x y z"]


def _example(cube: Cube, rng: np.random.Generator | None = None) -> tuple[np.ndarray, Cube]:
    size, cube = len(cube), cube.astype(np.float32)
    if rng is not None:
        left, right, bottom, top = rng.integers(0, int(_MAX_CROP * size) + 1, 4)
        cube = resize(cube[left : size - right, :, bottom : size - top], cube.shape)
    return network_input(radiograph(cube), size), cube


def _compiled(network: XrayToCt) -> Callable[[np.ndarray], np.ndarray]:
    cache_compiled_programs()
    graph, variables = state.for_inference(network)
    apply = jax.jit(lambda variables, xray: nnx.merge(graph, variables)(xray), compiler_options=WIDE_VECTORS)
    return lambda xray: np.asarray(apply(variables, xray))


def fit(cubes: Sequence[Cube], steps: int, seed: int) -> XrayToCt:
    """Minimises the absolute error."""
    cache_compiled_programs()
    network, rng = XrayToCt(len(cubes[0]), Init(seed, compute_dtype("auto"))), np.random.default_rng(seed)
    network.mean.set_value(np.asarray(sum(cube.astype(np.float32) for cube in cubes) / len(cubes), np.float32))
    graph, parameters, rest = nnx.split(network, nnx.Param, ...)
    optimiser = optax.adamw(learning_rate_schedule(_STAGE, steps))

    def step(parameters: Any, moments: Any, rest: Any, xrays: Any, targets: Any) -> tuple[Any, Any]:
        def loss(parameters: Any) -> Any:
            return abs(map_or_vmap(nnx.merge(graph, parameters, rest), xrays) - targets).mean()

        updates, moments = optimiser.update(jax.grad(loss)(parameters), moments, parameters)
        return optax.apply_updates(parameters, updates), moments

    compiled, rest = jax.jit(step, compiler_options=WIDE_VECTORS), jax.device_put(rest)
    moments = optimiser.init(parameters)
    for _ in tqdm(range(steps), "Training", unit="step", mininterval=0.5):
        examples = [_example(cubes[index], rng) for index in rng.integers(len(cubes), size=_STAGE.batch_size)]
        jax.block_until_ready(parameters)  # The examples were made meanwhile.
        parameters, moments = compiled(parameters, moments, rest, *map(np.stack, zip(*examples, strict=True)))
    nnx.update(network, jax.device_get(parameters))
    return network


def errors_hu(network: XrayToCt, cubes: Sequence[Cube]) -> dict[str, float]:
    """Mean absolute errors: the network's, its training volumes' mean's, and its own when shown a mirrored X-ray."""
    apply, mean = _compiled(network), network.mean.get_value()
    errors = [
        [abs(guess - cube).mean() for guess in (apply(xray), mean, apply(xray[::-1, ::-1]))]
        for xray, cube in map(_example, cubes)
    ]
    means = (1000 * np.mean(errors, axis=0, dtype=float)).tolist()
    return dict(zip(("network", "mean_volume", "mirrored_xray"), means, strict=True))


def save(network: XrayToCt, folder: Path, details: dict[str, Any]) -> None:
    files.write_bytes(folder / _WEIGHTS, safetensors.numpy.save(state.arrays_of(network)))
    files.write_json(folder / CARD, {"format": FORMAT, "size": network.size, **details})


@dataclasses.dataclass(frozen=True)
class Reconstructor:
    apply: Callable[[np.ndarray], np.ndarray]
    size: int

    @classmethod
    def load(cls, folder: Path) -> "Reconstructor":
        if not (folder / CARD).exists():
            raise InputError(f"{folder} has no {CARD}. Make one with `ctsearcher xray-train`.")
        if (card := files.read_json(folder / CARD)).get("format") != FORMAT:
            raise InputError(f"{folder / CARD} is not in format {FORMAT}. If a newer ctsearcher-jax wrote it, upgrade.")
        network = XrayToCt(card["size"], Init(None, compute_dtype("auto")))
        with located(folder / _WEIGHTS):
            state.assign(network, read_tensors(folder / _WEIGHTS))
        return cls(_compiled(network), network.size)

    def __call__(self, xray: Volume) -> Volume:
        if xray.affine is not None:
            raise InputError(f"{xray.name} is a volume, not an X-ray")
        return as_volume(self.apply(network_input(xray.voxels[:, :, 0, 1], self.size)), xray.name)
