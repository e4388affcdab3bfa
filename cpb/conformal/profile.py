"""A small summary of how detections are distributed, which `drift` compares new ones with."""

import dataclasses
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from cpb.data.boxes import Boxes, heights, widths
from cpb.data.units import Units
from cpb.support.arrays import Floats, Ints, Mask, rows_by_value

_CUTS = np.arange(1, 10) / 10
_LEAST_DETECTIONS = 20  # with fewer, the shares of a video or scene are mostly chance
_MOST_GROUPS = 200  # the range is over the largest ones


class Shares(Struct):
    """The shares of `n` items that have some properties, and their variances over units."""

    n: int
    effective_units: float
    shares: list[float]
    variances: list[float]

    def __post_init__(self) -> None:
        if len(self.shares) != len(self.variances):
            raise ValueError("shares and variances differ in length")


class Distribution(Struct):
    median: float
    cuts: list[float]
    at_or_below: Shares


class Rate(Struct):
    """The mean number of detections in an image, images without any included."""

    mean: float
    images: Annotated[int, Meta(gt=0)]
    effective_units: float
    variance: float  # of the mean, over units


class Ranges(Struct):
    """The lowest and the highest values among the calibration's own videos or scenes."""

    noun: str
    largest: int  # the detections of the largest one
    shares: dict[str, tuple[list[float], list[float]]]  # for each distribution, and "class"
    rate: tuple[float, float]


class Profile(Struct, omit_defaults=True):
    distributions: dict[str, Distribution]
    classes: Shares  # one share for each label
    rate: Rate | None = None  # None where the images without detections are unknown
    ranges: Ranges | None = None

    def __post_init__(self) -> None:
        if self.ranges is None:
            return
        for name, shares in self.shares.items():
            bounds = self.ranges.shares.get(name, ())
            if [len(bound) for bound in bounds] != [len(shares.shares)] * 2:
                raise ValueError(f"the range of {name} does not fit its shares")

    @property
    def shares(self) -> dict[str, Shares]:
        of_distributions = {name: one.at_or_below for name, one in self.distributions.items()}
        return of_distributions | {"class": self.classes}


def profile_calibration(found: Boxes, units: Units, classes: int, images: Mask) -> Profile:
    """`profile`, with how much the videos or scenes vary, whatever `--unit` says."""
    whole = profile(found, units.of_image, classes, images=images)
    return replace(whole, ranges=_ranges(found, units.independent, images, whole))


def profile(
    found: Boxes,
    unit_of_image: Ints,
    classes: int,
    like: Profile | None = None,
    images: Mask | None = None,
) -> Profile:
    """Describe detections, at the same cuts as `like` if that is given.

    `images` are all those that the detector saw, if they are known.
    """
    per_image = np.bincount(found.image, minlength=len(unit_of_image))
    rate = None if images is None else _rate(per_image[images], unit_of_image[images])
    # A results list does not show the images without detections, so only the rate counts them.
    occupied, unit = np.flatnonzero(per_image), unit_of_image[found.image]
    width, height = widths(found.corners), heights(found.corners)
    measures = {
        "score": (found.scores, unit),
        "height": (height, unit),
        "aspect ratio": (width / height, unit),
        "boxes an image": (per_image[occupied].astype(float), unit_of_image[occupied]),
    }
    distributions = {
        name: _distribution(*measure, like.distributions[name].cuts if like else None)
        for name, measure in measures.items()
    }
    return Profile(distributions, _shares(found.label, classes, unit, cumulative=False), rate)


def _rate(counts: Ints, unit: Ints) -> Rate:
    sizes, mean = np.bincount(unit).astype(float), float(counts.mean())
    spread, units = ((np.bincount(unit, counts) - mean * sizes) ** 2).sum(), np.count_nonzero(sizes)
    variance = spread / len(counts) ** 2 * units / max(units - 1, 1)
    effective_units = len(counts) ** 2 / (sizes @ sizes)
    return Rate(_short(mean), len(counts), _short(effective_units), _short(variance))


def _ranges(found: Boxes, groups: Units, images: Mask, whole: Profile) -> Ranges | None:
    if not groups.labels:
        return None
    group = groups.of_image[found.image]
    sizes = np.bincount(group, minlength=len(groups.labels))[: len(groups.labels)]
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    largest = largest[sizes[largest] >= _LEAST_DETECTIONS]
    if not len(largest):
        return None
    rows, parts = rows_by_value(group), [whole]
    for number in largest.tolist():
        own = found[rows[number]]
        own = dataclasses.replace(own, image=np.unique(own.image, return_inverse=True)[1])
        parts.append(profile(own, np.zeros(len(own), np.int64), len(whole.classes.shares), whole))
    shares = {}
    for name in whole.shares:
        table = np.array([part.shares[name].shares for part in parts])
        shares[name] = (table.min(axis=0).tolist(), table.max(axis=0).tolist())
    rates = sizes[largest] / np.bincount(groups.of_image[images])[largest]
    rates = np.append(rates, len(found) / images.sum())
    return Ranges(groups.noun, int(sizes.max()), shares, (_short(rates.min()), _short(rates.max())))


def _distribution(values: Floats, unit: Ints, cuts: list[float] | None) -> Distribution:
    ordered = np.sort(values)
    if cuts is None:
        # Just above each decile, so that a value on a cut is on one side of it in every format.
        deciles = {float(f"{v:.6g}") for v in ordered[(_CUTS * len(values)).astype(int)]}
        edges = [v + 1e-5 * abs(v) for v in deciles]
        # Where the lowest values are all the same, a fall below them would cross no other cut.
        if ordered[0] == ordered[len(values) // 20]:
            edges.append(ordered[0] - 1e-5 * abs(ordered[0]) - 1e-9)
        cuts = [float(f"{edge:.9g}") for edge in sorted(edges)]
    band = np.zeros(len(values), np.int8)
    for cut in cuts:
        band += values > cut
    shares = _shares(band.astype(np.int64), len(cuts) + 1, unit, cumulative=True)
    return Distribution(_short(ordered[len(values) // 2]), cuts, shares)


def _shares(kind: Ints, kinds: int, unit: Ints, cumulative: bool) -> Shares:
    sizes = np.bincount(unit).astype(float)
    if cumulative:
        table = np.bincount(unit * kinds + kind, minlength=len(sizes) * kinds).reshape(-1, kinds)
        table = table.cumsum(axis=1)[:, :-1].astype(float)
        totals, squares, products = table.sum(0), np.einsum("ij,ij->j", table, table), sizes @ table
    else:  # there may be too many classes for a table
        cells, counts = np.unique(unit * kinds + kind, return_counts=True)
        weights = (counts, counts**2, counts * sizes[cells // kinds])
        totals, squares, products = (np.bincount(cells % kinds, w, kinds) for w in weights)
    n, units = len(kind), np.count_nonzero(sizes)
    shares = totals / n
    spread = squares - 2 * shares * products + shares**2 * (sizes @ sizes)
    variances = np.maximum(spread, 0) / n**2 * units / max(units - 1, 1)
    return Shares(
        n,
        _short(n**2 / (sizes @ sizes)),
        [_short(share) for share in shares],
        [_short(v) for v in variances],
    )


def _short(value: float) -> float:
    return float(f"{value:.5g}")
