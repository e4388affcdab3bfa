"""A margin file, for people."""

from typing import Any

from cpb.boxes import SIDES, Sides
from cpb.conformal.guarantee import Guarantee
from cpb.conformal.levels import LEVELS
from cpb.conformal.margins import Margins
from cpb.conformal.methods.paper import Additive, Multiplicative
from cpb.conformal.price import Price
from cpb.conformal.rule import band_names
from cpb.display.blocks import Block, Cell, Number, Table, decimal, share, whole
from cpb.text import counted, listed, plural


def margins_blocks(margins: Margins) -> list[Block]:
    settings = margins.settings
    blocks: list[Block] = [_margins_table(margins), *_group_notes(margins)]
    if margins.rule.border_overhang is not None:
        blocks.append(
            "The labels stop at the border of their picture, so margins stop there too wherever "
            "`cpb apply` knows the picture's size (--image-size or --dt-index)."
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
        "detected": margins.summary.detected and margins.summary.detected.mean,
        "price": margins.summary.price,
        "left_out": margins.summary.left_out,
    }


def price_note(price: Price, opening: str = "Price") -> str:
    note = f"{opening}: {price.boxes_per_image:.1f} boxes an image"
    note += f" at score threshold {price.score_threshold:g}"
    if price.flagged_share is None:
        return f"{note}. The share of the picture flagged needs --image-size."
    return f"{note}, flagging {price.flagged_share:.1%} of the picture."


def guarantee_notes(margins: Margins) -> list[str]:
    """The guarantee, with the share of all objects that it reaches."""
    notes = [f"Guarantee: {margins.guarantee.sentence}"]
    if (detected := margins.summary.detected) is not None:
        notes.append(
            f"In the calibration data, {share(detected.mean)} of all objects were detected. "
            "For a guarantee that counts the others too, use --level image or recall."
        )
    return notes


def unit_noun(guarantee: Guarantee) -> str:
    is_field = guarantee.unit not in ("box", "image", "video") and not guarantee.units_were_found
    return f"{guarantee.unit} group" if is_field else guarantee.unit


def basis_note(margins: Margins) -> str:
    guarantee, noun = margins.guarantee, unit_noun(margins.guarantee)
    source = counted(guarantee.n, LEVELS[margins.settings.level].item)
    if guarantee.units < guarantee.n:
        source += f" in {counted(guarantee.units, noun)}"
    if guarantee.fitted_on:
        source += f"; {guarantee.fitted_on:,} others were used for fitting"
    basis = "a theorem." if guarantee.basis == "theorem" else f"approximate. {guarantee.caveat}"
    note = f"Assumption: {guarantee.assumption} The quantile is from {source}. Basis: {basis}"
    if guarantee.units_were_found:
        found = "videos" if noun == "video" else "copies or runs of nearly the same picture"
        note += (
            f" The labels and file names show {found}, so {plural(noun)} are the unit "
            "(--unit image overrides that)."
        )
    return note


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
        name = f"pool of {len(group.members)}" if group.is_pool else group.name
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
        f"Too small for margins of their own, and pooled with no guarantee: {group.name}."
        for group in rule.groups
        if group.is_pool
    ]
    grouped = {member for group in rule.groups for member in group.members}
    if rest := [name for member, name in enumerate(names) if member not in grouped]:
        notes.append(
            f"On the margins of all the data, with no guarantee of their own: {listed(rest, 30)}."
        )
    return notes
