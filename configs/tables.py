"""Tables 1-4 of CT-ScanGaze: five models over five folds, and CT-Searcher by reader.

    python -m ctsearcher_jax.main --config tables --config.data.dir=CT-ScanGaze --config.pretrain.data.dir=xray_gaze
    python -m ctsearcher_jax.main --config tables --config.smoke

The first is for GPUs or a TPU. The second runs small models on simulated data; see docs/baselines.md.
"""

from ctsearcher_jax.sweep import SMOKE, SMOKE_TRANSFORMER, Comparison, Line, Sweep, Variation

MODELS = {
    "pathgan": "PathGAN",
    "hat": "HAT",
    "gazeformer": "Gazeformer",
    "gazeformer_isp": "GazeformerISP",
    "ct_searcher": "CT-Searcher",
}
# This small, Gazeformer comes to rely on the noise of its decoder's dropout to tell its steps apart.
_GAZEFORMER = SMOKE_TRANSFORMER | {
    "model.text_weights": "random",
    "model.dropouts": (0.1, 0, 0),
    "model.decoder_layers": 2,
}
SMALL = {
    "pathgan": {"model.width": 48, "model.layers": 1, "model.discriminator_widths": (16, 16), "model.l2_weight": 5.0},
    "hat": SMOKE_TRANSFORMER | {"encoder.fine_grid": (16, 16, 16), "model.cells": (4, 4, 4), "model.prefixes": 2},
    # One step that is wrongly taken for padding ends its path, so it needs longer.
    "gazeformer": _GAZEFORMER | {"model.rate_scales": (1.0, 1.0), "train.steps": 400},
    "gazeformer_isp": _GAZEFORMER
    | {"model.cells": (6, 6, 6), "model.reader_width": 16, "model.maps": 2}
    | {"reinforce.steps": 6, "reinforce.batch_size": 4, "reinforce.samples": 2, "reinforce.validations": 1},
    "ct_searcher": SMOKE_TRANSFORMER | {"model.mlp_width": 64, "model.dropout": 0.1},
}
PARTS = ("vector", "direction", "length", "position", "duration")
SCANPATH = ("scanmatch", "scanmatch_duration", *(f"multimatch_{part}" for part in PARTS), "sed")
SPATIAL = ("cc", "kl", "nss")
PUBLISHED_SCANPATH = {
    "PathGAN": (0.0118, 0.0649, 0.8277, 0.3194, 0.6786, 0.6559, 0.2959, 663),
    "HAT": (0.0171, None, 0.8103, 0.3178, 0.6522, 0.6295, None, 307),
    "Gazeformer": (0.0619, 0.0718, 0.8653, 0.3012, 0.8601, 0.6492, 0.3254, 279),
    "GazeformerISP": (0.0828, 0.0711, 0.8831, 0.3060, 0.8044, 0.7354, 0.3375, 238),
    "CT-Searcher": (0.1466, 0.1170, 0.9216, 0.4151, 0.8783, 0.7859, 0.5003, 174),
    "Reader 1": (0.1499, 0.1214, 0.9087, 0.4023, 0.8888, 0.8001, 0.5110, 182),
    "Reader 2": (0.1431, 0.1124, 0.9339, 0.4273, 0.8673, 0.7712, 0.4891, 166),
}
PUBLISHED_SPATIAL = {
    "PathGAN": (0.0349, 25.602, 0.1343),
    "HAT": (0.0914, 15.493, 1.0676),
    "Gazeformer": (0.0855, 23.332, 0.5005),
    "GazeformerISP": (0.1104, 5.023, 0.7703),
    "CT-Searcher": (0.1706, 3.645, 1.1422),
    "Reader 1": (0.1901, 3.388, 1.209),
    "Reader 2": (0.1503, 3.912, 1.072),
}


def get_sweep(smoke: bool) -> Sweep:
    runs = {
        name: Variation(name, SMOKE | SMALL[name] | {"evaluation.folds": 3} if smoke else {"evaluation.folds": 5})
        for name in MODELS
    }
    references = [Line(row, "ct_searcher", row) for row in ("uniform", "spatial_prior", "other_case")]
    models = [*references, *(Line(label, name) for name, label in MODELS.items())]
    readers = [Line("Reader", "ct_searcher", "model_reader_*"), Line("CT-Searcher", "ct_searcher")]
    return Sweep(
        runs,
        [
            Comparison("Table 1. Scanpath metrics.", SCANPATH, models, PUBLISHED_SCANPATH),
            Comparison("Table 2. Spatial metrics.", SPATIAL, models, PUBLISHED_SPATIAL),
            Comparison("Table 3. CT-Searcher's scanpath metrics, by reader.", SCANPATH, readers, PUBLISHED_SCANPATH),
            Comparison("Table 4. CT-Searcher's spatial metrics, by reader.", SPATIAL, readers, PUBLISHED_SPATIAL),
        ],
    )
