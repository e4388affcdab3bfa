"""A calibration, for people."""

from statistics import fmean
from typing import Any

from cpb.conformal.cost import BoxCost
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.conformal.methods.informed import Informed
from cpb.conformal.methods.paper import Additive, Multiplicative
from cpb.conformal.rule import Group, band_names
from cpb.conformal.tracking import Tracking
from cpb.data.boxes import SIDES
from cpb.render.blocks import Block, Cell, Number, Table, blocks_of, decimal, share, whole
from cpb.render.provenance import provenance_blocks
from cpb.render.tracking import history_table
from cpb.support.text import counted, listed, plural

SIDE_WORDS = ("left", "top", "right", "bottom")
_ITEM_WORDS = {"pair": "detected object", "image": "image"}


@blocks_of.register
def margins_blocks(margins: Margins) -> list[Block]:
    opening = [typical_growth(margins), *guarantee_notes(margins)]
    return [*opening, *margin_details(margins), basis_note(margins), *provenance_blocks(margins)]


def margins_json(margins: Margins) -> dict[str, Any]:
    """The margin file without its bulky parts."""
    return {
        "guarantee": margins.guarantee,
        "settings": margins.stored_settings(),
        "shape": margins.rule.shape.__struct_config__.tag,
        "groups": margins.rule.groups,
        "median_margins": dict(zip(SIDES, margins.median_margins)),
        "detected": margins.summary.detected and margins.summary.detected.mean,
        "price": margins.summary.price,
        "left_out": margins.summary.left_out,
        "provenance": margins.provenance,
        "updates": margins.tracking and _updates_json(margins.tracking),
    }


def _updates_json(tracking: Tracking) -> dict[str, Any]:
    return {
        "count": tracking.updates,
        "pairs": tracking.pairs,
        "coverage": tracking.coverage,
        "largest_shortfall": tracking.largest_shortfall,
        "history": tracking.history,
    }


def typical_growth(margins: Margins) -> str:
    pixels, area = growth_figures(margins)
    return f"A typical box grows by {pixels} px a side{area}."


def growth_figures(margins: Margins) -> tuple[str, str]:
    """The median margin in pixels, and a remark on the area if the margin file knows that."""
    pixels, growth = fmean(margins.median_margins), margins.summary.median_growth
    area = "" if growth is None else f" ({growth:.0%} in area)"
    return f"{pixels:.2g}" if abs(pixels) < 10 else f"{pixels:.0f}", area


def guarantee_notes(margins: Margins) -> list[str]:
    """The guarantee, with the share of all objects that it does not reach."""
    notes = [f"Guarantee: {margins.guarantee.sentence}"]
    if (detected := margins.summary.detected) is not None:
        where = "in calibration" if margins.tracking else "here"
        advice = "" if margins.tracking else " To count those too, use --level image or recall."
        notes.append(
            f"Not guaranteed: the {share(1 - detected.mean)} of all objects that the detector "
            f"missed {where}. It found {share(detected.mean)}.{advice}"
        )
    return notes


def margin_details(margins: Margins) -> list[Block]:
    blocks: list[Block] = [_margins_table(margins), *_group_notes(margins)]
    if margins.tracking:
        blocks.append(history_table(margins.tracking))
    if margins.rule.border_overhang is not None:
        blocks.append(
            "The labels stop at the border of their picture, so margins stop there too wherever "
            "`cpb apply` knows the picture's size (--image-size or --dt-index)."
        )
    if margins.settings.features:
        blocks.append(_features_note(margins))
    if margins.summary.price:
        blocks.append(cost_note(margins.summary.price, "Cost on the calibration data"))
    if margins.calibrator:
        own = counted(len(margins.calibrator.by_label), "class")
        blocks.append(
            f"Scores are recalibrated too ({margins.settings.scores}), separately for {own}."
        )
    return blocks


def _features_note(margins: Margins) -> str:
    shape, asked = margins.rule.shape, margins.settings.features
    if not margins.guarantee.fitted_on:
        return f"There is too little data to learn from {listed(asked)}, so the margins do not."
    used = [name for name in asked if name in margins.needed_fields]
    notes = []
    if isinstance(shape, Informed) and shape.area_ratio is not None:
        notes.append(
            f"With {listed(used)}, the boxes have {shape.area_ratio:.0%} of the excess area that "
            "they would have without. New detections need that too."
        )
    if unused := [name for name in asked if name not in used]:
        notes.append(
            f"Not used, being too rare or of no help with the detector's errors: {listed(unused)}."
        )
    return " ".join(notes)


def cost_note(cost: BoxCost, opening: str = "Cost") -> str:
    note = f"{opening}: {cost.boxes_per_image:.1f} boxes an image"
    note += f" at score threshold {cost.score_threshold:g}"
    if cost.flagged_share is None:
        return f"{note}. Give --image-size to see how much of the picture they take up."
    return f"{note}, which take up {cost.flagged_share:.1%} of the picture."


def unit_noun(guarantee: Guarantee) -> str:
    is_field = guarantee.unit not in ("box", "image", "video") and not guarantee.units_were_found
    return f"{guarantee.unit} group" if is_field else guarantee.unit


def basis_note(margins: Margins) -> str:
    guarantee, noun = margins.guarantee, unit_noun(margins.guarantee)
    source = counted(guarantee.n, _item_noun(margins))
    if guarantee.units < guarantee.n:
        source += f" in {counted(guarantee.units, noun)}"
    if guarantee.fitted_on:
        fitted = counted(guarantee.fitted_on, f"other {_item_noun(margins)}")
        source += f"; how they vary between boxes was learnt from {fitted}"
    if margins.tracking:
        source += f"; updates have counted {margins.tracking.pairs:,} more"
    basis = "a theorem." if guarantee.basis == "theorem" else f"approximate. {guarantee.caveat}"
    note = f"Assumption: {guarantee.assumption} The margins come from {source}. Basis: {basis}"
    if guarantee.units_were_found and not guarantee.is_long_run:
        found = "frames of videos" if noun == "video" else "copies or runs of nearly one picture"
        note += (
            f" The labels and file names show {found}, so each {noun} counts as one draw "
            "(--unit image overrides that)."
        )
    return note


def _item_noun(margins: Margins) -> str:
    return _ITEM_WORDS[LEVELS[margins.settings.level].item]


def _group_name(group: Group) -> str:
    return f"pool of {len(group.members)}" if group.is_pool else group.name


def _margins_table(margins: Margins) -> Table:
    """The paper's methods have one margin for all boxes. The others differ from box to box."""
    rule, rows = margins.rule, list[list[Cell]]()
    columns = ["", *SIDE_WORDS, plural(_item_noun(margins))]
    if isinstance(rule.shape, Additive | Multiplicative):
        style = ".2f" if isinstance(rule.shape, Additive) else ".1%"
        for group in rule.groups[1:] or rule.groups:
            for suffix, sides in (("", group.t.outer), (" (inner box)", group.t.inner)):
                if sides:
                    numbers = (Number(t, style) for t in sides)
                    rows.append([_group_name(group) + suffix, *numbers, whole(group.n)])
        return Table(f"Margins, in {rule.shape.t_unit}", columns, rows)
    medians = [margins.median_margins, *margins.summary.group_margins]
    for group, sides in zip(rule.groups, medians):
        numbers = (decimal(px, 1) for px in sides or (None,) * 4)
        rows.append([_group_name(group), *numbers, whole(group.n)])
    return Table("Median margins, in pixels (each box gets its own)", columns, rows)


def _group_notes(margins: Margins) -> list[Block]:
    rule = margins.rule
    if rule.by is None:
        return []
    names = margins.classes.names if rule.by == "class" else band_names(rule.size_bands)
    notes: list[Block] = [
        f"Too rare for margins of their own, and pooled with no guarantee: {group.name}."
        for group in rule.groups
        if group.is_pool
    ]
    grouped = {member for group in rule.groups for member in group.members}
    if rest := [name for member, name in enumerate(names) if member not in grouped]:
        notes.append(
            f"On the margins of all the data, with no guarantee of their own: {listed(rest, 30)}."
        )
    return notes
