"""The options of the commands that predict and score."""

from typing import Any

from ctsearcher_jax.cli.options import (
    add_command,
    add_intensities,
    add_run,
    add_sampling,
    add_space,
    add_volumes,
    number,
    numbers,
)
from ctsearcher_jax.config import BehaviourSettings, SwinConfig


def add_commands(commands: Any) -> None:
    predict = add_command(
        commands, "predict", "Predict scanpaths and a heatmap for each volume.", "runs/demo chest.nii.gz --out gaze"
    )
    add_run(predict)
    add_volumes(predict)
    add_sampling(predict, samples=10)

    export = add_command(
        commands,
        "export",
        "Write a run's model alone, as safetensors and JSON, to hand on.",
        "runs/demo --out my-model",
    )
    add_run(export)
    export.add_argument("--out", required=True, metavar="DIR", help="the folder to write")

    score = add_command(
        commands, "score", "Score any model's scanpaths against the truth.", "truth.csv predicted.csv --volumes cts"
    )
    score.add_argument(
        "truth", metavar="TRUTH", help="a table, CT-ScanGaze's JSON, OSIE's .mat, or a folder of CSV files"
    )
    score.add_argument("predicted", metavar="PREDICTED", help="likewise; matched to the truth by name")
    add_space(score)
    score.add_argument(
        "--protocol", default="standard", metavar="P", help="standard (the default), ct-searcher or gazexplain"
    )
    score.add_argument("--metrics", type=lambda text: text.split(","), metavar="A,B", help="compute only these")
    score.add_argument("--labels", metavar="DIR", help="a label map for each name, for semss")
    score.add_argument(
        "--between-readers",
        action="store_true",
        help="score TRUTH's readers against each other, on PREDICTED's volumes",
    )
    score.add_argument(
        "--sentences",
        choices=("fixation", "scanpath"),
        help="score the sentences in place of the gaze, pairing scanpaths by name and subject",
    )
    score.add_argument("--pairs", metavar="FILE", help="also write each pair's scores as CSV")
    formats = score.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON, not Markdown")
    formats.add_argument("--latex", action="store_true", help="print LaTeX, not Markdown")

    behaviour = add_command(
        commands, "behaviour", "Measure how scans were read.", "readers.csv model.csv --volumes cts"
    )
    behaviour.add_argument("scanpaths", nargs="+", metavar="SCANPATHS", help="files to show side by side")
    add_space(behaviour)
    behaviour.add_argument("--masks", metavar="DIR", help="a mask for each name, such as the lungs (default: the body)")
    behaviour.add_argument(
        "--radius-mm",
        type=number(float),
        default=BehaviourSettings.coverage_radius_mm,
        metavar="R",
        help="what a fixation covers (default: %(default)s)",
    )
    behaviour.add_argument(
        "--run-shares",
        type=numbers(float, 2),
        default=BehaviourSettings.run_shares,
        metavar="H,F",
        help="shares of the slices that make a half and a full run (default: %(default)s)",
    )
    behaviour.add_argument("--csv", metavar="FILE", help="also write each scanpath's measures")
    behaviour.add_argument("--json", action="store_true", help="print JSON, not Markdown")
    add_intensities(behaviour)

    features = add_command(
        commands,
        "features",
        "Write each volume's Swin UNETR features.",
        "chest.nii.gz --weights model.pt --out features",
    )
    add_volumes(features)
    features.add_argument(
        "--weights",
        default=SwinConfig.weights,
        metavar="FILE",
        help="a .pt or .safetensors file, or a hub name (default: %(default)s)",
    )
    features.add_argument(
        "--grid",
        type=lambda text: None if text == "native" else numbers(int, 3)(text),
        default=SwinConfig.grid,
        metavar="X,Y,Z",
        help="or native: a cell per 32 voxels (default: 16,16,16)",
    )
    features.add_argument(
        "--precision", choices=("auto", "float32", "bfloat16"), default="float32", help="(default: float32)"
    )
