"""The frames of a replay. Only what has changed since the last frame is drawn again."""

import functools
import math
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctsearcher_jax.viz.scene import GAZE_COLOURS, TRAIL, Gaze, Scene

BACK, PLOT, TEXT, DIM, CAVEAT = "#0e1218", "#1a212b", "#e4e9f0", "#9aa7b8", "#ffdf8a"
_SIDE, _MIN_WIDTH, _GAP, _LINE, _PLOT_HEIGHT, _AXIS_WIDTH = 512, 384, 8, 20, 96, 72
_MAX_COLUMNS, _SENTENCE_LINES = 3, 3
_SUPERSAMPLING = 2  # Pillow's lines have no smooth edges of their own.
_FONT = ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", 14)


@functools.lru_cache(maxsize=256)
def _wrapped(text: str, width: int, max_lines: int = 100) -> tuple[str, ...]:
    lines, rest = [], " ".join(text.split())
    while rest and len(lines) < max_lines:
        end = min(len(rest), width // 3)  # No letter is narrower.
        while _FONT.getlength(rest[:end] + "…") > width and end > 1:
            end = space if (space := rest.rfind(" ", 0, end)) > 0 else end - 1
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return (*lines[:-1], lines[-1] + "…") if rest else tuple(lines)


def _write(pen: ImageDraw.ImageDraw, x: float, y: float, text: str, colour: str = TEXT, anchor: str = "lm") -> None:
    pen.text((x, y), text, colour, _FONT, anchor, stroke_width=1, stroke_fill="black")


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


class _Panel:
    """One scanpath: a caption, the slice that it is on, and its sentence."""

    def __init__(self, scene: Scene, heat_of: str | None, caption: str, gaze: Gaze, colour: str) -> None:
        self.gaze, self.colour, self._caption, self._scene = gaze, colour, caption, scene
        self._slice = functools.lru_cache(64)(lambda number: scene.picture(number, _SIDE, heat_of))
        self.width, self._height = max(self._slice(0).width, _MIN_WIDTH), self._slice(0).height
        self.draw = functools.lru_cache(1)(self._draw)

    def _marked(self, index: int) -> Image.Image:
        gaze, picture = self.gaze, self._slice(int(self.gaze.slices[index])).copy()
        size = np.multiply(picture.size, _SUPERSAMPLING)
        points = [(x, y) for x, y in (gaze.places[max(index - TRAIL, 0) : index + 1] * size).tolist()]
        radius = float(gaze.radii[index] * size[0])
        for colour, edge in (("black", 2 * _SUPERSAMPLING), (self.colour, 0)):
            mask = Image.new("L", tuple(size.tolist()))
            pen = ImageDraw.Draw(mask)
            for start in range(len(points) - 1):
                pen.line(points[start : start + 2], 255 - 180 * (len(points) - 2 - start) // TRAIL, 3 + edge)
            pen.circle(points[-1], radius + 3 + edge / 2, fill=0, outline=255, width=6 + edge)
            picture.paste(colour, mask=mask.reduce(_SUPERSAMPLING))
        return picture

    def _draw(self, index: int, sentence_lines: int) -> Image.Image:
        gaze, top, bottom = self.gaze, _LINE + _GAP, _LINE + _GAP + self._height
        panel = Image.new("RGB", (self.width, bottom + sentence_lines * _LINE + _GAP // 2), PLOT)
        picture = self._marked(index) if len(gaze) else self._slice(len(self._scene.planes) // 2)
        panel.paste(picture, ((self.width - picture.width) // 2, top))
        pen, right = ImageDraw.Draw(panel), self.width - _GAP
        _write(pen, _GAP, top / 2, "".join(_wrapped(self._caption, self.width - 210, 1)), self.colour)
        _write(pen, right, top / 2, f"Fixation {index + 1} of {len(gaze)}", DIM, "rm")
        if not self._scene.is_image:
            _write(pen, _GAP, (top + bottom) / 2, "R")
            _write(pen, right, (top + bottom) / 2, "L", anchor="rm")
            _write(pen, _GAP, top + _LINE * 0.7, f"Slice {gaze.slices[index]}" if len(gaze) else "")
        for row, line in enumerate(_wrapped(gaze.sentences[index] if gaze.sentences else "", right, sentence_lines)):
            _write(pen, _GAP, bottom + (row + 0.65) * _LINE, line)
        return panel


class Replay:
    """The first scanpath of each group, side by side on one clock, over a plot of slice against time."""

    def __init__(self, scene: Scene, heatmap: bool = True) -> None:
        self._panels = [
            _Panel(scene, label if heatmap else None, caption, gaze, GAZE_COLOURS[index % len(GAZE_COLOURS)])
            for index, (label, caption, gaze) in enumerate(scene.first_of_each_group())
        ]
        self.duration_s = max(float(panel.gaze.times_s[-1]) for panel in self._panels)
        self._sentence_lines = _SENTENCE_LINES * any(any(panel.gaze.sentences) for panel in self._panels)
        rows = math.ceil(len(self._panels) / _MAX_COLUMNS)
        columns = math.ceil(len(self._panels) / rows)
        across, down = np.add(self._panels[0].draw(self.fixations_at(0)[0], self._sentence_lines).size, _GAP).tolist()
        width = columns * across + _GAP
        caveats = _wrapped(" ".join(scene.caveats), width - 2 * _GAP)
        top = (1 + len(caveats)) * _LINE + 2 * _GAP
        self._corners = [(_GAP + at % columns * across, top + at // columns * down) for at in range(len(self._panels))]
        plot_top = top + rows * down
        plot_height = _GAP if scene.is_image else _PLOT_HEIGHT
        self._plot = _GAP if scene.is_image else _AXIS_WIDTH, plot_top, width - _GAP, plot_top + plot_height
        height = plot_top + plot_height + _GAP
        self.size = width + width % 2, height + height % 2  # H.264 takes even sizes only.

        self._still = Image.new("RGB", self.size, BACK)
        pen = ImageDraw.Draw(self._still)
        _write(pen, _GAP, _GAP + _LINE / 2, "".join(_wrapped(scene.name, width - 170, 1)))
        for row, line in enumerate(caveats):
            _write(pen, _GAP, _GAP + (row + 1.5) * _LINE, line, CAVEAT)
        pen.rectangle(self._plot, PLOT)
        if not scene.is_image:
            self._plot_slices(pen, len(scene.planes))

    def _x(self, time_s: float) -> float:
        left, _, right, _ = self._plot
        return left + (right - left) * time_s / (self.duration_s or 1)

    def _plot_slices(self, pen: ImageDraw.ImageDraw, num_slices: int) -> None:
        left, top, _, bottom = self._plot
        for share, text in ((0.08, num_slices - 1), (0.5, "Slice"), (0.92, 0)):
            _write(pen, left - _GAP, top + share * (bottom - top), str(text), DIM, "rm")
        for panel in self._panels:
            heights = bottom - (panel.gaze.slices.repeat(2) + 0.5) / num_slices * (bottom - top)
            steps = zip(map(self._x, panel.gaze.times_s.repeat(2)[1:-1]), heights, strict=True)
            pen.line(list(steps), panel.colour, 2)

    def fixations_at(self, time_s: float) -> tuple[int, ...]:
        """Each panel's current fixation. The last one stays when its scanpath has ended."""
        return tuple(int(panel.gaze.times_s[:-1].searchsorted(time_s, "right")) - 1 for panel in self._panels)

    def frame(self, time_s: float) -> Image.Image:
        frame = self._still.copy()
        for panel, corner, index in zip(self._panels, self._corners, self.fixations_at(time_s), strict=True):
            frame.paste(panel.draw(index, self._sentence_lines), corner)
        pen, (_, top, right, bottom) = ImageDraw.Draw(frame), self._plot
        pen.line([(self._x(time_s), top), (self._x(time_s), bottom)], TEXT, 2)
        _write(pen, right, _GAP + _LINE / 2, f"{_clock(time_s)} / {_clock(self.duration_s)}", anchor="rm")
        return frame
