"""Reads back the scalars that training wrote for TensorBoard."""

from collections.abc import Iterator
from typing import Any

from etils.epath import Path
from tensorboardX.proto import event_pb2

_HEADER_BYTES, _CHECKSUM_BYTES = 12, 4


def _events(path: Path) -> Iterator[Any]:
    """TensorBoardX has no reader. A killed run may leave half a record at the end."""
    content, start = path.read_bytes(), 0
    protos: Any = event_pb2
    while (end := start + _HEADER_BYTES + int.from_bytes(content[start : start + 8], "little")) <= len(content):
        yield protos.Event.FromString(content[start + _HEADER_BYTES : end])
        start = end + _CHECKSUM_BYTES


def read_scalars(folder: Path) -> dict[str, dict[int, float]]:
    """A stage's values by tag, then step. What a killed run logged after its last checkpoint is left out."""
    scalars: dict[str, dict[int, float]] = {}
    events = (event for path in folder.glob("events*") for event in _events(path))
    for event in sorted(events, key=lambda event: event.wall_time):
        if event.HasField("session_log"):
            scalars = {
                tag: {step: value for step, value in values.items() if step < event.step}
                for tag, values in scalars.items()
            }
        for value in event.summary.value:
            scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    return scalars
