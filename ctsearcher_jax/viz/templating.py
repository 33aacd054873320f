"""Fills the pages' templates. Whatever is filled in stays text, unless the template marks it safe."""

from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("ctsearcher_jax.viz"), autoescape=True, trim_blocks=True)


def fill(template: str, **content: Any) -> str:
    return _TEMPLATES.get_template(template).render(**content)
