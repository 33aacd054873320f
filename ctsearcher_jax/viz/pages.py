"""A run's report and a prediction's page."""

import dataclasses
from collections.abc import Sequence

import jinja2

from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.viz import figures
from ctsearcher_jax.volume import Volume


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    pictures: Sequence[tuple[str, str]] = ()  # Each a description and a data URI.


def case_section(volume: Volume, groups: figures.Groups, text: str = "") -> Section:
    pictures = [("Fixation heatmaps", figures.data_uri(figures.heatmaps_on_slices(volume, groups), "jpeg"))]
    if volume.affine is not None:
        pictures.insert(0, ("Slice against time", figures.data_uri(figures.slice_against_time(volume, groups))))
        text += " Slices are seen from below, with the patient's right on the left."
    return Section(volume.name, text, pictures=pictures)


def render(title: str, caveats: Sequence[str], sections: Sequence[Section]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("ctsearcher_jax.viz"), autoescape=True, trim_blocks=True)
    return templates.get_template("page.html").render(title=title, caveats=caveats, sections=sections)
