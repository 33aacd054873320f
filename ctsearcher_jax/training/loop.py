"""One stage of training, from wherever it last stopped."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from etils.epath import Path
from flax import nnx

from ctsearcher_jax import files
from ctsearcher_jax.config import Config, StageConfig
from ctsearcher_jax.data import Case, Dataset
from ctsearcher_jax.data.inputs import GlanceLoader
from ctsearcher_jax.data.pipeline import Batcher
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models import Objective
from ctsearcher_jax.training.checkpoints import Checkpoints
from ctsearcher_jax.training.flops import model_flops
from ctsearcher_jax.training.mesh import Layout, to_host
from ctsearcher_jax.training.monitor import Monitor
from ctsearcher_jax.training.step import Learner, Trainer

_CONTINUE, _SAVE, _STOP = range(3)
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Stage:
    name: str
    config: StageConfig
    objectives: tuple[Objective, ...]
    dataset: Dataset
    loaders: Mapping[str, Callable[[Case], np.ndarray]]
    jitter_deg: float = 0.0
    glances: GlanceLoader | None = None

    @property
    def num_steps(self) -> int:
        return self.config.steps or math.ceil(self.config.epochs * len(self.dataset.train) / self.config.batch_size)


@contextlib.contextmanager
def _termination() -> Iterator[threading.Event]:
    """Turns SIGTERM, which is also how Slurm and Cloud TPU announce preemption, into a flag."""
    flag = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield flag
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: flag.set())
    try:
        yield flag
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def _require_finite(scalars: Mapping[str, Any], stage: Stage, step: int, checkpoints: Checkpoints) -> None:
    for name, value in scalars.items():
        if not math.isfinite(value):
            kept = f"The checkpoint of step {checkpoints.latest_step} is kept. " if checkpoints.latest_step else ""
            raise InputError(
                f"{name} became {float(value)} at step {step} of {stage.name}. {kept}In a new workdir, try a "
                f"lower config.{stage.name}.learning_rate, or set config.{stage.name}.max_gradient_norm."
            )


def train_stage(learner: Learner, stage: Stage, readers: tuple[str, ...], config: Config, folder: Path) -> None:
    """Trains `learner` in place, and leaves it with the parameters that validated best."""
    settings, num_steps, dataset = stage.config, stage.num_steps, stage.dataset
    layout = Layout.of(config.system, settings.batch_size)
    trainer = Trainer.of(learner, stage.objectives, settings, num_steps, layout)
    slots = min(max(len(case.scanpaths) for case in dataset.train), settings.paths_per_volume)
    batcher = Batcher(
        stage.loaders, settings.batch_size, slots, config.model.max_fixations, readers, stage.jitter_deg, stage.glances
    )
    validation_steps = {
        math.ceil(num_steps * (index + 1) / settings.validations) for index in range(settings.validations)
    }
    seed = int(files.digest(config.seed, stage.name)[:7], 16)

    with contextlib.ExitStack() as stack:
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(folder / "checkpoints" / stage.name)))
        state, first_step = trainer.initial_state(learner), checkpoints.latest_step
        if first_step:
            state = checkpoints.restore(first_step, state)
            _log.info("Resuming %s after step %d of %d.", stage.name, first_step, num_steps)
        monitor = Monitor(
            folder / "tensorboard" / stage.name, stage.name, first_step, num_steps, settings.batch_size, config.system
        )
        stack.enter_context(contextlib.closing(monitor))
        batches = stack.enter_context(contextlib.closing(batcher.training(dataset.train, seed, first_step, num_steps)))
        terminated, saved_at = stack.enter_context(_termination()), time.monotonic()

        def run_step(state: Any, batch: Any) -> tuple[Any, Any]:
            overdue = time.monotonic() - saved_at > 60 * config.system.checkpoint_minutes
            request = _STOP if terminated.is_set() else _SAVE if overdue else _CONTINUE
            return trainer.step(
                state, batch, layout.put_batch(np.full(settings.batch_size // jax.process_count(), request, np.int32))
            )

        upcoming = monitor.timing_input(map(layout.put_batch, batches))
        batch = next(upcoming, None)
        if batch is not None:
            monitor.flops_per_volume = model_flops(learner, stage.objectives, batch)
        for step in range(first_step + 1, num_steps + 1):
            state, scalars = run_step(state, batch)
            batch = next(upcoming, None)  # Reaches the devices while they compute.
            scalars = jax.device_get(scalars)
            request = scalars.pop("request")
            _require_finite(scalars, stage, step, checkpoints)
            monitor.record(step, scalars)
            validation_loss = None
            if step in validation_steps:
                sums = [
                    jax.device_get(trainer.validate(state.variables, layout.put_batch(each)))
                    for each in batcher.once(dataset.validation)
                ]
                validation_loss = float(np.divide(*np.sum(sums, axis=0)))
                _require_finite({"the validation loss": validation_loss}, stage, step, checkpoints)
                monitor.record_validation(step, validation_loss)
            if request != _CONTINUE or validation_loss is not None:
                checkpoints.save(step, state, validation_loss)
                saved_at = time.monotonic()
            if request == _STOP:
                checkpoints.wait()
                _log.info("Asked to stop: saved step %d of %s. Run the same command to resume.", step, stage.name)
                raise SystemExit(128 + signal.SIGTERM)

        monitor.close()
        checkpoints.wait()
        if checkpoints.best_step != num_steps:
            state = checkpoints.restore(checkpoints.best_step, state)
        _log.info("Keeping step %d of %s, the best on validation.", checkpoints.best_step, stage.name)
    nnx.update(learner, to_host(state.variables))
