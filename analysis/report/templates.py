"""Render the HTML pages. Every value is escaped."""

from importlib.resources import files
from typing import Any

import jinja2


def render(name: str, **values: Any) -> str:
    loader = jinja2.FunctionLoader(lambda name: (files(__package__) / f"{name}.html.jinja").read_text(encoding="utf-8"))
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(name).render(values)
