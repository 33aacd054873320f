"""An experiment from start to finish: data, features, training stages, evaluation, report.

Each part leaves its result in the workdir, and is skipped if that is there.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping

import jax.numpy as jnp
from etils.epath import Path
from flax import nnx

from ctsearcher_jax import files, hosts
from ctsearcher_jax import workdir as workdirs
from ctsearcher_jax.card import MODEL_FOLDER, ModelCard, is_saved
from ctsearcher_jax.config import RANDOM_WEIGHTS, Config
from ctsearcher_jax.data import Dataset
from ctsearcher_jax.data.datasets import open_dataset
from ctsearcher_jax.data.inputs import glance_loader, input_loaders
from ctsearcher_jax.data.splits import cross_validation_folds
from ctsearcher_jax.encoders import Encoder, build_encoder, load_encoder
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.evaluation.experiment import Tables, summarise
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.evaluation.testing import LIKELIHOOD, SCORES, evaluate_folder, write_predictions
from ctsearcher_jax.io import read_scanpaths
from ctsearcher_jax.io.records import labellers
from ctsearcher_jax.metrics.protocols import find_protocol
from ctsearcher_jax.models import Explained, Init, Model, build_model, state
from ctsearcher_jax.models.language.tokens import Tokenizers
from ctsearcher_jax.preflight import check_data, check_experiment
from ctsearcher_jax.runtime import cache_compiled_programs, compute_dtype
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.training.explainer import NOT_A_DIAGNOSIS
from ctsearcher_jax.training.loop import Stage, train_stage
from ctsearcher_jax.training.reinforcement import self_critical
from ctsearcher_jax.training.run import Run, load_run, model_for
from ctsearcher_jax.training.step import Learner
from ctsearcher_jax.viz.provenance import provenance_tables
from ctsearcher_jax.viz.report import result_tables, write_report

_log = logging.getLogger(__name__)


def _fold_folders(workdir: Path, config: Config) -> list[Path]:
    return [workdir / f"fold_{index}" for index in range(config.evaluation.folds)] or [workdir]


def read_scores(workdir: Path, config: Config) -> Tables:
    """Of a finished run, with its folds pooled."""
    scores = [files.read_json(folder / SCORES) for folder in _fold_folders(workdir, config)]
    return {
        protocol: {
            row: ScoreTable.concatenate([ScoreTable.from_json(each[protocol][row]) for each in scores]) for row in rows
        }
        for protocol, rows in scores[0].items()
    }


@dataclasses.dataclass(frozen=True, eq=False)
class _Experiment:
    config: Config
    workdir: Path
    cache: Path
    encoder: Encoder
    dataset: Dataset
    pretraining_dataset: Dataset | None
    start: Run | None
    others: list[Dataset]  # For co-training.

    @property
    def seen_before(self) -> set[str]:
        """The digests of the volumes that the model meets before the `train` stage."""
        pretraining = self.pretraining_dataset
        cases = pretraining.train + pretraining.validation if pretraining else ()
        return {case.volume_digest for case in cases} | set(self.start.card.seen_volumes if self.start else ())

    @property
    def caveats(self) -> tuple[str, ...]:
        distinct = {(case.volume_digest, case.recording) for case in self.dataset.cases}
        has_copies = len(distinct) > len(dict(distinct))
        tested = {case.recording for case in self.dataset.test}
        is_divided = any(case.recording in tested for case in self.dataset.train + self.dataset.validation)
        language = self.config.model.language
        caveats = {
            "The published split has recordings on both sides, so test scores are too high.": is_divided
            and not self.config.evaluation.folds,
            "It was fine-tuned from a model of simulated data.": self.start and self.start.card.simulated,
            "Some recordings hold identical volumes, so the test split may not be unseen.": has_copies,
            "The data is simulated: this says nothing about real readers.": self.dataset.simulated,
            "The pretraining data is simulated.": self.pretraining_dataset and self.pretraining_dataset.simulated,
            "The encoder has random weights, not pretrained ones.": self.config.encoder.weights == RANDOM_WEIGHTS,
            "The language decoder starts from random weights.": language.enabled and language.weights == RANDOM_WEIGHTS,
            f"The true sentences come from {labellers([self.dataset, *self.others]) or 'the table'}.": language.enabled,
            NOT_A_DIAGNOSIS: language.enabled,
        }
        return (*(caveat for caveat, applies in caveats.items() if applies), *self.config.model.caveats)

    def _tokenizers(self, dataset: Dataset) -> Tokenizers:
        """A model that is fine-tuned keeps those that it has."""
        prompts = (case.task.prompt(answer) for case in dataset.train for answer in ("", *case.task.answers.values()))
        kept = self.start.texts.tokenizers if self.start else Tokenizers()
        return kept.completed(self.config.model, prompts, dataset.training_sentences())

    def _train(self, dataset: Dataset, folder: Path) -> None:
        config, encoder = self.config, nnx.clone(self.encoder)
        everyone = sorted(
            {
                scanpath.subject
                for each in (self.dataset, *self.others)
                for case in each.cases
                for scanpath in case.scanpaths
            }
        )
        readers = tuple(everyone) if config.model.knows_readers else ()
        tokenizers = self._tokenizers(dataset)
        model = model_for(config.model, encoder, readers, tokenizers, Init(config.seed, encoder.dtype))
        if self.start is None:
            model.load_pretrained()
        else:
            _take_weights(model, self.start, readers)
        learner = Learner(model, encoder if config.encoder.trainable else None)
        seen = tuple(sorted(self.seen_before | {case.volume_digest for case in dataset.train + dataset.validation}))
        described = encoder.config, config.model, readers, config.precision, config.evaluation.temperature
        card = ModelCard(*described, self.caveats, seen, self.dataset.simulated)
        run = Run(card, encoder, model, tokenizers)
        for name, stage in config.stages.items():
            # Pretraining sees no fold's data, so the folds share it, and it knows none of their readers.
            pretraining = self.pretraining_dataset if name == "pretrain" else None
            data, data_config = (pretraining, config.pretrain.data) if pretraining else (dataset, config.data)
            data = data.with_mirror_images() if data_config.mirror else data
            if name == "reinforce":
                objectives = (
                    self_critical(
                        config.reinforce, find_protocol(config.evaluation.protocols[0]), readers, model.parameter_groups
                    ),
                )
                if hosts.is_lead():
                    Run(dataclasses.replace(card, temperature=1.0), encoder, model, tokenizers).save(
                        folder / LIKELIHOOD
                    )
            else:
                objectives = model.objectives(name)
            loaders = input_loaders(learner.input_names, encoder, data.train + data.validation, self.cache, run.texts)
            known, place = ((), self.workdir) if pretraining else (readers, folder)
            train_stage(
                learner,
                Stage(name, stage, objectives, data, loaders, data_config.jitter_deg, glance_loader(run.texts)),
                known,
                config,
                place,
            )
        if hosts.is_lead():
            run.save(folder / MODEL_FOLDER)

    def run_fold(self, dataset: Dataset, folder: Path) -> None:
        if not is_saved(folder / MODEL_FOLDER):
            self._train(dataset.with_others(self.others), folder)
            hosts.wait_until(lambda: is_saved(folder / MODEL_FOLDER))
        if not (folder / SCORES).exists():
            evaluate_folder(folder, [dataset, *self.others], self.config, self.cache)
            hosts.wait_until((folder / SCORES).exists)

    def report(self, folds: Mapping[Path, Dataset], provenance: list[Table]) -> None:
        """results.json comes last, and marks the run as finished."""
        cases = {case.name: case for dataset in folds.values() for case in dataset.test}

        def predictions(folder: Path) -> list[Scanpath]:
            scanpaths = read_scanpaths(folder / "predictions.csv")
            return [each.on(cases[each.name].geometry) for each in scanpaths if each.name in cases]

        groups = {"model": [scanpath for folder in folds for scanpath in predictions(folder)]}
        if self.workdir not in folds:
            write_predictions(self.workdir / "predictions.csv", groups["model"], self.dataset.simulated)
        for other in map(Path, self.config.evaluation.compare_with):
            groups[f"run {other.name}"] = predictions(other)
            if {scanpath.name for scanpath in groups[f"run {other.name}"]} != cases.keys():
                raise InputError(
                    f"{other}, in config.evaluation.compare_with, was tested on other volumes. Leave it out."
                )
        results = summarise(scores := read_scores(self.workdir, self.config))
        write_report(self.workdir, results, scores, list(cases.values()), groups, self.caveats, provenance)
        files.write_json(self.workdir / "results.json", results)
        _log.info("\n%s\n%s", result_tables(results)[0].markdown(), "\n".join(self.caveats))


def run_experiment(config: Config, workdir: files.PathLike) -> None:
    workdir = Path(workdir).expanduser()
    hosts.join(config.system)
    check_experiment(config, workdir)
    cache_compiled_programs()
    start, dtype = load_run(config.start_from) if config.start_from else None, compute_dtype(config.precision)
    encoder = build_encoder(config.encoder, Init(None, dtype)) if start else load_encoder(config.encoder, dtype)
    if start is not None:
        with located(config.start_from):
            state.assign(encoder, state.arrays_of(start.encoder))
    build_model(config.model, encoder.signature(), Init(None))  # Checks its sizes.
    with files.exclusive(workdir) if hosts.is_lead() else contextlib.nullcontext():
        workdirs.check_config(workdir, config)  # Another run may have claimed it meanwhile.
        cache = Path(config.system.cache_dir).expanduser() if config.system.cache_dir else workdir / "cache"
        datasets = {"data": open_dataset(config.data, "data", cache)}
        if "pretrain" in config.stages:
            datasets["pretrain.data"] = open_dataset(config.pretrain.data, "pretrain.data", cache)
        others = [open_dataset(each, "data", cache) for each in config.data.cotrained]
        datasets |= {f"data.cotrain: {each.name}": each for each in others}
        experiment = _Experiment(
            config, workdir, cache, encoder, datasets["data"], datasets.get("pretrain.data"), start, others
        )
        folds = {workdir: experiment.dataset}
        if config.evaluation.folds:
            parts = cross_validation_folds(experiment.dataset, config.evaluation.folds, config.data.split_seed)
            folds = dict(zip(_fold_folders(workdir, config), parts, strict=True))
        check_data(config, [fold.with_others(others) for fold in folds.values()], others, experiment.seen_before)

        digests = {key: dataset.digest() for key, dataset in datasets.items()}
        digests["encoder.weights"] = state.digest(encoder)
        digests |= {"start_from": state.digest(start.model)} if start else {}
        protocols = {name: dataclasses.asdict(find_protocol(name)) for name in config.evaluation.protocols}
        details = {"compute_type": jnp.dtype(encoder.dtype).name, "caveats": experiment.caveats, "protocols": protocols}
        record = workdirs.claim(workdir, config, digests, details)
        for folder, dataset in folds.items():
            experiment.run_fold(dataset, folder)
        is_reported = all((workdir / name).exists() for name in ("results.json", "report.html"))
        if hosts.is_lead() and (config.evaluation.compare_with or not is_reported):
            experiment.report(folds, provenance_tables(config, record, datasets, folds))
        hosts.wait_until((workdir / "results.json").exists)
    _log.info("Finished: %s", workdir / "report.html")


def _take_weights(model: Model, start: Run, readers: tuple[str, ...]) -> None:
    """With other readers, the parameters that are named for them start afresh. So does a new language decoder."""
    if isinstance(model, Explained) and not isinstance(start.model, Explained):
        model.load_pretrained()
        model = model.gaze
    source = (
        start.model.gaze if isinstance(start.model, Explained) and not isinstance(model, Explained) else start.model
    )
    fresh = {name: array for name, array in state.arrays_of(model).items() if "reader" in name}
    with located("config.start_from"):
        state.assign(model, state.arrays_of(source) | (fresh if readers != start.card.readers else {}))
