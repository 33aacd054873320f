"""What a finished experiment leaves for people to read: tables in three formats, and report.html."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.data import Case
from ctsearcher_jax.evaluation import behaviour
from ctsearcher_jax.evaluation.experiment import BY_READER, DIFFERENCE, Results
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.metrics.behaviour import Mask
from ctsearcher_jax.scanpath import Scanpath, by_name
from ctsearcher_jax.viz import figures
from ctsearcher_jax.viz.pages import Section, case_section, render

_CASES_SHOWN = 3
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


def write_report(
    workdir: Path,
    results: Results,
    cases: Sequence[Case],
    predictions: Mapping[str, Sequence[Scanpath]],
    caveats: Sequence[str],
    provenance: Mapping[str, Any],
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
    scores, reading = (result_tables(results), Table.of("Reading behaviour, per scanpath.", estimates, "measure"))
    write_tables(workdir, [*scores, reading], caveats)

    spread = figures.histograms({label: behaviour.pooled_values(group) for label, group in groups.items()})
    named = {label: by_name(group) for label, group in groups.items()}
    shown = cases[:: max(len(cases) // _CASES_SHOWN, 1)][:_CASES_SHOWN]
    sections = [
        Section("Scores", f"{INTERVALS} Higher is better, except for sed and kl.", scores),
        Section(
            "Reading behaviour",
            "Amplitudes are millimetres within the slice, or pixels for images.",
            [reading],
            [("Distributions", figures.data_uri(spread))],
        ),
        *(
            case_section(
                case.read_volume(), {label: group[case.name] for label, group in named.items()}, "A test case."
            )
            for case in shown
        ),
        Section(
            "What produced this",
            tables=[Table("", ["setting", "value"], [[key, str(value)] for key, value in provenance.items()])],
        ),
    ]
    files.write_text(workdir / "report.html", render(f"Run {workdir.name}", caveats, sections))
