from itertools import chain
from pathlib import Path
from typing import Any

from cpb.api.evaluate import Named, evaluate_each, paired_files
from cpb.api.margins import Margins
from cpb.api.pages import Inputs, public_name, write_page
from cpb.api.stored import with_margins
from cpb.evaluation.figures import coverage_curve, resample_calibration, residual_histograms
from cpb.evaluation.runs import Run, Runs
from cpb.io.inputs import path_of
from cpb.render.blocks import Block, blocks_of
from cpb.render.report.sections import ReportContent
from cpb.render.verdict import verdict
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
    """Write the HTML report on a test set. `command` is shown as the way to make it again."""
    loaded, settings = with_margins("report", margins, options, config)
    named = paired_files(gt, dt)
    truths = {str(path_of(truth)): truth for _, truth, _ in named}
    inputs: Inputs = [("Ground truth", truth) for truth in truths.values()]
    for name, _, found in named:
        has_own_name = len(named) > 1 and name != str(path_of(found))
        inputs.append((f"Detections ({name})" if has_own_name else "Detections", found))
    others = {"Margins": margins, "Config": config, "Index": settings.dt_index}
    if not settings.dt_index and (index := loaded.settings.dt_index) and Path(index).is_file():
        others["Index of the calibration"] = index
    inputs += [(role, given) for role, given in others.items() if given is not None]
    files.protect([path_of(given) for _, given in inputs], output)

    results = evaluate_each(named, settings, loaded)
    first = next(results)
    runs, curves = [], []
    for run, _, coverage, units in chain([first], results):
        runs.append(Run(public_name(run.name), public_name(run.file), run.evaluation))
        if run.evaluation.evidence is not None:
            curves.append((runs[-1].name, coverage_curve(coverage, loaded, units)))
    histograms = residual_histograms(first.coverage, loaded)
    trial = resample_calibration(first.data, first.units, settings)
    content = ReportContent(loaded, Runs.of(runs), curves, histograms, trial, [])
    saved = write_page(
        content, first.coverage, first.units, settings, inputs, output, images, figures, command
    )
    result = content.first
    return ReportResult(str(output), verdict(result), [*map(str, saved)], result.left_out)
