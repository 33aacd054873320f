"""Series and image numbers from the viewer's overlay, by Tesseract. Only numbers are kept, so no name can leak."""

import collections
import dataclasses
import io
import math
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageFilter, ImageOps

from ctsearcher_jax.capture.video import Crop
from ctsearcher_jax.errors import InputError

Numbers = tuple[int | None, int]  # The series, if the overlay shows one, and the image.
# A picture is read at these heights of a line in pixels, until two readings agree.
_LINE_HEIGHTS = (30, 22, 44, 17, 37)
_CLEARLY_NEARER = 0.8  # In squared distance.
_NUMBER = r"(\d{1,7})(?![\da-z]|[.,]\d)"
# Tesseract takes S for 5, and I for l or 1. "S:" and "I:" also mark table positions, so fuller labels come first.
_SERIES, _IMAGE = (
    [re.compile(rf"(?<![a-z\d.])(?:{label})(?: ?(?:no|number))?[\W_]*{_NUMBER}") for label in labels]
    for labels in (("[s5$]e(?:r|ries)?", "s"), ("[il1|!]m|[il1|!]?m(?:g|age)|instance", "slice", "[il1|!](?= ?:)"))
)


def require_tesseract() -> str:
    if (program := shutil.which("tesseract")) is None:
        raise InputError(
            "reading the video needs Tesseract, which is not on the PATH. Install it (apt install tesseract-ocr, or "
            "brew install tesseract), or give the viewer's --slice-log in place of --video."
        )
    return program


def _first(labels: Sequence[re.Pattern[str]], text: str) -> re.Match[str] | None:
    return next(filter(None, (label.search(text) for label in labels)), None)


def parse(text: str, pattern: re.Pattern[str] | None = None, totals: Collection[int] = ()) -> Numbers | None:
    """By the labels, such as "Ser: 2 Img: 14". Without any, the first of two numbers is the series."""
    if pattern is not None:
        found = match.groupdict() if (match := pattern.search(text)) else {}
        series, image = (
            int(digits) if (digits := found.get(name) or "").isdecimal() else None for name in ("series", "image")
        )
        return None if image is None else (series, image)
    for total in (total for total in totals if total > 9):  # The stroke in 14/186 is easily taken for a digit.
        text = re.sub(rf"(?<![\d/])(\d{{1,{len(str(total))}}})[17]{total}\b(?!.*/)", rf"\1/{total}", text)
    text = re.sub(r"\s*/\s*\d+", "", text.lower())
    if image := _first(_IMAGE, text):
        series = _first(_SERIES, text[: image.start()] + " " + text[image.end() :])
        return series and int(series[1]), int(image[1])
    numbers = [int(each) for each in re.findall(rf"(?<![\da-z]){_NUMBER}", text)]
    return (numbers[0], numbers[1]) if len(numbers) > 1 else (None, numbers[0]) if numbers else None


def _is_plain(crop: Crop) -> bool:
    return bool((np.abs(crop - np.median(crop)) < 12).mean() > 0.6)


def _ink(crop: Crop) -> Float[np.ndarray, "rows columns"]:
    """How much of each pixel is text. Over anatomy, text is what is thin and about the brightest."""
    pixels = crop.astype(np.float32)
    if _is_plain(crop):
        offsets = pixels - np.median(crop)
        ink = np.maximum(offsets if offsets.max() >= -offsets.min() else -offsets, 0)
        return ink / max(float(ink.max()), 32)
    background = np.asarray(
        Image.fromarray(crop).filter(ImageFilter.MinFilter(5)).filter(ImageFilter.MaxFilter(5)), np.float32
    )
    brightness = np.median(pixels.ravel()[np.argsort(background - pixels, axis=None)[:30]])
    return np.clip(1.2 * (pixels - background) / np.maximum(brightness - background, 40) - 0.2, 0, 1)


def _page(crop: Crop, line_height: int) -> Image.Image:
    """Dark text on white, at a size that Tesseract knows."""
    ink = _ink(crop)
    edges = np.flatnonzero(
        np.diff((inked := (ink > 0.5).sum(axis=1)) > 0.12 * inked.max(), prepend=False, append=False)
    )
    scale = np.clip(line_height / max(np.diff(edges)[::2], default=line_height), 0.25, 5)
    page = Image.fromarray((255 * (1 - ink)).astype(np.uint8))
    size = max(round(page.width * scale), 1), max(round(page.height * scale), 1)
    return ImageOps.expand(page.resize(size, Image.Resampling.LANCZOS), 12, 255)


def _texts(crops: Sequence[Crop], line_height: int) -> list[str]:
    """As the pages of one TIFF file, since starting Tesseract takes longer than reading one."""
    pages, buffer = [_page(crop, line_height) for crop in crops], io.BytesIO()
    pages[0].save(buffer, "TIFF", save_all=True, append_images=pages[1:])
    command = [require_tesseract(), "stdin", "stdout", "--psm", "6", "--dpi", "300", "-c", "tessedit_do_invert=0"]
    done = subprocess.run(
        command, input=buffer.getvalue(), capture_output=True, env=os.environ | {"OMP_THREAD_LIMIT": "1"}
    )
    texts = done.stdout.decode().split("\f")
    if done.returncode or len(texts) < len(crops):
        raise InputError(f"Tesseract failed: {done.stderr.decode().strip()[-200:]}")
    return [" ".join(text.split()) for text in texts[: len(crops)]]


@dataclasses.dataclass(frozen=True)
class Reading:
    numbers: Numbers | None  # What most readings gave.
    is_confirmed: bool  # By further readings.
    is_certain: bool  # All readings agree, and the text is on a plain ground.


def read_numbers(
    crops: Sequence[Crop], understand: Callable[[str], Numbers | None], is_allowed: Callable[[Numbers], bool]
) -> list[Reading]:
    """A reading that the DICOM series allow wins over any that they do not."""
    votes = [collections.Counter[Numbers | None]() for _ in crops]

    def best(index: int) -> Reading:
        counts = votes[index]
        ranked = sorted(filter(None, counts), key=lambda each: (is_allowed(each) and counts[each] > 1, counts[each]))
        rivals = [counts[each] for each in ranked[:-1] if is_allowed(each)]
        is_plain = _is_plain(crops[index])
        needed = 1 + max([1, *rivals]) if is_plain else math.inf if rivals else 4  # Anatomy can look like a stroke.
        return Reading(
            ranked[-1] if ranked else None,
            bool(ranked) and counts[ranked[-1]] >= needed,
            len(counts) == 1 and is_plain,
        )

    pending = list(range(len(crops)))
    for line_height in _LINE_HEIGHTS:
        for index, text in zip(pending, _texts([crops[each] for each in pending], line_height), strict=True):
            votes[index][understand(text)] += 1
        readings = {index: best(index) for index in pending}
        settled = {
            at for at, each in readings.items() if each.numbers and each.is_confirmed and is_allowed(each.numbers)
        }
        if not (pending := [index for index in pending if index not in settled]):
            break
    return list(map(best, range(len(crops))))


def reconciled(readings: Sequence[Reading], crops: Mapping[int, Crop]) -> list[Reading]:
    """A picture that looks far more like those of another number than like the rest of its own takes that number.

    Video compression leaves ghosts of the previous digits, which fool Tesseract at every size.
    """
    members: dict[Numbers, list[int]] = {}
    for index in crops:
        if (numbers := readings[index].numbers) is not None and readings[index].is_confirmed:
            members.setdefault(numbers, []).append(index)
    kinds, readings = list(members), list(readings)
    means = np.array(
        [np.mean([crops[index].ravel() for index in group], axis=0, dtype=np.float32) for group in members.values()]
    )
    squares = np.array([mean @ mean for mean in means], np.float64)
    for own, group in enumerate(members.values()):
        for index in group if len(group) > 1 else ():
            pixels = crops[index].ravel().astype(np.float32)
            distances = squares - 2.0 * (means @ pixels) + pixels @ pixels
            distances[own] *= _CLEARLY_NEARER * (len(group) / (len(group) - 1)) ** 2  # From the mean without itself.
            if (nearest := int(distances.argmin())) != own:
                readings[index] = Reading(kinds[nearest], True, False)
    return readings
