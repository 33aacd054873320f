"""The fixation files of AiR-D, COCO-Search18 and OSIE, as GazeXplain's download has them: a record per viewing."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.names import subject_name, volume_name
from ctsearcher_jax.io.text import read_json_records
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import Task

Fields = Mapping[str, Any]
Frame = tuple[float, float]
COCO_FRAMES = ((512, 320), (1680, 1050))


@dataclasses.dataclass(frozen=True)
class Viewing:
    """Its scanpath and its target's box count the file's own pixels, of which the image has `frame`."""

    scanpath: Scanpath
    image: str
    split: str
    frame: Frame
    task: Task = dataclasses.field(default_factory=Task)


def osie_name(fields: Fields) -> str:
    return volume_name(str(fields["name"]))


def air_name(fields: Fields) -> str:
    return subject_name(str(fields["question_id"]))


def _target(fields: Fields) -> str:
    return " ".join(str(fields["task"]).lower().split())


def coco_name(fields: Fields) -> str:
    return f"{_target(fields)}_{osie_name(fields)}"


def _numbers(fields: Fields, *keys: str) -> np.ndarray:
    """A column for each key."""
    columns = [fields[key] for key in keys]
    try:
        return np.column_stack([np.array(column, float) for column in columns])
    except (TypeError, ValueError):
        raise InputError(f"{', '.join(keys)} must be numbers, and equally many") from None


def _viewing(
    fields: Fields, name: str, image: str, frame: Frame, question: str | None = None, answer: str = ""
) -> Viewing:
    with located(name):
        if "t" in fields:
            x, y, duration_ms = _numbers(fields, "x", "y", "t").T
        else:
            x, y, start_ms, end_ms = _numbers(fields, "x", "y", "t_start", "t_end").T
            duration_ms = end_ms - start_ms
        if not min(frame) > 0:
            raise InputError(f"its frame is {frame[0]:g}x{frame[1]:g} pixels")
    subject = subject_name(str(fields["subject"]))
    scanpath = Scanpath(np.column_stack([x, y, 0 * x, duration_ms / 1000]), None, name, subject)
    task = Task(question, {subject: answer} if answer else {}) if question else Task()
    return Viewing(scanpath, volume_name(image), str(fields["split"]).strip().lower(), frame, task)


def _read(path: Location, parse: Callable[[Fields], Viewing]) -> list[Viewing]:
    with located(path):
        if not (viewings := [each for each in read_json_records(path, parse) if len(each.scanpath)]):
            raise InputError("it holds no scanpath")
    return viewings


def read_osie(path: Location) -> list[Viewing]:
    return _read(path, lambda fields: _viewing(fields, osie_name(fields), osie_name(fields), (800, 600)))


def read_air(path: Location) -> list[Viewing]:
    def parse(fields: Fields) -> Viewing:
        answer, (width, height) = str(fields.get("subject_answer", "")).strip(), _numbers(fields, "width", "height")[0]
        answer = "" if answer == "faild" else answer  # So spelt: the viewer gave none.
        return _viewing(
            fields, air_name(fields), str(fields["image_id"]), (width, height), str(fields["question"]), answer
        )

    return _read(path, parse)


def read_coco(path: Location, present: bool, frame: Frame) -> list[Viewing]:
    """The answer is the viewer's own, which follows from whether it was correct."""

    def parse(fields: Fields) -> Viewing:
        target, answer = _target(fields), ""
        if "correct" in fields:
            answer = "yes" if bool(_numbers(fields, "correct").any()) == present else "no"
        question = f"Is there a {target} in the image?"
        viewing = _viewing(fields, coco_name(fields), str(fields["name"]), frame, question, answer)
        box = _numbers(fields, "bbox").ravel().tolist() if present else []
        if present and len(box) != 4:
            raise InputError("its bbox must be four numbers: x, y, width and height")
        corners = (*box[:2], box[0] + box[2], box[1] + box[3]) if box else ()
        return dataclasses.replace(
            viewing, task=dataclasses.replace(viewing.task, target=target, target_box_px=corners)
        )

    viewings = _read(path, parse)
    # Every search starts at the centre of the screen.
    start = np.median([each.scanpath.positions_vox[0, :2] for each in viewings], axis=0)
    found = min((frame, *COCO_FRAMES), key=lambda each: float(np.linalg.norm(2 * start - each)))
    if found != frame:
        raise InputError(
            f"{path} counts in {found[0]}x{found[1]} pixels, not {frame[0]}x{frame[1]}: its scanpaths start at "
            f"({start[0]:.0f}, {start[1]:.0f}). "
            f"Set data.{'present' if present else 'absent'}_frame={found[0]},{found[1]}."
        )
    return viewings
