"""A small summary of how detections are distributed, which `drift` compares new ones with."""

import numpy as np
from msgspec import Struct

from cpb.data.boxes import Boxes, heights, widths
from cpb.support.arrays import Floats, Ints

_CUTS = np.arange(1, 10) / 10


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


class Profile(Struct):
    distributions: dict[str, Distribution]
    classes: Shares  # one share for each label


def profile(
    found: Boxes, unit_of_image: Ints, classes: int, like: Profile | None = None
) -> Profile:
    """Describe detections, at the same cuts as `like` if that is given."""
    per_image = np.bincount(found.image)
    # A results list does not show the images without detections, so they never take part.
    images, unit = np.flatnonzero(per_image), unit_of_image[found.image]
    width, height = widths(found.corners), heights(found.corners)
    measures = {
        "score": (found.scores, unit),
        "height": (height, unit),
        "aspect ratio": (width / height, unit),
        "boxes an image": (per_image[images].astype(float), unit_of_image[images]),
    }
    distributions = {
        name: _distribution(*measure, like.distributions[name].cuts if like else None)
        for name, measure in measures.items()
    }
    return Profile(distributions, _shares(found.label, classes, unit, cumulative=False))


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
