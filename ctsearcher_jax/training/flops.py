"""Model FLOP utilisation: the work that a model needs, over what its devices could do."""

import math
from collections.abc import Sequence
from typing import Any

import jax
from flax import nnx
from jax.extend import core

from ctsearcher_jax.models import Batch, Objective
from ctsearcher_jax.runtime import lowering_for
from ctsearcher_jax.training.step import Learner

# Dense bfloat16 TFLOP/s of one device, as its maker states it, by the start of JAX's name for it.
_PEAKS = {"TPU v4": 275, "TPU v5 lite": 197, "TPU v5": 459, "TPU v6": 918, "NVIDIA A100": 312, "NVIDIA H100 80GB": 989}


def peak_tflops() -> float | None:
    kind = jax.local_devices()[0].device_kind
    return next((peak for name, peak in _PEAKS.items() if kind.startswith(name)), None)


def matmul_flops(jaxpr: Any) -> float:
    """Of a traced function. XLA's own estimate counts a loop's body once."""
    total = 0.0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            total += (
                2
                * equation.outvars[0].aval.size
                * math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            )
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += repeats * sum(map(matmul_flops, core.jaxprs_in_params(equation.params)))
    return total


def model_flops(learner: Learner, objectives: Sequence[Objective], batch: Batch) -> float:
    """Three times one volume's forward products, so that recomputation does not count as work."""
    graph, variables = nnx.split(learner)

    def forward(variables: Any, example: Batch) -> Any:
        learner = nnx.merge(graph, variables, copy=True)
        return [each.loss(learner.model, learner.encode(example.inputs, None), example) for each in objectives]

    example = jax.tree.map(lambda array: jax.ShapeDtypeStruct((1, *array.shape[2:]), array.dtype), batch)
    with lowering_for("cpu"):
        return 3 * matmul_flops(jax.make_jaxpr(forward)(variables, example).jaxpr)
