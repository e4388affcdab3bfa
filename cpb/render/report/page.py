"""Putting the report's sections into one HTML page."""

from dataclasses import dataclass
from importlib.resources import files

import jinja2
from markupsafe import Markup

from cpb import __version__
from cpb.render.blocks import Block, Table
from cpb.render.html import as_html
from cpb.render.plain import printable
from cpb.render.report.drawing import Drawing
from cpb.render.report.gallery import LINES


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    drawings: list[Drawing]
    details: list[Table]  # the numbers behind the drawings


@dataclass(frozen=True)
class Page:
    guarantee: str
    key_figures: list[tuple[str, str]]  # each with its meaning
    findings: list[tuple[str, str]]  # each with "good", "bad" or "plain"
    picture: Drawing | None
    sections: list[Section]
    basis: str
    inputs: list[tuple[str, str, str | None]]  # role, name and SHA-256
    settings: dict[str, str]
    command: str | None

    def html(self) -> str:
        environment = jinja2.Environment(
            autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["printable"] = printable
        environment.filters["html"] = lambda blocks: Markup(as_html(blocks))
        template = environment.from_string(
            (files("cpb.render.report") / "page.html").read_text("utf-8")
        )
        return template.render(page=self, lines=LINES.values(), version=__version__)
