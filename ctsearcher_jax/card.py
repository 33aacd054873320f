"""The description of a stored model. Reading it does not import JAX."""

import dataclasses
from typing import Any

from etils.epath import Path

from ctsearcher_jax import files, hub
from ctsearcher_jax.config import EncoderConfig, ModelConfig, Precision, Temperature
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.settings import from_values

RUN_FORMAT = 1
MODEL_FOLDER, CARD, WEIGHTS = "model", "model.json", "weights.safetensors"
MODEL_FILES = (WEIGHTS, "task_tokenizer.json", "sentence_tokenizer.json", CARD)


@dataclasses.dataclass(frozen=True)
class ModelCard:
    """What rebuilds a trained model, and what its outputs must say about it."""

    encoder: EncoderConfig
    model: ModelConfig
    readers: tuple[str, ...]
    precision: Precision
    temperature: Temperature
    caveats: tuple[str, ...]
    seen_volumes: tuple[str, ...] = ()  # Digests of those that it trained or validated on.
    simulated: bool = False
    format: int = RUN_FORMAT


def require_format(stored: Any, path: Path) -> None:
    if not isinstance(stored, dict) or stored.get("format") != RUN_FORMAT:
        raise InputError(f"{path} is not in run format {RUN_FORMAT}. If a newer ctsearcher-jax wrote it, upgrade.")


def is_saved(folder: Path) -> bool:
    return (folder / CARD).exists()


def _is_on_hub(name: str) -> bool:
    """A missing run in a local folder, or in the default one, is a mistake and is not looked for."""
    owner = name.partition("/")[0]
    return hub.is_name(name) and owner != "runs" and not Path(owner).exists()


def find_card(path: files.PathLike) -> tuple[Path, ModelCard]:
    """The model's folder and its card, from a workdir, an export, or a hub repository that holds one."""
    if isinstance(path, str) and _is_on_hub(path):
        with located(f"{path} is not a folder here"):
            path = hub.fetch_folder(path, MODEL_FILES)
    path = Path(path).expanduser()
    folder = path if is_saved(path) else path / MODEL_FOLDER
    if not is_saved(folder):
        if is_saved(path / "fold_0" / MODEL_FOLDER):
            raise InputError(f"{path} is a cross-validation. Name one of its folds, such as {path / 'fold_0'}.")
        unfinished = (path / "config.json").exists()
        raise InputError(
            f"{path} "
            + ("has not finished training. Run its command again." if unfinished else "is not the workdir of a run")
        )
    stored = files.read_json(folder / CARD)
    require_format(stored, folder / CARD)
    with located(folder / CARD):
        card = from_values(ModelCard, stored, "card")
    return folder, card
