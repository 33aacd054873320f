"""The viewer: one HTML file that holds a volume, its scanpaths and NiiVue."""

import base64
import dataclasses
import hashlib
import importlib.resources
import logging
from collections.abc import Sequence
from typing import Any

from ctsearcher_jax.viz.packing import Packing, finest_step, pack_within
from ctsearcher_jax.viz.scene import (
    GAZE_COLOURS,
    HEAT_RGBA,
    SATURATION_UNDER_HEAT,
    TRAIL,
    Gaze,
    Groups,
    Scene,
    captions,
)
from ctsearcher_jax.viz.templating import fill
from ctsearcher_jax.volume import Volume

MAX_MB = 30.0
_STATIC = importlib.resources.files("ctsearcher_jax.viz") / "static"
_SCRIPTS = ("slices.js", "renderer.js", "gaze.js", "panel.js", "timeline.js", "main.js")
_NOTE_BYTES = 1000
_log = logging.getLogger(__name__)


def _gaze_json(gaze: Gaze, caption: str) -> dict[str, Any]:
    numbers = {sentence: number for number, sentence in enumerate(dict.fromkeys(gaze.sentences))}
    return {
        "label": caption,
        "across": gaze.places[:, 0].round(4).tolist(),
        "down": gaze.places[:, 1].round(4).tolist(),
        "radii": gaze.radii.round(4).tolist(),
        "slices": gaze.slices.tolist(),
        "times": gaze.times_s.round(4).tolist(),
        "sentences": list(numbers),
        "said": [numbers[sentence] for sentence in gaze.sentences],
    }


def _group_json(scene: Scene, label: str) -> dict[str, Any]:
    packing = Packing(*scene.heat[label].shape[1:])
    heat = dataclasses.asdict(packing) | {"packed": packing.pack(scene.heat[label][..., None])}
    gazes = scene.gazes[label]
    return {"label": label, "heat": heat, "scanpaths": list(map(_gaze_json, gazes, captions(label, gazes)))}


def _reduction(scene: Scene, packing: Packing) -> str:
    """What the page's slices have lost, in words."""
    rows, columns = scene.planes.shape[1:3]
    losses = {
        f"slices are reduced from {columns}x{rows} to {packing.columns}x{packing.rows} pixels": packing.rows < rows
        or packing.columns < columns,
        f"values are rounded to steps of {packing.step:.3g}{' HU' * scene.is_hounsfield}": packing.step
        > finest_step(scene.value_range),
    }
    lost = " and ".join(loss for loss, applies in losses.items() if applies)
    return lost and f"To keep this page small, {lost}."


def viewer_page(
    volume: Volume,
    groups: Groups,
    caveats: Sequence[str] = (),
    title: str = "",
    *,
    description: str = "",
    window: str | None = None,
    heatmap: bool = True,
    speed: float = 1.0,
    max_mb: float = MAX_MB,
) -> str:
    """A page with a panel for each group. It opens on each group's first scanpath, and a heatmap pools its group.

    The title defaults to the volume's name. All text is shown as text. `window`, `heatmap` and `speed` are how the
    page opens. If the voxels must lose precision to fit into `max_mb`, the page says so beside the caveats.
    """
    scene = Scene(volume, groups, caveats, window)
    script = "\n".join((_STATIC / name).read_text("utf-8") for name in _SCRIPTS)
    content = {
        "title": title or volume.name or "Gaze",
        "description": description,
        "is_image": scene.is_image,
        "windows": list(scene.windows),
        "style": (_STATIC / "viewer.css").read_text("utf-8"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "niivue": base64.b64encode((_STATIC / "niivue" / "niivue.umd.js.gz").read_bytes()).decode(),
        "licences": (_STATIC / "niivue" / "LICENSE").read_text("utf-8"),
        "scene": {
            "isImage": scene.is_image,
            "unit": "HU" * scene.is_hounsfield,
            "extent": scene.extent,
            "windows": scene.windows,
            "opening": {"window": scene.window, "heatmap": heatmap, "speed": speed},
            "colours": GAZE_COLOURS,
            "heatColours": HEAT_RGBA.ravel().tolist(),
            "saturationUnderHeat": SATURATION_UNDER_HEAT,
            "trail": TRAIL,
            "groups": [_group_json(scene, label) for label in groups],
        },
    }
    taken = len(fill("viewer.html", **content, caveats=scene.caveats, slices={}).encode()) + _NOTE_BYTES
    if (room := max_mb * 1e6 - taken) <= 0:
        _log.warning("The page is over %g MB before its voxels are added. They get as much again.", max_mb)
    packing, packed = pack_within(scene.planes, scene.value_range, room if room > 0 else max_mb * 1e6)
    if reduction := _reduction(scene, packing):
        _log.info("%s: %s", volume.name, reduction)
    slices = dataclasses.asdict(packing) | {"packed": packed}
    return fill("viewer.html", **content, caveats=[*scene.caveats, *filter(None, [reduction])], slices=slices)
