"""Fixations on the screen, from a Tobii Pro Lab export or a plain table of fixations or samples."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.errors import InputError, abridged, located, require_extra
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.sheets import Column, Sheet
from ctsearcher_jax.scanpath import MAX_MEDIAN_DURATION_S

Fixations = Float[np.ndarray, "n 4"]  # Start and duration in seconds, then x and y in pixels from the top left.
_COLUMNS = {
    "time_s": Column(("recording timestamp", "timestamp", "start", "onset"), is_time=True),
    "x": Column(("fixation point x", "gaze point x")),
    "y": Column(("fixation point y", "gaze point y")),
    "duration_s": Column(("gaze event duration", "eye movement event duration"), is_time=True, required=False),
    "eye movement type": Column(required=False),
    "eye movement type index": Column(required=False),
    "recording name": Column(required=False),
    "participant name": Column(required=False),
    "sensor": Column(required=False),
}
_SAMPLE_INTERVALS_S = (2e-4, 0.15)  # Trackers run at 10 to 2,000 Hz.
_MAX_VELOCITY_DEG_S, _MIN_DURATION_MS = 30.0, 60  # Tobii's defaults for I-VT.
_REACHES_S, _MAX_GAP_S = (0.01, 0.015, 0.02, 0.03, 0.04, 0.05), 0.075
_LEAST_FIXATED = 0.4  # Of the time that raw samples cover. People fixate for about nine tenths of it.


def _one_recording(sheet: Sheet, wanted: str | None) -> Sheet:
    pairs = list(zip(sheet.text("recording name"), sheet.text("participant name"), strict=True))
    names = {pair: " ".join(pair).strip() for pair in pairs}
    chosen = [pair for pair, name in names.items() if wanted is None or wanted in (*pair, name)]
    if len(chosen) != 1:
        raise InputError(f"choose one of its recordings with --select: {abridged(list(map(repr, names.values())), 10)}")
    return sheet.where(pair == chosen[0] for pair in pairs)


def _times_s(sheet: Sheet, is_tobii: bool, are_samples: bool) -> Float[np.ndarray, "rows"]:
    """Without a unit in its heading, Tobii's is the one that gives a tracker's rate, and a plain table's is seconds."""
    times = sheet.numbers("time_s", time_unit="ms" if is_tobii else "s")[:, 0]
    if not np.isfinite(times).all() or (np.diff(times) < 0).any():
        raise InputError("its times must rise from row to row. Give one recording, in order.")
    steps = np.diff(np.unique(times))
    interval = float(np.median(steps)) if len(steps) else _SAMPLE_INTERVALS_S[0]
    if is_tobii and not sheet.units["time_s"] and interval > 0.4 and _steps_are_microseconds(sheet, times):
        return times / 1000
    if not is_tobii and interval > (_SAMPLE_INTERVALS_S[1] if are_samples else MAX_MEDIAN_DURATION_S):
        raise InputError(f"its rows are {interval:g} s apart. Give the unit in the heading, as in time_ms.")
    return times


def _steps_are_microseconds(sheet: Sheet, times_s: np.ndarray) -> bool:
    """Durations are milliseconds in any case, and the events fill most of a recording."""
    if "duration_s" not in sheet.cells:
        return True
    events = zip(sheet.text("eye movement type"), sheet.text("eye movement type index"), strict=True)
    durations = dict(zip(events, sheet.numbers("duration_s", blank_is_nan=True, time_unit="ms")[:, 0], strict=True))
    return bool(np.ptp(times_s) > 30 * np.nansum(list(durations.values())))


def _tobii_events(sheet: Sheet, times_s: np.ndarray, points: np.ndarray) -> Fixations:
    durations = sheet.numbers("duration_s", blank_is_nan=True, time_unit="ms")[:, 0]
    first_rows: dict[str, int] = {}
    for row, (kind, index) in enumerate(
        zip(*map(sheet.text, ("eye movement type", "eye movement type index")), strict=True)
    ):
        if kind.lower() == "fixation" and np.isfinite(points[row].sum() + durations[row]):
            first_rows.setdefault(index, row)
    rows = list(first_rows.values())
    fixations = np.column_stack([times_s[rows], durations[rows], points[rows]])
    if len(rows) > 1:  # An export can begin in the middle of a fixation.
        fixations[0, 0] = min(fixations[0, 0], fixations[1, 0] - fixations[0, 1])
    return fixations


def _velocities(times_s: np.ndarray, points: Float[np.ndarray, "n 2"], reach: int) -> Float[np.ndarray, "n 2"]:
    """Between the means of the `reach` samples before each one, and of those after it."""
    sums, places = (
        np.cumsum(
            np.pad(np.column_stack([times_s - times_s[0], points]), ((reach + 1, reach), (0, 0)), "edge"), axis=0
        ),
        np.arange(len(points)),
    )
    change = sums[places + 2 * reach + 1] - sums[places + reach + 1] - sums[places + reach] + sums[places]
    return change[:, 1:] / np.maximum(change[:, :1], 1e-9)


def detect_fixations(
    times_s: np.ndarray, points: Float[np.ndarray, "n 2"], degree_px: float
) -> tuple[Fixations, float]:
    """I-VT, by pymovements, and the seconds of samples. Velocity is taken over as long a time as the noise needs."""
    ivt = require_extra("pymovements.events", "capture").ivt
    seen = np.isfinite(points).all(axis=1)
    times_s, points = times_s[seen], points[seen]
    if len(np.unique(times_s)) < 3:
        return np.zeros((0, 4)), 0.0
    interval, fixations = float(np.median(np.diff(np.unique(times_s)))), []
    for reach in sorted({max(round(seconds / interval), 1) for seconds in _REACHES_S}):
        if np.median(np.hypot(*_velocities(times_s, points / degree_px, reach).T)) < _MAX_VELOCITY_DEG_S / 3:
            break
    edges = [0, *(1 + np.flatnonzero(np.diff(times_s) > max(_MAX_GAP_S, 1.5 * interval))), len(times_s)]
    for stretch in itertools.starmap(np.arange, itertools.pairwise(edges)):
        velocities = _velocities(times_s[stretch], points[stretch], reach)  # pyright: ignore[reportPossiblyUnboundVariable]
        least = max(round(_MIN_DURATION_MS / 1000 / interval) - 1, 1)  # In samples, from the first to the last.
        events = ivt(velocities / degree_px, stretch, least, _MAX_VELOCITY_DEG_S).frame
        for first, last in zip(events["onset"], events["offset"], strict=True):
            duration = times_s[last] - times_s[first] + interval
            fixations.append([times_s[first], duration, *np.median(points[first : last + 1], axis=0)])
    return np.reshape(fixations, (-1, 4)), round(len(times_s) * interval, 3)


@dataclasses.dataclass(frozen=True)
class Gaze:
    fixations: Fixations
    sampled_s: float | None  # Of the raw samples that we detected them in.


def read_gaze(path: Location, degree_px: float = 40.0, select: str | None = None) -> Gaze:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with located(path):
        sheet = Sheet.read(path, _COLUMNS)
        if not len(sheet):
            raise InputError("it has no rows")
        sheet = _one_recording(sheet, select)
        sheet = sheet.where(sensor.lower() in ("", "eye tracker") for sensor in sheet.text("sensor"))
        has_events, has_durations = "eye movement type index" in sheet.cells, "duration_s" in sheet.cells
        is_tobii = has_events or sheet.headings["time_s"].startswith("recordingtimestamp")
        if is_tobii and has_durations and not has_events:
            raise InputError("it lacks the column Eye movement type index. Export it again with that.")
        times_s, points = _times_s(sheet, is_tobii, not has_durations), sheet.numbers("x", "y", blank_is_nan=True)
        if has_durations and not is_tobii:
            fixations = np.column_stack([times_s, sheet.numbers("duration_s"), points])
        else:
            fixations = _tobii_events(sheet, times_s, points) if has_durations else np.zeros((0, 4))
        # Under Tobii's Raw filter, each sample is a "fixation" of its own.
        are_samples = not has_durations or (is_tobii and len(fixations) > 2 and np.median(fixations[:, 1]) < 0.045)
        if np.nanpercentile(np.abs(np.append(points, 0)), 95) < 2 and np.isfinite(points).any():
            raise InputError("its x and y look like shares of the screen. Give them in pixels.")
        fixations, sampled_s = detect_fixations(times_s, points, degree_px) if are_samples else (fixations, None)
        if sampled_s and fixations[:, 1].sum() < _LEAST_FIXATED * sampled_s:
            raise InputError(
                f"only {fixations[:, 1].sum():.1f} of its {sampled_s:.1f} s of samples are steady enough. "
                "Check --degree-px, or raise it to allow more noise."
            )
        if not len(fixations):
            raise InputError("it holds no fixation")
        if not (fixations[:, 1] >= 0).all() or np.median(fixations[:, 1]) > MAX_MEDIAN_DURATION_S:
            raise InputError("its durations are negative, or not seconds. Give the unit, as in duration_ms.")
    return Gaze(fixations, sampled_s)
