"""What a training stage shows: a progress bar, TensorBoard scalars and profiles. Only the lead host writes."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from etils.epath import Path
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2

from ctsearcher_jax import files, hosts
from ctsearcher_jax.config import SystemConfig
from ctsearcher_jax.training.flops import peak_tflops

Item = TypeVar("Item")
_FLUSH_SECONDS = 5


class _Events:
    """TensorBoard events, written in this thread. SummaryWriter's own dies on a full disk, and then it hangs."""

    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._flushed_at = folder, time.monotonic()
        self._writer = EventsWriter(str(folder / "events"), f".{first_step}")
        self._add(first_step + 1, session_log={"status": "START"})  # Hides what a killed run logged past its save.

    def _add(self, step: int, **content: Any) -> None:
        protos: Any = event_pb2
        with files.writing(self._folder):
            self._writer.write_event(protos.Event(wall_time=time.time(), step=step, **content))
            if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
                self._writer.flush()
                self._flushed_at = time.monotonic()

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        self._add(step, summary={"value": [{"tag": name, "simple_value": value} for name, value in scalars.items()]})

    def close(self) -> None:
        with files.writing(self._folder):
            self._writer.close()


class Monitor:
    def __init__(
        self, folder: Path, stage: str, first_step: int, num_steps: int, batch_size: int, config: SystemConfig
    ) -> None:
        self._folder, self._config, self._batch_size = folder, config, batch_size
        self._first_step, self._num_steps = first_step, num_steps
        self._events = _Events(folder, first_step) if hosts.is_lead() else None
        self._bar = hosts.progress(range(num_steps), stage.capitalize(), initial=first_step, unit="step")
        self._shown: dict[str, str] = {}
        self._pending: list[Mapping[str, Any]] = []
        self._profiling = False
        self.flops_per_volume = 0.0
        self._restart_clock()

    def _restart_clock(self) -> None:
        self._since, self._steps_timed, self._input_s = time.perf_counter(), 0, 0.0

    def timing_input(self, batches: Iterator[Item]) -> Iterator[Item]:
        start = time.perf_counter()
        for batch in batches:
            self._input_s += time.perf_counter() - start
            yield batch
            start = time.perf_counter()

    def _write(self, step: int, scalars: Mapping[str, float]) -> None:
        if self._events is not None:
            self._events.write(step, scalars)
        self._shown |= {
            name: f"{scalars[name]:.4g}"
            for name in ("loss", "validation_loss", "model_flop_utilisation")
            if name in scalars
        }
        self._bar.set_postfix(self._shown, refresh=False)

    def _profile(self, wanted: bool) -> None:
        if wanted and not self._profiling:
            jax.profiler.start_trace(self._folder)
        elif self._profiling and not wanted:
            jax.profiler.stop_trace()
        self._profiling = wanted

    def record(self, step: int, scalars: Mapping[str, Any]) -> None:
        self._bar.update()
        self._pending.append(scalars)
        self._steps_timed += 1
        if step == self._first_step + 1:  # It compiled.
            self._restart_clock()
        self._profile(hosts.is_lead() and step - self._first_step <= self._config.profile_steps)
        if step % self._config.log_every == 0 or step == self._num_steps:
            means = {name: float(np.mean([each[name] for each in self._pending])) for name in scalars}
            if self._steps_timed:
                seconds = time.perf_counter() - self._since
                means["volumes_per_second"] = self._steps_timed * self._batch_size / seconds
                means["model_tflops_per_second"] = means["volumes_per_second"] * self.flops_per_volume / 1e12
                if peak := self._config.peak_tflops or peak_tflops():
                    means["model_flop_utilisation"] = means["model_tflops_per_second"] / (peak * jax.device_count())
                means["input_share"] = self._input_s / seconds
            self._write(step, means)
            self._pending.clear()
            self._restart_clock()

    def record_validation(self, step: int, loss: float) -> None:
        self._write(step, {"validation_loss": loss})
        self._restart_clock()

    def close(self) -> None:
        self._profile(False)
        self._bar.close()
        events, self._events = self._events, None
        if events is not None:
            events.close()
