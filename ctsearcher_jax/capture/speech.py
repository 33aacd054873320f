"""The dictated report with its times, by Whisper on this machine, or from a table."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.capture.video import opened
from ctsearcher_jax.errors import InputError, located, require_extra
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.sheets import Column, Sheet

_RATE = 16_000
TRANSCRIPT_HEADER = ("start_s", "end_s", "text")


@dataclasses.dataclass(frozen=True)
class Utterance:
    start_s: float  # On the tracker's clock.
    end_s: float
    text: str


def _samples(path: Location) -> tuple[float, Float[np.ndarray, "samples"]]:
    """When the sound starts in its file, and the sound in mono."""
    resampler = require_extra("av", "capture").AudioResampler("flt", "mono", _RATE)
    with opened(path) as container:
        if not container.streams.audio:
            raise InputError(f"{path} has no sound")
        stream = container.streams.audio[0]
        parts = [part.to_ndarray()[0] for frame in container.decode(stream) for part in resampler.resample(frame)]
        start_s = float((stream.start_time or 0) * stream.time_base) - (container.start_time or 0) / 1e6
        return start_s, np.concatenate([np.zeros(1, np.float32), *parts])


def transcribe(path: Location, model: str, offset_s: float) -> list[Utterance]:
    """In English. Only the model's weights are downloaded."""
    start_s, samples = _samples(path)
    if np.abs(samples).max() < 1e-3:  # Whisper would make words up.
        return []
    require_extra("torch", "capture")
    transformers = require_extra("transformers", "capture")
    transformers.logging.set_verbosity_error()
    try:
        processor = transformers.WhisperProcessor.from_pretrained(model)
        network = transformers.WhisperForConditionalGeneration.from_pretrained(model, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(f"could not load --whisper {model}: {str(error).splitlines()[0]}") from None
    padded = np.pad(samples, (0, max(30 * _RATE - len(samples), 0)))
    inputs = processor(
        padded,
        sampling_rate=_RATE,
        return_tensors="pt",
        truncation=False,
        padding="longest",
        return_attention_mask=True,
    )
    language = {"language": "en", "task": "transcribe"} if network.generation_config.is_multilingual else {}
    silence = {"no_speech_threshold": 0.6, "logprob_threshold": -1.0, "temperature": 0.0}
    segments = network.generate(**inputs, **language, **silence, return_timestamps=True, return_segments=True)[
        "segments"
    ][0]
    length_s, shift_s = len(samples) / _RATE, start_s + offset_s
    return [
        Utterance(round(float(each["start"]) + shift_s, 3), round(min(float(each["end"]), length_s) + shift_s, 3), text)
        for each in segments
        if each["start"] < length_s and (text := processor.decode(each["tokens"], skip_special_tokens=True).strip())
    ]


def read_transcript(path: Location) -> list[Utterance]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with located(path):
        sheet = Sheet.read(path, {name: Column(is_time=name != "text") for name in TRANSCRIPT_HEADER})
        times = sheet.numbers("start_s", "end_s").tolist()
    return [Utterance(start_s, end_s, text) for (start_s, end_s), text in zip(times, sheet.text("text"), strict=True)]


def said_at(utterances: Sequence[Utterance], time_s: float) -> str:
    return next((each.text for each in utterances if each.start_s <= time_s < each.end_s), "")
