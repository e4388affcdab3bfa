"""Results as paragraphs and tables: for a terminal, Markdown, CSV, a notebook and the report."""

from cpb.render.blocks import blocks_of
from cpb.render.html import as_html
from cpb.support.results import Result

Result.to_html = lambda result: as_html(blocks_of(result))
