"""Drift, for people."""

from cpb.evaluation.drift import Drift, RateShift, Shift
from cpb.evaluation.labelling import LabelsNeeded
from cpb.render.blocks import Block, Cell, Label, Number, Table, blocks_of, share
from cpb.support.text import counted, plural

# For the change of a median: what changed, and the words for a rise and for a fall.
_MEDIAN_WORDS = {
    "score": ("scores are", "higher", "lower"),
    "height": ("boxes are", "taller", "shorter"),
    "aspect ratio": ("boxes are", "wider for their height", "narrower for their height"),
    "boxes an image": ("a typical image with detections has", "more of them", "fewer of them"),
}
_LEAST_TELLING_CHANGE = 0.05  # a median that moves less does not show what happened


@blocks_of.register
def drift_blocks(result: Drift) -> list[Block]:
    changes: list[Shift | RateShift] = [*([result.rate] if result.rate else []), *result.shifts]
    drifted = [_describe(change) for change in changes if change.drifted]
    blocks: list[Block] = [f"Drift: {'; '.join(drifted)}." if drifted else "No drift found."]
    if usual := [_describe(change) for change in changes if change.within_range]:
        blocks.append(
            f"No alarm, as the calibration's own {plural(result.range_over or 'unit')} vary about "
            f"as much: {'; '.join(usual)}."
        )
    if result.labels_needed:
        blocks.append(_advice(result.labels_needed))
    blocks.append(_shifts_table(result))
    if result.rate:
        blocks.append(_rate_table(result.rate))
    if result.why_no_rate:
        blocks.append(
            "Images without detections are not counted, so a detector that finds less may go "
            f"unnoticed: {result.why_no_rate}."
        )
    return [*blocks, result.caveat]


def _describe(change: Shift | RateShift) -> str:
    if isinstance(change, RateShift):
        size = _relative(change.before, change.now, "more", "fewer")
        return f"there are {size} detections an image"
    before, now = change.median_before, change.median_now
    shares = f"went from {change.share_before:.0%} to {change.share_now:.0%}"
    if change.feature == "detections":
        return "no detection is left at the margins' score threshold and in their classes"
    if before is None or now is None:
        kind = f"class {change.where}" if change.feature == "class" else f"classes {change.where}"
        return f"the share of {kind} {shares}"
    if min(before, now) > 0 and abs(now / before - 1) >= _LEAST_TELLING_CHANGE:
        subject, *directions = _MEDIAN_WORDS[change.feature]
        return f"{subject} {_relative(before, now, *directions)}"
    return f"the share with {change.feature} {change.where} {shares}"


def _relative(before: float, now: float, more: str, less: str) -> str:
    return f"{abs(now / before - 1):.0%} {more if now > before else less}"


def _advice(needed: LabelsNeeded) -> str:
    def amount(count: int) -> str:
        if needed.unit == "image":
            return f"about {counted(count, 'image')} with objects"
        noun = needed.unit if needed.unit in ("video", "scene") else f"{needed.unit} group"
        return f"some images from each of about {counted(count, noun)}"

    return (
        f"To see whether the margins hold on the new data, label {amount(needed.for_verdict)} "
        f"and run `cpb evaluate`. To calibrate again, label {amount(needed.for_calibration)}."
    )


def _shifts_table(result: Drift) -> Table:
    rows: list[list[Cell]] = [
        [
            *(shift.feature, Number(shift.median_before, ".3g"), Number(shift.median_now, ".3g")),
            *(shift.where, share(shift.share_before), share(shift.share_now), _finding(shift)),
        ]
        for shift in result.shifts
    ]
    title = (
        f"{result.detections:,} detections now, {result.calibration_detections:,} in calibration"
    )
    columns = ["", "median before", "median now", Label("part that changed most", "largest change")]
    columns += [Label("its share before", "share before"), "share now"]
    return Table(title, [*columns, "finding"], rows)


def _rate_table(rate: RateShift) -> Table:
    row: list[Cell] = ["detections", Number(rate.before, ".3g"), Number(rate.now, ".3g")]
    title = f"Detections an image, over all {counted(rate.images, 'image')}"
    return Table(title, ["", "mean before", "mean now", "finding"], [[*row, _finding(rate)]])


def _finding(change: Shift | RateShift) -> str:
    if change.drifted:
        return "DRIFT"
    if change.within_range:
        return "real, but usual"
    return "real, but small" if change.significant else "within chance"
