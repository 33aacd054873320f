"""What a preset that sweeps returns from `get_sweep(smoke)`: its runs, and the tables made from them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ctsearcher_jax.config import SMALL_RANDOM_SWIN

# What --config.smoke gives every run, before its model is shrunk.
SMOKE = {
    **{f"encoder.{key}": value for key, value in dataclasses.asdict(SMALL_RANDOM_SWIN).items() if key != "fine_grid"},
    "data.dataset": "ct_scan_gaze_simulated/original",
    "data.num_recordings": 48,
    "model.max_fixations": 80,
    "train.steps": 120,
    "train.batch_size": 4,
    "train.learning_rate": 2e-3,
    "train.max_gradient_norm": 1.0,
    "train.validations": 4,
    "pretrain.steps": 0,
    "evaluation.samples": 2,
    "evaluation.protocols": ("ct-searcher",),
    "system.microbatch": 4,
}
SMOKE_TRANSFORMER = {
    "model.width": 48,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.feed_forward_width": 64,
}


@dataclasses.dataclass(frozen=True)
class Variation:
    preset: str  # A shipped preset, or a file.
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Such as {"train.epochs": 5}.


@dataclasses.dataclass(frozen=True)
class Line:
    """A row of a run's results.json. A row that ends in * stands for all that start so."""

    label: str
    run: str
    row: str = "model"


@dataclasses.dataclass(frozen=True)
class Comparison:
    caption: str
    metrics: Sequence[str]
    lines: Sequence[Line]
    published: Mapping[str, Sequence[float | None]] = dataclasses.field(default_factory=dict)  # By label.


@dataclasses.dataclass(frozen=True)
class Simplification:
    """Two tables on the first run's data: its fixations before and after simplifying, and how alike the two are."""

    published_fixations: tuple[int, int]
    published_multimatch: tuple[float, float, float, float]


@dataclasses.dataclass(frozen=True)
class Sweep:
    runs: Mapping[str, Variation]  # By the name of their folder.
    tables: Sequence[Comparison | Simplification]
    protocol: str = "ct-searcher"
    notes: Sequence[str] = ()  # For every caption.
