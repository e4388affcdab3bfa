"""The formulas of the confidence metrics. docs/confidence.md defines each."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from cpb.support.arrays import Floats, Ints, map_rows

Binning = Callable[[Floats, int], Ints]

_RESAMPLES = 500
_MOST_BUNDLES = 400
_LEAST_UNITS = 5


class Bin(Struct):
    low: float
    high: float
    n: int
    mean_score: float
    precision: float


def bin_of(values: Floats, bins: int) -> Ints:
    """Equal bins [low, high) on [0, 1], the last one closed."""
    return _find_bins(values, np.arange(1, bins) / bins)


def netcal_bin_of(values: Floats, bins: int) -> Ints:
    """As `bin_of`, with edges as netcal rounds them: its third of ten is a little above 0.3."""
    return _find_bins(values, np.linspace(0, 1, bins + 1)[1:-1])


def laece_bin_of(values: Floats, bins: int) -> Ints:
    """Equal bins (low, high], the first one closed, as in the code of LaECE's authors."""
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], values, side="left")


def _find_bins(values: Floats, inner_edges: Floats) -> Ints:
    """How many of the evenly spaced edges each value reaches. Quicker than a binary search."""
    bins = len(inner_edges) + 1
    edges = np.r_[0, inner_edges, np.inf]

    def of_block(some: Floats) -> Ints:
        nearest_edge = (some * bins + 0.5).clip(1, bins).astype(np.int64)
        found: Ints = nearest_edge - (some < edges[nearest_edge])
        return found

    return map_rows(of_block, values)


def calibration_error(predicted: Floats, observed: Floats, bins: int) -> float:
    """A calibration error: |mean predicted - mean observed| in each bin, weighted by its size."""
    return error_over_cells(bin_of(predicted, bins), predicted - observed)


def error_over_cells(cell: Ints, difference: Floats) -> float:
    return float(np.abs(np.bincount(cell, difference)).sum() / len(cell))


def drop_small_cells(cell: Ints, scores: Floats, right: Floats, least_count: int) -> Floats:
    """`right`, with the scores in its place in cells of fewer than `least_count` detections.

    Those cells then add nothing to the error, and their detections still count in N.
    """
    if least_count == 1:
        return right
    return np.where(np.bincount(cell)[cell] >= least_count, right, scores)


def d_ece(
    scores: Floats, right: Floats, bins: int, least_count: int, binning: Binning = bin_of
) -> float:
    cell = binning(scores, bins)
    return error_over_cells(cell, scores - drop_small_cells(cell, scores, right, least_count))


def entropy(scores: Floats) -> Floats:
    """Binary entropy in bits."""
    tiny = np.finfo(float).tiny
    return -scores * np.log2(scores + tiny) - (1 - scores) * np.log2(1 - scores + tiny)


def position_aware_d_ece(
    scores: Floats,
    right: Floats,
    corners: Floats,
    sizes: Floats,
    bins: int,
    least_count: int,
    binning: Binning = bin_of,
) -> float:
    """D-ECE in cells of score, centre and size, the last two as shares of the image."""
    centre, extent = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    columns = (scores, *(centre / sizes).T, *(extent / sizes).T)
    cell = np.ravel_multi_index([binning(column, bins) for column in columns], (bins,) * 5)
    cell = np.unique(cell, return_inverse=True)[1]
    return error_over_cells(cell, scores - drop_small_cells(cell, scores, right, least_count))


def lrp(iou: Floats, right: Floats, objects: int, least_iou: float) -> float:
    """The Localisation-Recall-Precision error of one class."""
    hits = right.sum()
    localisation = (right @ (1 - iou)) / (1 - least_iou)
    false, missed = len(right) - hits, objects - hits
    return float((localisation + false + missed) / (hits + false + missed))


def reliability(scores: Floats, right: Floats, bins: int) -> list[Bin]:
    index = bin_of(scores, bins)
    counts, totals, hits = (np.bincount(index, w).tolist() for w in (None, scores, right))
    return [
        Bin(at / bins, (at + 1) / bins, n, total / n, hit / n)
        for at, (n, total, hit) in enumerate(zip(counts, totals, hits))
        if n
    ]


def error_interval(
    predicted: Floats, observed: Floats, unit: Ints, bins: int, seed: int
) -> tuple[float, float] | None:
    """A 95% interval for `calibration_error`, from resampling whole units; None with too few.

    The error is a sum of absolute values, so noise inflates it and the usual percentile interval
    never reaches 0. Instead: the true error is at least the observed one less the noise summed
    over the bins, and at most the observed one plus the noise in the direction of the bins' signs.
    """
    from scipy.special import ndtri, stdtrit

    counts = np.bincount(unit)
    effective_units = len(unit) ** 2 / (counts @ counts)
    if effective_units < _LEAST_UNITS:
        return None
    # Many units are bundled into fewer, which are still independent and quicker to resample.
    count = min(int(np.count_nonzero(counts)), _MOST_BUNDLES)
    bundle = ((np.cumsum(counts > 0) - 1) % count)[unit]
    cells = bundle * bins + bin_of(predicted, bins)
    table = np.bincount(cells, predicted - observed, count * bins).reshape(count, bins)
    sizes = np.bincount(bundle)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    gaps = table.sum(axis=0) / sizes.sum()
    noise = draws @ table / (draws @ sizes)[:, None] - gaps
    # Resampling few units understates the noise.
    noise *= (
        (effective_units / (effective_units - 1)) ** 0.5
        * stdtrit(effective_units - 1, 0.975)
        / ndtri(0.975)
    )
    gap = np.abs(gaps).sum()
    low = gap - np.quantile(np.abs(noise).sum(axis=1), 0.975)
    high = gap - np.quantile(noise @ np.sign(gaps), 0.025)
    return float(max(low, 0)), float(min(max(high, gap), 1))
