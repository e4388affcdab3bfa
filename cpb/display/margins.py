"""A margin file, for people."""

from typing import Any

from cpb.boxes import SIDES, Sides
from cpb.conformal.adaptive import Learned
from cpb.conformal.margins import Margins
from cpb.conformal.price import Price
from cpb.conformal.rule import band_names
from cpb.conformal.shapes import Additive, Multiplicative
from cpb.display.blocks import Block, Cell, Number, Table, decimal, whole
from cpb.text import counted, listed


def margins_blocks(margins: Margins) -> list[Block]:
    settings, shape = margins.settings, margins.rule.shape
    blocks: list[Block] = [_margins_table(margins), *_group_notes(margins)]
    if settings.method == "adaptive" and isinstance(shape, Multiplicative):
        blocks.append(
            "There is too little data to learn a shape, so the margins are multiplicative."
        )
    if isinstance(shape, Learned) and shape.walls != (None,) * 4:
        walls = (f"{side} = {at:g}" for side, at in zip(SIDES, shape.walls) if at is not None)
        blocks.append(
            f"The labels stop at {listed(walls)}, so margins stop there too. "
            "Calibrate again for pictures of another size."
        )
    if margins.summary.price:
        blocks.append(price_note(margins.summary.price, "Price on the calibration data"))
    if margins.calibrator:
        own = len(margins.calibrator.by_label)
        blocks.append(
            f"Scores are recalibrated too ({settings.scores}); "
            f"classes with the data for a calibrator of their own: {own:,}."
        )
    return blocks


def margins_json(margins: Margins) -> dict[str, Any]:
    """The margin file without its bulky parts."""
    return {
        "guarantee": margins.guarantee,
        "settings": margins.stored_settings(),
        "shape": margins.rule.shape.__struct_config__.tag,
        "groups": margins.rule.groups,
        "median_margins": dict(zip(SIDES, _median_margins(margins))),
        "price": margins.summary.price,
        "left_out": margins.summary.left_out,
    }


def price_note(price: Price, opening: str = "Price") -> str:
    note = f"{opening}: {price.boxes_per_image:.1f} boxes an image"
    note += f" at score threshold {price.score_threshold:g}"
    if price.flagged_share is None:
        return f"{note}. The share of the picture flagged needs --image-size."
    return f"{note}, flagging {price.flagged_share:.1%} of the picture."


def basis_note(margins: Margins) -> str:
    guarantee = margins.guarantee
    source = counted(guarantee.n, "image" if margins.settings.counts_misses else "pair")
    if guarantee.units < guarantee.n:
        noun = guarantee.unit if guarantee.unit in ("image", "video") else "group"
        source += (
            f" in {counted(guarantee.units, noun)} ({guarantee.effective_units:,.0f} effective)"
        )
    if guarantee.fitted_on:
        source += f"; {guarantee.fitted_on:,} others were used for fitting"
    basis = "a theorem."
    if guarantee.caveat:
        basis = f"approximate. {guarantee.caveat}"
    elif guarantee.basis == "approximate":
        basis = "approximate, as the units differ in size."
    return f"Assumption: {guarantee.assumption} The quantile is from {source}. Basis: {basis}"


def _median_margins(margins: Margins) -> Sides:
    return next(
        p for p in margins.summary.curve if p.alpha == margins.settings.alpha
    ).median_margins


def _margins_table(margins: Margins) -> Table:
    rule = margins.rule
    title, style = f"Margins ({margins.settings.method}; t multiplies each box's own scale)", ".3f"
    if isinstance(rule.shape, Additive):
        title, style = "Margins in pixels", ".2f"
    elif isinstance(rule.shape, Multiplicative):
        title, style = "Margins, as a share of the box's width or height", ".1%"
    rows: list[list[Cell]] = []
    for group in rule.groups[1:] or rule.groups:
        name = group.name if len(group.members) < 2 else f"pool of {len(group.members)}"
        for suffix, sides in (("", group.t.outer), (" (inner)", group.t.inner)):
            if sides:
                rows.append([name + suffix, *(Number(t, style) for t in sides), whole(group.n)])
    if not isinstance(rule.shape, Additive):
        rows.append(["median, px", *(decimal(px, 2) for px in _median_margins(margins)), ""])
    return Table(title, ["", *SIDES, "n"], rows)


def _group_notes(margins: Margins) -> list[Block]:
    rule = margins.rule
    if rule.by is None:
        return []
    names = margins.classes.names if rule.by == "class" else band_names(rule.size_bands)
    notes: list[Block] = [
        f"Too small for margins of their own, and guaranteed only as one pool: {group.name}."
        for group in rule.groups
        if len(group.members) > 1
    ]
    grouped = {member for group in rule.groups for member in group.members}
    if rest := [name for member, name in enumerate(names) if member not in grouped]:
        notes.append(
            f"On the margins of all the data, with no guarantee of their own: {listed(rest, 30)}."
        )
    return notes
