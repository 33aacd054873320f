"""Tables 5 and II-IV of CT-ScanGaze: pretraining and positional encoding, encoders, and simplification.

    python -m ctsearcher_jax.main --config ablations --config.data.dir=CT-ScanGaze --config.pretrain.data.dir=xray_gaze
    python -m ctsearcher_jax.main --config ablations --config.smoke

The first is for GPUs or a TPU. The second runs small models on simulated data; see docs/baselines.md.
"""

from ctsearcher_jax.sweep import SMOKE, SMOKE_TRANSFORMER, Comparison, Line, Simplification, Sweep, Variation

PARTS = {
    "neither": {"pretrain.steps": 0, "model.positional_encoding": False},
    "encoding": {"pretrain.steps": 0},
    "pretraining": {"model.positional_encoding": False},
    "both": {},
}
SMALL = SMOKE | SMOKE_TRANSFORMER | {"model.mlp_width": 64, "model.dropout": 0.1}
SMALL |= {"pretrain.data.dataset": "ct_scan_gaze_synthetic_simulated", "pretrain.data.num_recordings": 48}
SMALL |= {"pretrain.steps": 120, "pretrain.batch_size": 4, "pretrain.learning_rate": 2e-3, "pretrain.validations": 2}
SMALL_CT_VIT = {key: value for key, value in SMALL.items() if not key.startswith("encoder.")} | {
    "encoder.weights": "random",
    "encoder.grid": (8, 8, 8),
    "encoder.input_shape": (48, 48, 48),
    "encoder.spacing_mm": (7.5, 7.5, 7.5),
    "encoder.patch": (6, 6, 6),
    "encoder.width": 48,
    "encoder.heads": 2,
    "encoder.layers": 1,
    "encoder.codebook_size": 256,
}
METRICS = ("scanmatch_mean", "multimatch", "sed", "kl")
PUBLISHED = {
    "neither": (0.0207, 0.6034, 252, 20.958),
    "encoding": (0.1275, 0.6883, 184, 5.194),
    "pretraining": (0.0632, 0.6562, 189, 7.526),
    "both": (0.1318, 0.7002, 174, 3.645),
    "CT-ViT": (0.1287, 0.6934, 193, 3.665),
    "Swin UNETR": (0.1318, 0.7002, 174, 3.645),
}


def get_sweep(smoke: bool) -> Sweep:
    shared = SMALL if smoke else {"evaluation.folds": 5}
    runs = {name: Variation("ct_searcher", shared | changes) for name, changes in PARTS.items()}
    runs["ct_vit"] = Variation("ct_searcher_ct_vit", SMALL_CT_VIT if smoke else shared)
    parts = [Line(name, name) for name in PARTS]
    return Sweep(
        runs,
        [
            Comparison("Table 5. Pretraining and the 3D positional encoding.", METRICS, parts, PUBLISHED),
            Comparison(
                "Table II. Encoders.", METRICS, [Line("CT-ViT", "ct_vit"), Line("Swin UNETR", "both")], PUBLISHED
            ),
            Simplification((2_234_920, 954_311), (0.993, 0.853, 0.989, 0.944)),
        ],
    )
