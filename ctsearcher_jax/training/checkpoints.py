"""A stage's Orbax checkpoints: the latest, and the best on validation. They are written in the background."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils.epath import Path
from orbax.checkpoint import checkpoint_managers as policies

from ctsearcher_jax.training.step import TrainState


def _validation_loss(metrics: Any) -> float:
    return metrics["validation_loss"]


class Checkpoints:
    """A checkpoint's number is its step, which is also the position in the input."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        best = policies.BestN(get_metric_fn=_validation_loss, reverse=True, n=1, keep_checkpoints_without_metrics=False)
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            best_fn=_validation_loss,
            best_mode="min",
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            cause = "No space left on device" if "No space left" in str(error) else str(error)[:300]
            raise OSError(
                f"could not write a checkpoint in {self._folder}: {cause}. "
                "Earlier ones are intact; run again to resume."
            ) from None

    @property
    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    @property
    def best_step(self) -> int:
        return self._manager.best_step() or 0

    def save(self, step: int, state: TrainState, validation_loss: float | None) -> None:
        metrics = None if validation_loss is None else {"validation_loss": validation_loss}
        with self._writing():
            self._manager.save(step, args=ocp.args.StandardSave(_by_path(state)), metrics=metrics, force=True)  # pyright: ignore[reportCallIssue]

    def restore(self, step: int, like: TrainState) -> TrainState:
        """Onto the shardings of `like`, whatever the mesh that saved it."""
        wanted = {path: ocp.utils.to_shape_dtype_struct(array) for path, array in _by_path(like).items()}
        restored: Any = self._manager.restore(step, args=ocp.args.StandardRestore(wanted))  # pyright: ignore[reportCallIssue]
        return jax.tree.unflatten(jax.tree.structure(like), [restored[path] for path in wanted])

    def wait(self) -> None:
        with self._writing():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._writing():
            self._manager.close()


def _by_path(state: TrainState) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in jax.tree.leaves_with_path(state)
    }
