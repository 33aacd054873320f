"""What a finished experiment leaves for people to read: tables in three formats, and report.html."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.data import Case
from ctsearcher_jax.evaluation import behaviour
from ctsearcher_jax.evaluation.experiment import BY_READER, DIFFERENCE, Results, Tables
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.metrics.behaviour import Mask
from ctsearcher_jax.scanpath import Scanpath, by_name
from ctsearcher_jax.viz import figures
from ctsearcher_jax.viz.events import read_scalars
from ctsearcher_jax.viz.pages import Section, render
from ctsearcher_jax.viz.scene import Groups, Scene

_CASES_AT_EACH_END = 2
_RANKED_BY = "scanmatch"  # Every model has it, with or without durations.
_ABOUT_SPEED = ("volumes_per_second", "model_tflops_per_second", "model_flop_utilisation", "input_share")
INTERVALS = "Means with 95% bootstrap intervals over recordings."


def result_tables(results: Results) -> list[Table]:
    tables = []
    for protocol, rows in results.items():
        plain = {name: row for name, row in rows.items() if not name.startswith((DIFFERENCE, BY_READER))}
        tables.append(Table.of(f"Test scores under the {protocol} protocol.", plain))
        for prefix, caption in (
            (DIFFERENCE, "The model minus each row, paired"),
            (BY_READER, "The model against each reader"),
        ):
            chosen = {name.removeprefix(prefix): row for name, row in rows.items() if name.startswith(prefix)}
            tables.append(Table.of(f"{caption}, under the {protocol} protocol.", chosen))
    return tables


def write_tables(workdir: Path, tables: Sequence[Table], notes: Sequence[str]) -> None:
    captioned = [dataclasses.replace(table, caption=" ".join([table.caption, INTERVALS, *notes])) for table in tables]
    files.write_text(workdir / "results.md", "\n".join(table.markdown() for table in captioned))
    files.write_text(workdir / "results.tex", "\n".join(table.latex() for table in captioned))


def _training_section(workdir: Path) -> Section:
    stages: dict[str, dict[str, dict[str, dict[int, float]]]] = {}  # By stage, then panel, then line.
    for folder in sorted([*workdir.glob("tensorboard/*"), *workdir.glob("fold_*/tensorboard/*")]):
        fold = "" if folder.parent.parent == workdir else folder.parent.parent.name
        panels = stages.setdefault(folder.name, {"loss": {}, "validation_loss": {}})
        for tag, values in read_scalars(folder).items():
            if tag not in _ABOUT_SPEED:
                panels.setdefault(tag, {})[fold] = values
    order = sorted(stages, key=lambda stage: (stage != "pretrain", stage != "train"))
    text = "Means since the last logged step. Each stage keeps the step with the lowest validation loss."
    return Section(
        "Training",
        text if stages else "The workdir has no TensorBoard events to draw.",
        pictures=[(f"Stage {stage}", figures.data_uri(figures.curves(stages[stage]))) for stage in order],
    )


def best_and_worst(scores: ScoreTable) -> dict[str, dict[str, float]]:
    """Volumes by their mean over readers, the most extreme first. None is at both ends."""
    values, names = scores.values[_RANKED_BY], np.array(scores.names)
    defined = ~np.isnan(values)
    means = {name: float(values[defined & (names == name)].mean()) for name in dict.fromkeys(names[defined].tolist())}
    ranked = sorted(means.items(), key=lambda each: -each[1])
    middle = (len(ranked) + 1) // 2
    return {
        "Best": dict(ranked[:middle][:_CASES_AT_EACH_END]),
        "Worst": dict(ranked[middle:][::-1][:_CASES_AT_EACH_END]),
    }


def _case_sections(scores: Tables, cases: Mapping[str, Case], groups: Groups, caveats: Sequence[str]) -> list[Section]:
    (protocol, rows), named = next(iter(scores.items())), {label: by_name(group) for label, group in groups.items()}

    def picture(name: str, score: float) -> tuple[str, str]:
        scene = Scene(
            cases[name].read_volume(), {label: group[name] for label, group in named.items() if name in group}, caveats
        )
        return f"{name}: {_RANKED_BY} {score:.3f}", figures.data_uri(figures.navigation_and_heatmaps(scene), "jpeg")

    text = f"By the model's {_RANKED_BY} under the {protocol} protocol, averaged over a volume's readers."
    return [
        Section(f"{end} test cases", text, pictures=[picture(*each) for each in chosen.items()])
        for end, chosen in best_and_worst(rows["model"]).items()
        if chosen
    ]


def write_report(
    workdir: Path,
    results: Results,
    scores: Tables,
    cases: Sequence[Case],
    predictions: Mapping[str, Sequence[Scanpath]],
    caveats: Sequence[str],
    provenance: Sequence[Table],
) -> None:
    """`predictions` holds the test scanpaths of this run's model, and of any that it is shown beside."""
    case_named = {case.name: case for case in cases}
    groups = {"readers": [scanpath for case in cases for scanpath in case.scanpaths], **predictions}

    def body(name: str) -> Mask | None:
        return None if case_named[name].geometry.affine is None else Mask.of_body(case_named[name].read_volume())

    measured = behaviour.measure_groups(groups, body, lambda name: case_named[name].recording)
    estimates = {label: table.estimates() for label, table in measured.items()}
    files.write_json(
        workdir / "behaviour.json",
        {label: estimates[label] | {"percentiles": behaviour.distributions(group)} for label, group in groups.items()},
    )
    means, reading = (result_tables(results), Table.of("Reading behaviour, per scanpath.", estimates, "measure"))
    write_tables(workdir, [*means, reading], caveats)

    spread = figures.histograms({label: behaviour.pooled_values(group) for label, group in groups.items()})
    sections = [
        Section("Scores", f"{INTERVALS} Higher is better, except for sed and kl.", means),
        _training_section(workdir),
        Section(
            "Reading behaviour",
            "Amplitudes are millimetres within the slice, or pixels for images.",
            [reading],
            [("Distributions", figures.data_uri(spread))],
        ),
        *_case_sections(scores, case_named, groups, caveats),
        Section("What produced this", "A digest changes with any change of content.", provenance, is_prose=True),
    ]
    files.write_text(workdir / "report.html", render(f"Run {workdir.name}", caveats, sections))
