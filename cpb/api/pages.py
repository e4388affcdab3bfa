"""Writing the HTML page, for `report` and for `calibrate --report`."""

import shlex
from pathlib import Path

import msgspec

from cpb.conformal.coverage import Coverage
from cpb.conformal.margins import Margins
from cpb.data.dataset import Dataset
from cpb.data.units import Units
from cpb.evaluation.cross_validation import HeldOut
from cpb.evaluation.examples import choose_examples
from cpb.evaluation.figures import resample_calibration
from cpb.evaluation.runs import Run, Runs
from cpb.io.inputs import Input, digest_of, path_of
from cpb.render.margins import basis_note
from cpb.render.report.drawing import styled
from cpb.render.report.gallery import overlay
from cpb.render.report.page import Page
from cpb.render.report.photographs import Photographs
from cpb.render.report.sections import ReportContent, findings, key_figures, sections
from cpb.settings.combined import Settings
from cpb.settings.commands import GUARANTEE, MATCHING, READING, why_meaningless
from cpb.support import files
from cpb.support.paths import PathLike

Inputs = list[tuple[str, Input]]  # each with its role


def write_page(
    content: ReportContent,
    coverage: Coverage,
    units: Units,
    settings: Settings,
    inputs: Inputs,
    output: PathLike,
    images: PathLike | None,
    figures: PathLike | None,
    command: str | None,
) -> list[Path]:
    """Gives the files that it saved in the folder `figures`."""
    photos = Photographs(Path(images) if images else None, units.images)
    chosen = choose_examples(coverage, units.independent, lambda at: photos.path(at) is not None)
    with styled():
        gallery = [overlay(number, one, coverage, photos) for number, one in enumerate(chosen, 1)]
        page = Page(
            content.margins.guarantee.sentence,
            key_figures(content),
            findings(content),
            gallery[0] if gallery else None,
            sections(content, gallery),
            basis_note(content.margins),
            [(role, public_name(given), digest_of(given)) for role, given in inputs],
            _shown_settings(settings),
            command and shlex.join(map(_without_absolute_path, shlex.split(command))),
        )
        drawings = [one for section in page.sections for one in section.drawings if figures]
        saved = {
            Path(figures or "", f"{one.name}.{kind}"): one
            for one in drawings
            for kind in one.file_formats
        }
        read = [*(path_of(given) for _, given in inputs), *(photos.path(e.image) for e in chosen)]
        files.protect_all(read, [output, *saved])
        files.write(output, [page.html().encode(errors="backslashreplace")])
        for path, drawing in saved.items():
            files.write(path, [drawing.encoded(path.suffix[1:])])
    return list(saved)


def write_cross_validation_page(
    held_out: HeldOut,
    data: Dataset,
    units: Units,
    margins: Margins,
    notes: list[str],
    inputs: Inputs,
    output: PathLike,
    images: PathLike | None,
    command: str | None,
) -> None:
    runs = Runs.of([Run("cross-validated", "cross-validated", held_out.result)])
    trial = resample_calibration(data, units, margins.settings)
    content = ReportContent(margins, runs, [], None, trial, notes)
    settings = margins.settings
    write_page(content, held_out.coverage, units, settings, inputs, output, images, None, command)


def public_name(given: Input) -> str:
    """An input's name on a page that others will read, which should not show a user's folders."""
    return "data in memory" if path_of(given) is None else _without_absolute_path(str(given))


def _without_absolute_path(word: str) -> str:
    """Also within `name=path`. A path under the current folder stays whole, from there on."""
    name, equals, rest = word.partition("=")
    path = Path(word)
    if not path.is_absolute():
        return name + equals + _without_absolute_path(rest) if equals else word
    is_below = path.is_relative_to(Path.cwd()) and Path.cwd() != Path.cwd().parent
    return str(path.relative_to(Path.cwd())) if is_below else path.name


def _shown_settings(settings: Settings) -> dict[str, str]:
    return {
        key: _without_absolute_path(value) if isinstance(value, str) else _as_json(value)
        for key, value in settings.only((*GUARANTEE, "scores", *MATCHING, *READING)).items()
        if value is not False and value not in (None, (), {}) and not why_meaningless(settings, key)
    }


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
