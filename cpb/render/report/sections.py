"""What the report says, and in which order."""

from dataclasses import dataclass

from cpb.conformal.margins import Margins
from cpb.data.left_out import left_out_note
from cpb.evaluation.comparison import Trial
from cpb.evaluation.figures import CurvePoint, Residuals
from cpb.evaluation.result import Evaluation
from cpb.evaluation.runs import Runs
from cpb.render import evaluation as tables
from cpb.render.blocks import Block, share
from cpb.render.confidence import confidence_blocks
from cpb.render.margins import margin_details
from cpb.render.report import charts
from cpb.render.report.drawing import Drawing
from cpb.render.report.page import Section
from cpb.render.verdict import verdict_notes


@dataclass(frozen=True)
class Evidence:
    """Result values. With several detections files, the details are of the first."""

    margins: Margins
    runs: Runs
    curves: list[tuple[str, list[CurvePoint]]]
    residuals: Residuals | None
    resampled: Trial

    @property
    def first(self) -> Evaluation:
        return self.runs.runs[0].evaluation


def findings(runs: Runs) -> list[tuple[str, str]]:
    found = []
    for run in runs.runs:
        prefix = f"{run.title}: " if len(runs.runs) > 1 else ""
        verdict, *notes = verdict_notes(run.evaluation)
        found.append((_tone(run.evaluation), prefix + verdict))
        found += [("bad", prefix + note) for note in notes]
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
        return "bad"
    assert result.evidence is not None
    covered = result.coverage["objects"].observed or 0
    return "good" if covered >= result.evidence.confirms_from else "plain"


def sections(evidence: Evidence, gallery: list[Drawing]) -> list[Section]:
    result, runs = evidence.first, evidence.runs
    coverage: list[Block] = tables.coverage_blocks(result)
    coverage += filter(None, [left_out_note(result.left_out)])
    if len(runs.runs) > 1:
        scope = (
            f"Except where files are named, the rest of this page is about {runs.runs[0].title}."
        )
        coverage = [tables.runs_table(runs), scope, *coverage]
    spread = [charts.curve_chart(evidence.curves)] if evidence.curves else []
    if evidence.resampled.coverages:
        spread.append(charts.resampling_chart(evidence.resampled))
    else:
        coverage.append("The test data is too small to show coverage over resampled calibrations.")

    slices = {field: some for field, some in result.slices.items() if some}
    by_slice = [c for n, item in enumerate(slices.items()) for c in charts.slice_charts(n, *item)]
    of_margins = [charts.residual_chart(evidence.residuals)] if evidence.residuals else []
    of_margins.append(charts.margin_chart(evidence.margins))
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
        Section("Margins", margin_details(evidence.margins), of_margins, []),
        Section("Confidence scores", confidence_blocks(result, in_full=True), of_scores, []),
        Section("Examples", [], gallery, []),
    ]
    return [section for section in every if section.blocks or section.drawings]
