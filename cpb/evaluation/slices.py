"""Coverage by class, by size, by score and by any field."""

import re
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.conformal.rule import band_names, size_band
from cpb.data.boxes import Boxes
from cpb.data.images import field_values
from cpb.data.keys import as_number
from cpb.evaluation.claim import Claim
from cpb.evaluation.shares import Share
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats, Ints, factorise, rows_by_value
from cpb.support.errors import DataError
from cpb.support.text import fold_name, listed, range_names

_MOST_NUMBERS = 12  # a field with more distinct numbers is cut into fifths
_NO_VALUE = "(no value)"
_MISSING_NUMBER = ("nan", "n/a", "na", "none", "null", "unknown", "-", "?", "inf", "-inf")
_ZERO_PADDED = re.compile(r"0\d+")  # 007 is a name, not an amount


class Slice(Struct):
    name: str
    measure: str  # a key of the coverage table
    coverage: Share


class _Cut(NamedTuple):
    measures: tuple[str, ...]
    names: list[str]
    rows: dict[int, Ints]  # the items under each name's index


def slices(
    coverage: Coverage, claim: Claim, settings: Settings, runs: int = 1
) -> dict[str, list[Slice]]:
    fields = {fold_name(name): name for name in ("class", "size", *settings.slice)}
    cuts = {name: _cut(name, coverage, claim, settings) for name in map(_title, fields.values())}
    tests = runs * sum(len(cut.rows) for cut in cuts.values() if cut.measures == claim.measures)

    def weakest(name: str, measures: tuple[str, ...], rows: Ints) -> Slice:
        found = (Slice(name, measure, claim.share(measure, rows, tests)) for measure in measures)
        return min(found, key=lambda one: (not one.coverage.below_target, one.coverage.observed))

    return {
        field: [weakest(cut.names[at], cut.measures, rows) for at, rows in cut.rows.items()]
        for field, cut in cuts.items()
    }


def _title(name: str) -> str:
    return fold_name(name) if fold_name(name) in ("class", "size", "score") else name


def _cut(field: str, coverage: Coverage, claim: Claim, settings: Settings) -> _Cut:
    matches, data = coverage.matches, coverage.matches.data
    of_pairs = of_boxes = claim.measures or ("box",)
    sized, labelled = matches.found, matches.true
    if LEVELS[settings.level].item == "image":  # then objects without a pair count too
        of_pairs, of_boxes, sized, labelled = ("box",), ("objects",), data.objects, data.objects
    if field == "class":
        return _Cut(of_boxes, data.classes.names, rows_by_value(sized.label))
    if field == "size":
        band = size_band(sized.corners, settings.size_bands)
        return _Cut(of_boxes, band_names(settings.size_bands), rows_by_value(band))
    if field == "score":
        names, fifth = _fifths(matches.found.scores)
        return _Cut(of_pairs, names, rows_by_value(fifth))
    if (values := data.images.field(field)) is not None:
        measures = claim.measures or ("box",)
        names, of_image = _categories(values)
        return _Cut(measures, names, rows_by_value(of_image[claim.measure(measures[0]).image]))
    if (values := field_values(data.tags, field)) is not None:
        names, of_tag = _categories(values)
        return _Cut(of_boxes, names, rows_by_value(of_tag[_tags(labelled)]))
    known = ["score", *data.images.field_names(), *sorted(set().union(*data.tags))]
    raise DataError(
        f"--slice {field}: no image or annotation of the truth has that field. "
        f"Choose an annotation field, or one of: {listed(known, 20)}."
    )


def _tags(boxes: Boxes) -> Ints:
    assert boxes.tag is not None
    return boxes.tag


def _categories(values: list[str | None]) -> tuple[list[str], Ints]:
    """The names of a field's slices, and the slice of each value."""
    distinct, index = factorise(values)
    present = [value for value in distinct if value is not None]
    numbers = {value: as_number(value) for value in present}
    words = [value for value in present if numbers[value] is None]
    are_amounts = all(fold_name(word) in _MISSING_NUMBER for word in words) and not any(
        map(_ZERO_PADDED.fullmatch, present)
    )
    if are_amounts and len(present) - len(words) > _MOST_NUMBERS:
        every = np.array([value and numbers[value] for value in distinct], float)[index]
        known = ~np.isnan(every)
        names, fifth = _fifths(every[known])
        index = np.full(len(values), len(names))
        index[known] = fifth
        return [*names, _NO_VALUE], index
    names = sorted(present, key=fold_name) if words else sorted(present, key=float)
    place = {name: at for at, name in enumerate([*names, None])}
    return [*names, _NO_VALUE], np.array([place[value] for value in distinct])[index]


def _fifths(values: Floats) -> tuple[list[str], Ints]:
    if not len(values):
        return [], np.arange(0)
    edges = np.unique([float(f"{v:.4g}") for v in np.quantile(values, [0.2, 0.4, 0.6, 0.8])])
    return range_names(edges.tolist()), np.searchsorted(edges, values, side="right")
