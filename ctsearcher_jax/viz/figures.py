"""The paper's figures of gaze on a volume, and the charts of a report."""

import base64
import io
import math
import textwrap
from collections.abc import Mapping

import numpy as np
from etils.epath import Path
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from ctsearcher_jax import files
from ctsearcher_jax.viz.scene import GAZE_COLOURS, Gaze, Scene

_WIDTH_INCHES, _TITLE_INCHES, _TEXT_LINE_INCHES = 11, 0.3, 0.16
_PLOT_SHARE, _LEFT_SHARE = 0.3, 0.065
_HEATMAPS_SHOWN, _PATHS_SHOWN = 5, 3
_TILES_ACROSS, _TILES_SHOWN, _NUMBERS_PER_TILE = 6, 24, 40
_EDGE = [withStroke(linewidth=1.8, foreground="black")]


def data_uri(figure: Figure, kind: str = "png") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def write(path: Path, figure: Figure) -> None:
    """In the format of the name's ending."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=200)
    files.write_bytes(path, buffer.getvalue())


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _tiles(scene: Scene, rows: int, columns: int, left: float, below: float, note: str) -> tuple[Figure, np.ndarray]:
    """A grid of axes in the slices' proportions, with `below` inches under each row, over the note and caveats."""
    lines = textwrap.wrap(" ".join([f"{scene.name}:" if scene.name else "", note, *scene.caveats]).strip(), 160)
    tile = min((0.99 - left) * _WIDTH_INCHES / columns * scene.extent[1] / scene.extent[0], 5)
    footer = (len(lines) + 0.8) * _TEXT_LINE_INCHES
    height = rows * (_TITLE_INCHES + tile + below) + footer
    figure = Figure((_WIDTH_INCHES, height))
    top, bottom = 1 - _TITLE_INCHES / height, (footer + below) / height
    figure.subplots_adjust(left, bottom, 0.99, top, 0.02, (_TITLE_INCHES + below) / tile)
    figure.text(0.01, 0.3 * _TEXT_LINE_INCHES / height, _plain("\n".join(lines)), fontsize=8, va="bottom", color="0.3")
    panels = figure.subplots(rows, columns, squeeze=False)
    for panel in panels.flat:
        panel.set_axis_off()
    return figure, panels


def _show_slice(panel: Axes, scene: Scene, number: int, heat_of: str | None, caption: str = "") -> None:
    width, height = scene.extent
    panel.imshow(scene.picture(number, 1024 if scene.is_image else 512, heat_of), extent=(0, width, height, 0))
    panel.set_autoscale_on(False)
    title = caption if scene.is_image else f"{caption}, slice {number}" if caption else f"Slice {number}"
    panel.set_title(_plain(title), size=9)
    for x, side in () if scene.is_image else ((0.05, "R"), (0.95, "L")):
        panel.text(x, 0.5, side, c="white", size=8, ha="center", path_effects=_EDGE, transform=panel.transAxes)


def _side_by_side(scene: Scene, note: str) -> tuple[Figure, np.ndarray]:
    columns = min(len(scene.groups), 3)
    figure, panels = _tiles(scene, math.ceil(len(scene.groups) / columns), columns, 0.01, 0, note)
    return figure, panels.ravel()


def navigation_and_heatmaps(scene: Scene, heatmap: bool = True) -> Figure:
    """Figures 3 and 5 of the CT-ScanGaze paper: a row for each group, with slice against time and heatmaps."""
    note = "A heatmap pools all the scanpaths of its group." * heatmap
    if scene.is_image:
        figure, panels = _side_by_side(scene, note)
        for panel, label in zip(panels, scene.groups, strict=False):
            _show_slice(panel, scene, 0, label if heatmap else None, label)
        return figure
    # Slices that divide the first group's gaze evenly.
    visited = np.concatenate([gaze.slices for gaze in next(iter(scene.gazes.values()))])
    shares = (np.arange(_HEATMAPS_SHOWN) + 0.5) / _HEATMAPS_SHOWN
    numbers = np.unique(np.quantile(visited if len(visited) else [0, len(scene.planes) - 1], shares).round())
    figure, panels = _tiles(scene, len(scene.groups), _HEATMAPS_SHOWN, _PLOT_SHARE + 0.01, 0.42, note)
    end_s = max(gaze.times_s[-1] for gazes in scene.gazes.values() for gaze in gazes[:_PATHS_SHOWN])
    for row, (label, gazes) in zip(panels, scene.gazes.items(), strict=True):
        place = row[0].get_position(original=True)
        plot = figure.add_axes((_LEFT_SHARE, place.y0, _PLOT_SHARE - _LEFT_SHARE, place.height))
        for gaze in filter(len, gazes[:_PATHS_SHOWN]):
            plot.step(gaze.times_s, np.append(gaze.slices, gaze.slices[-1]), where="post", linewidth=1.2)
        counted = f" ({_PATHS_SHOWN} of {len(gazes)} scanpaths)" if len(gazes) > _PATHS_SHOWN else ""
        plot.set(xlim=(0, end_s or 1), ylim=(-1, len(scene.planes)))
        plot.set_title(_plain(label) + counted, size=10)
        plot.set_xlabel("Time (s)", size=9, labelpad=2)
        plot.set_ylabel("Slice", size=9)
        plot.tick_params(labelsize=8)
        for panel, number in zip(row, numbers, strict=False):
            _show_slice(panel, scene, int(number), label if heatmap else None)
    return figure


def _mark_fixations(panel: Axes, scene: Scene, gaze: Gaze, number: int, colour: str) -> None:
    (indices,) = np.nonzero(gaze.slices == number)
    points, diameters = gaze.places * scene.extent, 2 * gaze.radii[indices] * scene.extent[0]
    panel.plot(*np.where((gaze.slices == number)[:, None], points, np.nan).T, c=colour, linewidth=0.8)
    rings = EllipseCollection(diameters, diameters, 0, units="xy", offsets=points[indices], facecolors="none")
    rings.set(edgecolor=colour, offset_transform=panel.transData, path_effects=_EDGE)
    panel.add_collection(rings)
    for index in indices[:_NUMBERS_PER_TILE]:
        corner = points[index] + 0.7 * gaze.radii[index] * scene.extent[0] * np.array([1, -1])
        panel.text(corner[0], corner[1], str(index + 1), c="white", size=7, path_effects=_EDGE, clip_on=True)


def numbered_fixations(scene: Scene, heatmap: bool = True) -> Figure:
    """Figure III of the paper: each group's first scanpath, on its slices in the order in which it reached them."""
    shown, note = scene.first_of_each_group(), "Fixations are numbered in order, and longer ones have larger rings."
    orders = []
    for _, _, gaze in shown:
        numbers, first_visits = np.unique(gaze.slices, return_index=True)
        kept = np.argsort(-np.bincount(gaze.slices, np.diff(gaze.times_s))[numbers])[:_TILES_SHOWN]
        orders.append(numbers[kept[np.argsort(first_visits[kept])]].tolist() or [len(scene.planes) // 2])
    if any(len(set(gaze.slices)) > _TILES_SHOWN for _, _, gaze in shown):
        note += f" Only the {_TILES_SHOWN} slices that a scanpath stays on longest are shown."
    if any(np.bincount(gaze.slices, minlength=1).max() > _NUMBERS_PER_TILE for _, _, gaze in shown):
        note += f" Only the first {_NUMBERS_PER_TILE} in a picture have numbers."
    if scene.is_image:
        (figure, panels), starts = _side_by_side(scene, note), range(len(shown))
    else:
        first_rows = np.cumsum([0, *(math.ceil(len(order) / _TILES_ACROSS) for order in orders)])
        figure, panels = _tiles(scene, int(first_rows[-1]), _TILES_ACROSS, 0.01, 0, note)
        panels, starts = panels.ravel(), first_rows * _TILES_ACROSS
    for index, (label, caption, gaze) in enumerate(shown):
        for panel, number in zip(panels[starts[index] :], orders[index], strict=False):
            _show_slice(panel, scene, number, label if heatmap else None, caption)
            _mark_fixations(panel, scene, gaze, number, GAZE_COLOURS[index % len(GAZE_COLOURS)])
    return figure


def curves(panels: Mapping[str, Mapping[str, Mapping[int, float]]]) -> Figure:
    """One panel per title, with one line per label, of values by step."""
    columns = min(max(len(panels), 2), 5)
    rows = math.ceil(len(panels) / columns)
    figure = Figure((_WIDTH_INCHES, 2.5 * rows), layout="tight")
    for index, (title, lines) in enumerate(panels.items()):
        panel = figure.add_subplot(rows, columns, index + 1, xlabel="Step", title=_plain(title))
        for label, values in lines.items():
            panel.plot(list(values), list(values.values()), marker="." if len(values) < 30 else "", label=_plain(label))
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        if len(lines) > 1:
            panel.legend(fontsize=8)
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
