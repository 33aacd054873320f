"""Which slice was on the screen when: from a screen recording, or from a viewer's log."""

import collections
import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from etils.epath import Path
from tqdm import tqdm

from ctsearcher_jax.capture import ocr
from ctsearcher_jax.capture.ocr import Reading
from ctsearcher_jax.capture.video import Crop, Pictures, Rectangle, Video
from ctsearcher_jax.cores import num_cores
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io.dicom import Series
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.sheets import Column, Sheet, write_csv

_BATCH = 48
_GIVE_UP_AFTER = 200  # Distinct pictures without one number.
_MISSING_SERIES_S = 1.0  # Shown for less, an unknown series is taken for a misreading.
_LOG_COLUMNS = {
    "time_s": Column(("timestamp", "start"), is_time=True),
    "series": Column(("series number",), required=False),
    "image": Column(("image number", "instance number", "instance", "slice")),
}


@dataclasses.dataclass(frozen=True)
class Span:
    """Seconds on the video's or the log's clock."""

    start_s: float
    end_s: float
    series: int | None
    image: int | None
    doubt: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """The DICOM series by their numbers. With `by_count`, image k is the kth instance, and otherwise instance k."""

    series: Mapping[int, Series]
    by_count: bool
    ignored: Collection[int] = ()

    @classmethod
    def of(cls, found: Sequence[Series], by_count: bool, ignored: Collection[int]) -> "Catalogue":
        numbers = collections.Counter(each.number or 0 for each in found)
        if not found or max(numbers.values()) > 1:
            problem = "several series with one number" if found else "no DICOM series"
            raise InputError(f"it holds {problem}. Give the folder of the one study that was read.")
        return cls({each.number or 0: each for each in found}, by_count, ignored)

    @functools.cache  # noqa: B019
    def _slices(self, series: int) -> dict[int | None, int]:
        with located(f"series {series}"):
            numbers = self.series[series].instance_numbers
            if len(set(numbers) - {None}) < len(numbers):
                raise InputError("its instance numbers are missing or repeat, so its images cannot be told apart")
        if self.by_count:
            return {count: int(index) for count, index in enumerate(np.argsort(np.array(numbers)), start=1)}
        return {number: index for index, number in enumerate(numbers)}

    def completed(self, series: int | None) -> int | None:
        """A folder's only series needs no number on the screen, and if it has lost its own, takes any."""
        is_only = len(self.series) == 1 and (series is None or (0 in self.series and series not in self.ignored))
        return next(iter(self.series)) if is_only else series

    def slice_of(self, series: int | None, image: int | None) -> int | None:
        series = self.completed(series)
        return self._slices(series).get(image) if series in self.series and series not in self.ignored else None

    def refuse_unknown(self, shown: Sequence[int]) -> None:
        wanted = [series for series in dict.fromkeys(shown) if series not in self.ignored]
        for series in wanted[1:] if list(self.series) == [0] else sorted(set(wanted) - self.series.keys()):
            raise InputError(
                f"series {series} was on the screen, but the DICOM folder has only {abridged(self.series, 10)}. "
                f"Add it to the folder, or leave its gaze out with --ignore-series {series}."
            )

    def describe(self) -> str:
        ranges = {series: sorted(filter(None, self._slices(series))) or [0] for series in self.series}
        return abridged([f"series {series} has images {each[0]} to {each[-1]}" for series, each in ranges.items()])


def _merged(spans: Sequence[Span]) -> list[Span]:
    groups = (list(group) for _, group in itertools.groupby(spans, lambda span: (span.series, span.image, span.doubt)))
    return [dataclasses.replace(group[0], end_s=group[-1].end_s) for group in groups]


def _read_changes(
    video: Video, region: Rectangle, catalogue: Catalogue, pattern: re.Pattern[str] | None
) -> tuple[list[float], list[Reading]]:
    """When the region changed, with the video's end, and what it then showed. Reading overlaps with decoding."""
    pictures, times_s, shown, end_s = Pictures(), [], [], 0.0
    understand = functools.partial(ocr.parse, pattern=pattern, totals={len(each) for each in catalogue.series.values()})
    batch: list[Crop] = []
    running: collections.deque[Future[list[Reading]]] = collections.deque()
    readings: list[Reading] = []

    def submit(most_waiting: int) -> None:
        if batch:
            running.append(
                pool.submit(ocr.read_numbers, batch[:], understand, lambda each: catalogue.slice_of(*each) is not None)
            )
            batch.clear()
        while len(running) > most_waiting:
            readings.extend(running.popleft().result())

    with (
        ThreadPoolExecutor(num_cores()) as pool,
        tqdm(desc="Reading the video", total=round(video.duration_s or 0), unit="s") as bar,
    ):
        for time_s, duration_s, crop in video.crops(region):
            known, number, end_s = pictures.count, pictures.number(crop), time_s + duration_s
            if not shown or number != shown[-1]:
                times_s.append(time_s)
                shown.append(number)
            if number == known:
                batch.append(crop.copy())
            if len(batch) == _BATCH:
                submit(num_cores())
                if len(readings) >= _GIVE_UP_AFTER and not any(each.numbers for each in readings):
                    break
            bar.update(round(time_s) - bar.n)
        submit(0)
    agreed = ocr.reconciled(readings, pictures.remembered())
    return [*times_s, end_s], [agreed[number] for number in shown]


def _doubt(readings: Sequence[Reading], index: int, catalogue: Catalogue) -> str:
    reading = readings[index]
    if reading.numbers is None:
        return "no number was read"
    if catalogue.slice_of(*reading.numbers) is None:
        return "" if reading.numbers[0] in catalogue.ignored else "the DICOM series has no such image"
    if not reading.is_confirmed:
        return "the readings disagree"
    around = [each.numbers[1] for each in readings[max(index - 1, 0) : index + 2] if each.numbers]
    is_spike = len(around) == 3 and abs(around[0] - around[2]) <= 2 and abs(around[1] - around[0]) > 4
    return "it is far from both neighbours" if is_spike and not reading.is_certain else ""


def read_video(video: Video, region: Rectangle, catalogue: Catalogue, pattern: re.Pattern[str] | None) -> list[Span]:
    times_s, readings = _read_changes(video, region, catalogue, pattern)
    spans, shown_s = [], collections.Counter[int]()
    for index, ((start_s, end_s), reading) in enumerate(zip(itertools.pairwise(times_s), readings, strict=True)):
        series, image = reading.numbers or (None, None)
        spans.append(Span(start_s, end_s, catalogue.completed(series), image, _doubt(readings, index, catalogue)))
        if series is not None and reading.is_certain:
            shown_s[series] += end_s - start_s  # pyright: ignore[reportArgumentType]
    catalogue.refuse_unknown([series for series, seconds in shown_s.most_common() if seconds >= _MISSING_SERIES_S])
    if all(span.image is None for span in spans):
        raise InputError(
            "no image number could be read in --region. Give LEFT,TOP,WIDTH,HEIGHT, in the video's pixels, "
            "of a box around the series and image numbers. For other wording, see --pattern."
        )
    return _merged(spans)


def refuse_mostly_doubtful(spans: Sequence[Span], catalogue: Catalogue, review: Path) -> None:
    read = [span for span in spans if span.image is not None]
    if 2 * len(doubtful := [span for span in read if span.doubt]) > len(read):
        examples = dict.fromkeys(f"series {span.series} image {span.image}" for span in doubtful)
        raise InputError(
            f"most numbers in --region are doubtful, such as {abridged(examples, 3)}; {catalogue.describe()}. "
            f"Check that the region holds both numbers whole, on a plain ground, and see --numbering. "
            f"Or fill in {review}."
        )


def _entries(path: Location, catalogue: Catalogue) -> list[Span]:
    """A row without an image stands for a time when none was shown."""
    if not path.exists():
        raise InputError("there is no such file")
    sheet = Sheet.read(path, _LOG_COLUMNS | {"end_s": Column(is_time=True, required=False)})
    columns = [
        sheet.numbers(name, blank_is_nan=name != "time_s")[:, 0] if name in sheet.cells else np.full(len(sheet), np.nan)
        for name in ("time_s", "end_s", "series", "image")
    ]
    catalogue.refuse_unknown([int(series) for series in columns[2][np.isfinite(columns[2] + columns[3])]])
    spans = []
    for line, (start_s, end_s, *numbers) in zip(sheet.lines, np.transpose(columns).tolist(), strict=True):
        series, image = (None if math.isnan(each) else int(each) for each in numbers)
        with located(f"line {line}"):
            if any(each % 1 > 0 for each in numbers):
                raise InputError("series and image must be whole numbers")
            if image is not None and (series := catalogue.completed(series)) is None:
                raise InputError(f"it names no series, and the DICOM folder has {abridged(catalogue.series)}")
            if image is not None and series not in catalogue.ignored and catalogue.slice_of(series, image) is None:
                raise InputError(f"there is no image {image}: {catalogue.describe()}. See --numbering.")
        spans.append(Span(start_s, end_s, series, image))
    return spans


def read_log(path: Location, catalogue: Catalogue) -> list[Span]:
    """A row holds until the next one, unless it has an end."""
    with located(path):
        entries = _entries(path, catalogue)
        starts_s = [span.start_s for span in entries]
        if not entries or starts_s != sorted(starts_s) or not np.isfinite(starts_s).all():
            raise InputError("it needs rows whose times rise")
    ends_s = np.fmin([span.end_s for span in entries], [*starts_s[1:], math.inf]).tolist()
    return [dataclasses.replace(span, end_s=end_s) for span, end_s in zip(entries, ends_s, strict=True)]


def write_review(path: Path, spans: Sequence[Span]) -> None:
    """`series` and `image` are left for the user. A table in which they have filled in any stays as it is."""
    if path.exists() and any(Sheet.read(path, _LOG_COLUMNS).text("image")):
        return
    header = ("time_s", "end_s", "series", "image", "read_as_series", "read_as_image", "doubt")
    rows = [
        [round(each.start_s, 3), round(each.end_s, 3), None, None, each.series, each.image, each.doubt]
        for each in spans
        if each.doubt
    ]
    if rows:
        write_csv(path, header, rows)
    else:
        path.unlink(missing_ok=True)


def corrected(spans: Sequence[Span], path: Location, catalogue: Catalogue) -> list[Span]:
    """Each filled row replaces the spans whose middle it covers."""
    spans = list(spans)
    with located(path):
        for entry in (each for each in _entries(path, catalogue) if each.image is not None):
            covered = [
                at for at, span in enumerate(spans) if entry.start_s <= (span.start_s + span.end_s) / 2 <= entry.end_s
            ]
            if not covered:
                raise InputError(f"the row at {entry.start_s:g} s covers no frame. Keep time_s and end_s as they were.")
            for index in covered:
                spans[index] = Span(spans[index].start_s, spans[index].end_s, entry.series, entry.image)
    return _merged(spans)
