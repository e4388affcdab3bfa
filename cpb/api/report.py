import hashlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from cpb.api.evaluate import Named, RunDetails, evaluate_each, paired_files
from cpb.api.margins import Margins
from cpb.api.stored import with_margins
from cpb.evaluation.examples import examples
from cpb.evaluation.figures import coverage_curve, resampled, residual_histograms
from cpb.evaluation.runs import Runs
from cpb.io.inputs import path_of
from cpb.io.sources import json_files
from cpb.render.blocks import Block, blocks_of
from cpb.render.margins import basis_note
from cpb.render.report.drawing import Drawing, styled
from cpb.render.report.gallery import overlay
from cpb.render.report.page import Page
from cpb.render.report.photographs import Photographs
from cpb.render.report.sections import Evidence, findings, sections
from cpb.render.verdict import verdict
from cpb.settings.combined import Settings
from cpb.settings.commands import GUARANTEE, MATCHING, READING, why_meaningless
from cpb.support import files
from cpb.support.paths import PathLike
from cpb.support.results import Result
from cpb.support.text import counted


class ReportResult(Result):
    output: str
    verdict: str
    figures: list[str]
    left_out: dict[str, int]


@blocks_of.register
def _blocks(result: ReportResult) -> list[Block]:
    saved = f", and {counted(len(result.figures), 'figure')}" if result.figures else ""
    return [result.verdict, f"Wrote {result.output}{saved}"]


def report(
    gt: Named,
    dt: Named,
    margins: Margins | PathLike,
    output: PathLike,
    *,
    images: PathLike | None = None,
    figures: PathLike | None = None,
    command: str | None = None,
    config: PathLike | None = None,
    **options: Any,
) -> ReportResult:
    """Write the HTML report. `command` is shown as the way to make it again."""
    loaded, settings = with_margins("report", margins, options, config)
    named = paired_files(gt, dt)
    inputs = {str(truth): "Ground truth" for _, truth, _ in named if path_of(truth)}
    for name, _, path in named:
        if path_of(path):
            inputs[str(path)] = "Detections" if name == str(path) else f"Detections ({name})"
    others = {"Margins": path_of(margins), "Config": config, "Index": settings.dt_index}
    if not settings.dt_index and (index := loaded.settings.dt_index) and Path(index).is_file():
        others["Index of the calibration"] = index
    inputs |= {str(path): role for role, path in others.items() if path}
    files.protect(inputs, output)

    evidence, first = _evidence(evaluate_each(named, settings, loaded), loaded, settings)
    photos = Photographs(Path(images) if images else None, first.data.images)
    chosen = examples(first.coverage, lambda image: photos.path(image) is not None)
    with styled():
        gallery = [overlay(n, one, first.coverage, photos) for n, one in enumerate(chosen, 1)]
        page = Page(
            loaded.guarantee.sentence,
            findings(evidence.runs),
            basis_note(loaded),
            [(role, path, _digest(Path(path))) for path, role in inputs.items()],
            _shown_settings(settings),
            command,
            sections(evidence, gallery),
        )
        drawings = [drawing for section in page.sections for drawing in section.drawings]
        saved = {} if figures is None else _figure_files(drawings, Path(figures))
        pictures = [photos.path(one.image) for one in chosen]
        files.protect_all([*inputs, *pictures], [output, *saved])
        files.write(output, [page.html().encode(errors="backslashreplace")])
        for path, drawing in saved.items():
            files.write(path, [drawing.encoded(path.suffix[1:])])
    first_result = evidence.first
    return ReportResult(
        str(output), verdict(first_result), [*map(str, saved)], first_result.left_out
    )


def _evidence(
    results: Iterator[RunDetails], margins: Margins, settings: Settings
) -> tuple[Evidence, RunDetails]:
    first = next(results)
    runs, curves = [], []
    for run, _, coverage, units in chain([first], results):
        runs.append(run)
        if run.evaluation.evidence is not None:
            curves.append((run.name, coverage_curve(coverage, margins, units)))
    trial = resampled(first.data, first.units, settings)
    histograms = residual_histograms(first.coverage, margins)
    return Evidence(margins, Runs.of(runs), curves, histograms, trial), first


def _figure_files(drawings: list[Drawing], folder: Path) -> dict[Path, Drawing]:
    return {folder / f"{one.name}.{kind}": one for one in drawings for kind in one.file_formats}


def _digest(path: Path) -> str:
    """For a folder: the digest of the lines that `sha256sum` prints for its files, by name."""
    if not path.is_dir():
        return files.digest(path) if path.is_file() else "unknown: not a regular file"
    lines = "".join(f"{files.digest(path / name)}  {name}\n" for name in json_files(path))
    return hashlib.sha256(lines.encode(errors="surrogateescape")).hexdigest()


def _shown_settings(settings: Settings) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in settings.only((*GUARANTEE, "scores", *MATCHING, *READING)).items()
        if value is not False and value not in (None, (), {}) and not why_meaningless(settings, key)
    }
