"""What the report says, and in which order."""

from dataclasses import dataclass

from cpb.conformal.margins import Margins
from cpb.data.left_out import left_out_note
from cpb.evaluation.cross_validation import CrossValidation
from cpb.evaluation.figures import CurvePoint, Residuals
from cpb.evaluation.result import Evaluation
from cpb.evaluation.runs import Runs
from cpb.evaluation.trials import Trial
from cpb.render import evaluation as tables
from cpb.render.blocks import Block, share
from cpb.render.confidence import confidence_blocks
from cpb.render.cross_validation import cross_validation_notes, videos_table
from cpb.render.margins import growth_figures, margin_details
from cpb.render.measures import promised_words
from cpb.render.report import charts
from cpb.render.report.drawing import Drawing
from cpb.render.report.page import Section
from cpb.render.verdict import verdict_notes


@dataclass(frozen=True)
class ReportContent:
    """Result values. With several detections files, the details are of the first."""

    margins: Margins
    runs: Runs
    curves: list[tuple[str, list[CurvePoint]]]
    residuals: Residuals | None
    resampled: Trial
    notes: list[str]

    @property
    def first(self) -> Evaluation:
        return self.runs.runs[0].evaluation


def key_figures(content: ReportContent) -> list[tuple[str, str]]:
    """What a reader decides on: each figure with its meaning."""
    result = content.first
    name = min(result.promised, key=lambda key: result.coverage[key].observed or 0)
    figures = []
    if promised := result.promised_coverage.get(name):
        meaning = f"of {promised_words(name, result)}; the target is {share(promised.target)}"
        figures.append((str(share(promised.observed)), meaning))
    covered = share(result.coverage["objects"].observed)
    figures.append((str(covered), "of all objects covered, missed ones included"))
    pixels, area = growth_figures(content.margins)
    return [*figures, (f"{pixels} px", f"added to each side of a typical box{area}")]


def findings(content: ReportContent) -> list[tuple[str, str]]:
    found, runs = [], content.runs
    for run in runs.runs:
        prefix = f"{run.title}: " if len(runs.runs) > 1 else ""
        result = run.evaluation
        verdict, *notes = (
            cross_validation_notes(result)
            if isinstance(result, CrossValidation)
            else verdict_notes(result)
        )
        found.append((_tone(run.evaluation), prefix + verdict))
        found += [("plain", prefix + note) for note in notes]
    found += [("bad", note) for note in content.notes]
    if weakest := runs.runs[0].evaluation.weakest_slice():
        field, one = weakest
        cover = one.coverage
        where = f" of {runs.runs[0].title}" if len(runs.runs) > 1 else ""
        text = (
            f"Weakest slice{where}: {field} {one.name}, at {share(cover.observed)} "
            f"(95% interval {share(cover.low)} to {share(cover.high)}, n = {cover.n:,})."
        )
        if cover.target and not cover.below_target and (cover.observed or 0) < cover.target:
            text += (
                " Allowing for the number of slices and for calibration's luck, that is no proof."
            )
        found.append(("bad" if cover.below_target else "plain", text))
    return found


def _tone(result: Evaluation) -> str:
    """Green must not suggest that the objects are covered where many are missed."""
    if result.verdict != "consistent":
        return "plain" if result.verdict == "too_little_data" else "bad"
    assert result.evidence is not None
    covered = result.coverage["objects"].observed or 0
    return "good" if covered >= result.evidence.confirms_from else "plain"


def sections(content: ReportContent, gallery: list[Drawing]) -> list[Section]:
    result, runs = content.first, content.runs
    coverage: list[Block] = tables.coverage_blocks(result)
    coverage += filter(None, [left_out_note(result.left_out)])
    if isinstance(result, CrossValidation):
        coverage = [*videos_table(result), *coverage]
    if len(runs.runs) > 1:
        scope = (
            f"Except where files are named, the rest of this page is about {runs.runs[0].title}."
        )
        coverage = [tables.runs_table(runs), scope, *coverage]
    spread = [charts.curve_chart(curves)] if (curves := [c for c in content.curves if c[1]]) else []
    settings, tracking = content.margins.settings, content.margins.tracking
    if content.resampled.coverages and not (settings.per_unit or tracking):
        spread.append(charts.resampling_chart(content.resampled))

    slices = {field: some for field, some in result.slices.items() if some}
    by_slice = [c for n, item in enumerate(slices.items()) for c in charts.slice_charts(n, *item)]
    of_margins = [charts.residual_chart(content.residuals)] if content.residuals else []
    of_margins.append(charts.margin_chart(content.margins))
    if tracking:
        of_margins.append(charts.history_chart(tracking, 1 - settings.alpha))
    of_scores = charts.reliability_charts(result.scores) if result.scores else []
    if any(row.d_ece for row in runs.rows):
        of_scores.append(charts.d_ece_chart(runs.rows))
    every = [
        Section("Coverage", coverage, spread, []),
        Section(
            "Slices",
            [],
            by_slice,
            [tables.slice_table(*item, result.beta) for item in slices.items()],
        ),
        Section("Margins", margin_details(content.margins), of_margins, []),
        Section("Confidence scores", confidence_blocks(result, in_full=True), of_scores, []),
        Section("Examples", [], gallery, []),
    ]
    return [section for section in every if section.blocks or section.drawings]
