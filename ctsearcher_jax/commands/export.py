"""`ctsearcher export`."""

import dataclasses
import logging

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.card import CARD, MODEL_FILES, find_card
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.settings import load_preset

_README = """---
library_name: ctsearcher-jax
---
This model predicts gaze, and is not for diagnosis. To run it: `ctsearcher predict THIS_FOLDER VOLUME --out gaze`.

"""
_EXPLAINS = "It also gives each fixation a sentence: `ctsearcher explain THIS_FOLDER VOLUME`.\n\n"


def run(run: str, out: str, model_file: str | None, overwrite: bool) -> None:
    if model_file:
        load_preset(model_file)
    (source, card), target = find_card(run), Path(out).expanduser()
    if target.resolve() == source.resolve():
        raise InputError(f"{out} is the model's own folder. Choose another.")
    copied = [path for name in MODEL_FILES if name != CARD and (path := source / name).exists()]
    if not overwrite:
        files.refuse_existing(target / name for name in ("README.md", *MODEL_FILES))
    (target / CARD).unlink(missing_ok=True)  # It marks the folder as whole.
    for path in copied:
        with files.atomic(target / path.name) as partial:
            path.copy(partial)
    facts = [["model", card.model.name], ["encoder", card.encoder.name], *(["caveat", each] for each in card.caveats)]
    files.write_text(
        target / "README.md",
        _README + _EXPLAINS * card.model.language.enabled + Table("What it is.", ["fact", "value"], facts).markdown(),
    )
    files.write_json(target / CARD, dataclasses.asdict(card))
    size_mb = sum(path.stat().length for path in copied) / 1e6
    logging.getLogger(__name__).info(
        "Wrote %s (%.1f MB). Give it to `ctsearcher predict` in place of a run.", out, size_mb
    )
