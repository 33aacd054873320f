"""A page of tables and pictures, for the report of a run or a sweep."""

import dataclasses
from collections.abc import Sequence

from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.viz.templating import fill


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    pictures: Sequence[tuple[str, str]] = ()  # Each a caption and a data URI.
    is_prose: bool = False  # Whether its tables hold words, not numbers.


def render(title: str, caveats: Sequence[str], sections: Sequence[Section]) -> str:
    return fill("page.html", title=title, caveats=caveats, sections=sections)
