"""Mistakes in an experiment that can be found before it trains."""

from collections.abc import Sequence

from etils.epath import Path

from ctsearcher_jax import workdir as workdirs
from ctsearcher_jax.config import Config
from ctsearcher_jax.data import Dataset
from ctsearcher_jax.data.datasets import source_stamps
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.metrics.protocols import Framed, find_protocol
from ctsearcher_jax.training.mesh import Layout


def check_experiment(config: Config, workdir: Path) -> None:
    """Finds the mistakes that show before anything is written."""
    workdirs.check_config(workdir, config)
    for data in (config.data, *config.data.cotrained):
        source_stamps(data, "data")
    if config.data.cotrained and config.evaluation.folds:
        raise InputError("config.evaluation.folds divides one dataset. Set it to 0, or empty config.data.cotrain.")
    if not config.stages:
        raise InputError("there is nothing to train: set config.train.epochs or config.train.steps")
    if "pretrain" in config.stages:
        try:
            source_stamps(config.pretrain.data, "pretrain.data")
        except InputError as error:
            switch = "steps" if config.pretrain.steps else "epochs"
            raise InputError(
                f"there is no pretraining data. To go without, pass --config.pretrain.{switch}=0. {error}"
            ) from None
    for stage in config.stages.values():
        Layout.of(config.system, stage.batch_size)
    if not config.evaluation.protocols:
        raise InputError("config.evaluation.protocols is empty")
    for protocol in config.evaluation.protocols:
        find_protocol(protocol)
    if config.encoder.trainable and config.encoder.input_shape is None:
        raise InputError(
            "a trainable encoder needs volumes of one size: set config.encoder.input_shape, such as 512,512,192"
        )
    for other in config.evaluation.compare_with:
        if not (Path(other) / "results.json").exists():
            raise InputError(f"config.evaluation.compare_with names {other}, which is not a finished run")


def check_data(config: Config, folds: Sequence[Dataset], cotrained: Sequence[Dataset], seen_before: set[str]) -> None:
    """`seen_before` holds the digests of the volumes that the model meets before it trains on a fold."""
    for protocol in config.evaluation.protocols:
        Framed.of(folds[0].test[0].scanpaths, find_protocol(protocol))
    if config.model.language.enabled and not all(any(fold.training_sentences()) for fold in folds):
        raise InputError(
            "the language decoder has no sentence to learn from. Write some with `ctsearcher annotate` and give its "
            "table as config.data.scanpaths, or set config.model.language.enabled=False."
        )
    readers = {scanpath.subject for case in folds[0].cases for scanpath in case.scanpaths}
    if (group := set(config.reinforce.first_group)) and not (config.model.knows_readers and group < readers):
        raise InputError("config.reinforce.first_group needs a model that knows readers, and must name some of them")
    if leaked := [
        case.name for each in (*folds, *cotrained) for case in each.test if case.volume_digest in seen_before
    ]:
        raise InputError(
            f"the test volume {leaked[0]} is also in config.pretrain.data, or in the data of config.start_from. "
            "Test on other volumes."
        )
