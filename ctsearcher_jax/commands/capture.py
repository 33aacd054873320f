"""`ctsearcher capture`."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.capture import ocr, speech, timeline
from ctsearcher_jax.capture.framing import POOR_MATCH, picture_match
from ctsearcher_jax.capture.gaze import Gaze, read_gaze
from ctsearcher_jax.capture.mapping import Mapped, map_gaze, require_overlap
from ctsearcher_jax.capture.output import Destination
from ctsearcher_jax.capture.video import Rectangle, Video
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io.dicom import find_series
from ctsearcher_jax.io.locations import location

_log = logging.getLogger(__name__)


def _compiled(pattern: str | None) -> re.Pattern[str] | None:
    try:
        compiled = re.compile(pattern) if pattern else None
    except re.error as error:
        raise InputError(f"--pattern is not a regular expression: {error}") from None
    if compiled and "image" not in compiled.groupindex:
        raise InputError(r"--pattern needs a group named image, as in 'Se (?P<series>\d+) Im (?P<image>\d+)'")
    return compiled


def _summary(gaze: Gaze, mapped: Mapped, spans: Sequence[timeline.Span]) -> dict[str, Any]:
    def tally(fixations: int, seconds: float) -> dict[str, float]:
        return {"fixations": fixations, "seconds": round(float(seconds), 6)}

    kept = tally(len({each.fixation for each in mapped.pieces}), sum(each.duration_s for each in mapped.pieces))
    return {
        "recorded": tally(len(gaze.fixations), gaze.fixations[:, 1].sum()) | {"seconds_of_raw_samples": gaze.sampled_s},
        "kept": kept | {"after_dividing_among_slices": len(mapped.pieces)},
        "dropped": {reason: tally(len(parts), sum(parts.values())) for reason, parts in mapped.dropped.items()},
        "doubtful_stretches": sum(bool(span.doubt) for span in spans),
    }


def _tell(summary: dict[str, Any], destination: Destination) -> None:
    _log.info("Recorded: %(fixations)d fixations, %(seconds).1f s.", summary["recorded"])
    if sampled_s := summary["recorded"]["seconds_of_raw_samples"]:
        _log.info("They were detected in %.1f s of raw samples.", sampled_s)
    _log.info(
        "Kept: %(fixations)d, %(seconds).1f s; %(after_dividing_among_slices)d on single slices.", summary["kept"]
    )
    for reason, part in summary["dropped"].items():
        _log.info(
            "Dropped, %s: all or part of %d, %.1f s.", reason.replace("_", " "), part["fixations"], part["seconds"]
        )
    if count := summary["doubtful_stretches"]:
        review = destination.folder / "review.csv"
        _log.info("%d stretches are doubtful. Fill in %s, and run again with --corrections on it.", count, review)
    if summary["picture_match"] is not None and summary["picture_match"] < POOR_MATCH:
        _log.warning(
            "Warning: the picture in --viewport matches the DICOM slices only %.2f out of 1, "
            "so the gaze may be misplaced. "
            "Check LEFT,TOP,WIDTH,HEIGHT, and that the viewer was not zoomed, panned or flipped.",
            summary["picture_match"],
        )
    _log.info("Wrote %s. Check it with: ctsearcher audit %s --out audit", destination.folder, destination.dataset)


def run(
    gaze: str,
    dicom: str,
    viewport: Rectangle,
    out: str,
    video: str | None,
    slice_log: str | None,
    region: Rectangle | None,
    pattern: str | None,
    numbering: str,
    ignore_series: Sequence[int],
    corrections: str | None,
    offset: float,
    screen: tuple[float, float] | None,
    degree_px: float,
    select: str | None,
    audio: str | None,
    audio_offset: float | None,
    whisper: str,
    transcript: str | None,
    recording: int | None,
    subject: str,
    patient: str,
    overwrite: bool,
) -> None:
    if not re.fullmatch(r"[\w-]+", subject):
        raise InputError("--subject takes letters, digits, _ and -")
    if bool(video) != bool(region) or (slice_log and (screen or corrections)):
        raise InputError("--video needs --region, and only a video takes --region, --screen and --corrections")
    if video:
        ocr.require_tesseract()
    tracked, wording = read_gaze(location(gaze), degree_px, select), _compiled(pattern)
    number = recording or int(files.digest(location(gaze).read_bytes(), select)[:7], 16)
    destination = Destination(Path(out).expanduser(), number, subject, patient)
    if not (overwrite or corrections):
        files.refuse_existing([destination.summary])
    with located(dicom):
        found = find_series(location(dicom)) if location(dicom).exists() else []
        catalogue = timeline.Catalogue.of(found, numbering == "count", ignore_series)
    utterances = speech.read_transcript(location(transcript)) if transcript else []

    fixations = tracked.fixations
    if video and region:
        source = Video.open(location(video))
        require_overlap(fixations, 0, source.duration_s or np.inf, offset)
        if not all(
            0 < start + size / 2 < edge
            for start, size, edge in zip(viewport[:2], viewport[2:], source.size, strict=True)
        ):
            raise InputError(
                f"--viewport is LEFT,TOP,WIDTH,HEIGHT within the video's {source.size[0]}x{source.size[1]}"
            )
        fixations = fixations * (1, 1, *np.divide(source.size, screen or source.size))
        spans = timeline.read_video(source, region, catalogue, wording)
        spans = timeline.corrected(spans, location(corrections), catalogue) if corrections else spans
        if source.has_sound and not (audio or transcript):
            _log.info("The video has sound. To transcribe it, add --audio %s.", video)
    else:
        spans = timeline.read_log(location(slice_log or ""), catalogue)
    with located(review := destination.folder / "review.csv"):
        timeline.write_review(review, spans)
    timeline.refuse_mostly_doubtful(spans, catalogue, review)
    mapped = map_gaze(fixations, spans, catalogue, viewport, offset)
    if audio:
        utterances = speech.transcribe(location(audio), whisper, offset if audio_offset is None else audio_offset)
    elif not transcript and (earlier := destination.folder / "transcript.csv").exists():
        utterances = speech.read_transcript(earlier)
    summary = _summary(tracked, mapped, spans)
    summary["picture_match"] = picture_match(Video.open(location(video)), spans, catalogue, viewport) if video else None
    destination.write(mapped, catalogue.series, utterances, summary)
    _tell(summary, destination)
