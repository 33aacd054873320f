"""The paper's two figures, and distributions of reading behaviour."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ctsearcher_jax.resample import Taps
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.viz.heatmap import gaze_density
from ctsearcher_jax.volume import Volume

Groups = Mapping[str, Sequence[Scanpath]]
_WIDTH_INCHES = 11
_WINDOW_HU = (-1000, 400)
_SLICES_SHOWN, _PATHS_SHOWN = 6, 3


def data_uri(figure: Figure, kind: str = "png") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=100)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def slice_against_time(volume: Volume, groups: Groups) -> Figure:
    figure, axis = Figure((_WIDTH_INCHES, 2.6)), volume.geometry.axial_axis
    figure.subplots_adjust(0.06, 0.18, 0.99, 0.88, wspace=0.05)
    panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (label, scanpaths) in zip(panels, groups.items(), strict=True):
        for scanpath in scanpaths[:_PATHS_SHOWN]:
            panel.stairs(scanpath.positions_vox[:, axis], np.cumsum([0, *scanpath.durations_s]), baseline=None)
        panel.set(title=_plain(label), xlabel="Time (s)", ylim=(-1, volume.geometry.shape[axis]))
    panels[0].set_ylabel("Slice")
    return figure


def heatmaps_on_slices(volume: Volume, groups: Groups) -> Figure:
    """Axial slices as radiologists see them: from below, so the patient's right is on the left."""
    ras, densities = volume.to_ras(), [gaze_density(scanpaths) for scanpaths in groups.values()]
    columns, rows, depth = ras.geometry.shape
    # Slices that divide the first group's gaze evenly, from the top down.
    heights = np.concatenate([each.ras_positions_vox[:, 2] for each in next(iter(groups.values()))])
    levels = np.unique(
        np.quantile(heights, (np.arange(_SLICES_SHOWN) + 0.5) / _SLICES_SHOWN).round().astype(int).clip(0, depth - 1)
    )[::-1]
    width, height, _ = ras.geometry.shape * ras.geometry.spacing
    is_image = volume.affine is None
    side = _WIDTH_INCHES / max(len(levels), 2) * np.clip(height / width, 0.3, 1.5)
    shape = (1, len(groups)) if is_image else (len(groups), len(levels))
    figure = Figure((_WIDTH_INCHES, shape[0] * (side + 0.3)))
    figure.subplots_adjust(0.03, 0.01, 1, 1 - 0.3 / figure.get_figheight(), wspace=0.02, hspace=0.3 / side)
    panels = figure.subplots(*shape, squeeze=False).reshape(len(groups), -1)
    low, high = np.clip([ras.voxels[:, :, levels].min(), ras.voxels[:, :, levels].max()], *_WINDOW_HU)
    for line, label, density in zip(panels, groups, densities, strict=True):
        density = Taps.between(density.shape[2], depth).apply(density, 2)
        for panel, level in zip(line, levels, strict=True):
            picture = np.clip((ras.voxels[:, :, level].swapaxes(0, 1) - low) / max(high - low, 1e-9), 0, 1)
            place = {
                "extent": (0, columns, 0, rows),
                "origin": "lower",
                "aspect": height / rows * columns / width,
                "vmin": 0,
                "vmax": 1,
            }
            panel.imshow(picture, cmap="gray", **place)
            heat = density[:, :, level].T
            panel.imshow(heat, cmap="autumn", alpha=np.clip(1.1 * heat, 0, 0.7), interpolation="bilinear", **place)
            panel.set(xticks=[], yticks=[], **({"ylim": (rows, 0)} if is_image else {"xlim": (columns, 0)}))
            if not is_image:
                panel.set_title(f"Slice {volume.geometry.stored_slice(level)}", fontsize=9)
        line[0].set_ylabel(_plain(label))
    return figure


def histograms(values: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """One panel per measure, with one outline per group."""
    measures = list(next(iter(values.values())))
    figure = Figure((_WIDTH_INCHES, 2.6))
    figure.subplots_adjust(0.06, 0.18, 0.99, 0.95)
    for panel, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        everything = np.concatenate([[0], *(group[measure] for group in values.values())])
        edges = np.linspace(0, np.percentile(everything, 99.5) or 1, 50)
        for label, group in values.items():
            panel.stairs(
                np.histogram(group[measure], edges)[0] / max(len(group[measure]), 1), edges, label=_plain(label)
            )
        panel.set(xlabel=measure, ylabel="Share")
        panel.legend()
    return figure
