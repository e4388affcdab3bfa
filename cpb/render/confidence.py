"""The confidence section and AP, for people."""

from dataclasses import replace

from cpb.evaluation.result import Evaluation
from cpb.render.blocks import Block, Cell, Table, decimal, share, whole
from cpb.scores.confidence import Confidence
from cpb.settings.combined import Settings
from cpb.settings.commands import CONFIDENCE

_OPTIONAL = {
    "d_ece_position": "D-ECE, position-aware",
    "laece": "LaECE",
    "laace": "LaACE",
    "lrp": "LRP",
}


def confidence_blocks(result: Evaluation, in_full: bool = False) -> list[Block]:
    """Unless details are asked for, a terminal gets one sentence and not the table."""
    blocks: list[Block] = []
    if scores := result.scores:
        table, used = _metrics_table(scores), scores.settings or {}
        blocks.append(_in_plain_words(scores))
        is_default = used == Settings().only(CONFIDENCE) and scores.uncertainty == "entropy"
        if is_default and not in_full:
            blocks.append(replace(table, brief=[]))
        else:
            blocks += [table, _settings_note(scores), *_detail_tables(scores)]
    if result.ap:
        row: list[Cell] = ["all", *map(decimal, (result.ap.ap, result.ap.ap50, result.ap.ap75))]
        blocks.append(Table("COCO average precision", ["", "AP", "AP50", "AP75"], [row]))
    return blocks + omission_notes(result)


def omission_notes(result: Evaluation) -> list[Block]:
    """Which figures are missing and why, and what to know before quoting the others."""
    names = {"scores": "confidence section", "ap": "AP"}
    notes = [f"No {names[key]}: {reason}." for key, reason in result.omitted.items()]
    if scores := result.scores:
        notes += scores.notes
        recalibrated = scores.recalibrated.notes if scores.recalibrated else []
        notes += [f"After recalibration: {n}" for n in recalibrated if n not in scores.notes]
    return list(dict.fromkeys([*notes, *(result.ap.notes if result.ap else [])]))


def _in_plain_words(scores: Confidence) -> str:
    note = (
        "Confidence scores differ from how often their detections are right by "
        f"{100 * scores.d_ece:.1f} points on average (D-ECE {scores.d_ece:.4f}; the same for "
        f"uncertainty, D-UCE, is {scores.d_uce:.4f})"
    )
    if scores.recalibrated:
        return f"{note}, and by {100 * scores.recalibrated.d_ece:.1f} after recalibration."
    return f"{note}. `cpb calibrate --scores isotonic` repairs them."


def _stages(scores: Confidence) -> list[tuple[str, Confidence]]:
    after = [(", recalibrated", scores.recalibrated)] if scores.recalibrated else []
    return [("", scores), *after]


def _metrics_table(scores: Confidence) -> Table:
    rows: list[list[Cell]] = []
    for name, key in (("D-ECE", "d_ece"), ("D-UCE", "d_uce")):
        for suffix, stage in _stages(scores):
            interval = getattr(stage, f"{key}_interval") or (None, None)
            rows.append([name + suffix, decimal(getattr(stage, key)), *map(decimal, interval)])
    rows += [
        [name + suffix, decimal(getattr(stage, key)), "", ""]
        for key, name in _OPTIONAL.items()
        for suffix, stage in _stages(scores)
        if getattr(stage, key) is not None
    ]
    return Table("Confidence scores (0 is best)", ["", "value", "low", "high"], rows)


def _settings_note(scores: Confidence) -> str:
    used = scores.settings or {}
    cap = f"the best {used['confidence_cap']} an image" if used["confidence_cap"] else "no cap"
    note = (
        f"From {scores.n:,} detections: raw score {used['confidence_floor']:g} or more, "
        f"{used['confidence_matcher']} matching at IoU {used['confidence_iou']:g}, {cap}, "
        f"{used['confidence_bins']} bins."
    )
    if (least := used["confidence_least_count"]) > 1:
        note += f" D-ECE drops bins of fewer than {least}."
    if scores.uncertainty == "field":
        note += " D-UCE uses the detections' own uncertainty."
    else:
        ideals = (f"{stage.d_uce_if_calibrated:.4f}{suffix}" for suffix, stage in _stages(scores))
        note += (
            f" D-UCE uses entropy, so perfect scores like these would get {' and '.join(ideals)}."
        )
    if scores.d_ece_position is not None:
        note += (
            f" Position-aware: {used['position_bins']} bins an axis, "
            f"cells of {used['position_least_count']} or more."
        )
    if scores.laece is not None:
        note += f" LaECE: {used['laece_bins']} bins."
    return note


def _detail_tables(scores: Confidence) -> list[Block]:
    tables: list[Block] = []
    for suffix, stage in _stages(scores):
        if stage.classes:
            rows: list[list[Cell]] = [
                [name, decimal(one.d_ece), decimal(one.d_uce), whole(one.n)]
                for name, one in stage.classes.items()
            ]
            tables.append(
                Table(f"Confidence by class{suffix}", ["class", "D-ECE", "D-UCE", "n"], rows)
            )
        if "bins" in (scores.settings or {})["confidence"]:
            rows = [
                [
                    f"{b.low:.3g} to {b.high:.3g}",
                    share(b.mean_score),
                    share(b.precision),
                    whole(b.n),
                ]
                for b in stage.bins
            ]
            tables.append(
                Table(f"Reliability{suffix}", ["scores", "mean score", "right", "n"], rows)
            )
    return tables
