"""Levels `coordinate` and `box`: margins from matched pairs."""

import numpy as np

from cpb.arrays import rows_by_value
from cpb.boxes import Boxes, Floats, Ints, Mask, largest_side
from cpb.conformal import adaptive_fit
from cpb.conformal.calibration import Calibration, require_support, risks
from cpb.conformal.quantile import Ranking, Sample
from cpb.conformal.rule import AnyShape, Group, Quantiles, Rule, band_names, members_of
from cpb.conformal.shapes import fixed_shape
from cpb.errors import UnsupportedError
from cpb.settings import Settings
from cpb.units import Units

_POOL_CAVEAT = (
    "Groups join the pool because the calibration data had few of them, so new data may mix them "
    "differently, and the pool's coverage can fall short."
)


def calibrate_pairs(
    found: Boxes, true: Floats, units: Units, class_names: list[str], settings: Settings
) -> Calibration:
    """`found` and `true` are the detection and the true box of each pair."""
    if not len(found):
        raise UnsupportedError(
            f"No detection pairs with an object at a score of {settings.threshold:g} or more and "
            f"an IoU of {settings.iou:g}, so there is nothing to calibrate on. Check the files "
            "with `cpb match`, or lower --score-threshold."
        )
    everything = Sample(units.of_boxes(found.image))

    def works(asked: Settings) -> bool:
        return _is_enough(units.as_in(asked).of_boxes(found.image), asked)

    require_support(everything, units, settings, works, _tests(settings))
    shape: AnyShape = fixed_shape(settings.method)
    fitting = _fitting_rows(found, everything, units, settings)
    if fitting is not None:
        shape = adaptive_fit.fit(found[fitting], true[fitting], settings)
        found, true = found[~fitting], true[~fitting]

    scores, unit = shape.scores(found, true), units.of_boxes(found.image)
    names = class_names if settings.by == "class" else band_names(settings.size_bands)
    parts = [([], np.arange(len(found))), *_groups(found, unit, settings)]
    samples = [Sample(unit[rows]) for _, rows in parts]
    rankings = [
        [Ranking(column, sample) for column in _columns(scores.take(rows, axis=0), settings)]
        for (_, rows), sample in zip(parts, samples)
    ]

    def at_alpha(alpha: float) -> list[Quantiles] | None:
        shares = risks(alpha, settings.delta, _tests(settings))
        if not all(sample.supports(*shares) for sample in samples):
            return None
        return [_quantiles([r.threshold(*shares) for r in some], settings) for some in rankings]

    quantiles = at_alpha(settings.alpha)
    assert quantiles is not None
    groups = [
        Group(", ".join(names[m] for m in members) or "all", members, t, s.n, s.effective_units)
        for (members, _), t, s in zip(parts, quantiles, samples)
    ]
    rule = Rule(shape, groups, settings.by, settings.size_bands if settings.by == "size" else ())
    caveat = _POOL_CAVEAT if len(groups[-1].members) > 1 else None
    fitted_on = everything.n - len(found)
    return Calibration(rule, samples, fitted_on, settings.threshold, at_alpha, caveat)


def _takes_largest(settings: Settings) -> bool:
    return settings.level == "box" and (
        settings.method == "adaptive" or settings.correction == "max"
    )


def _tests(settings: Settings) -> int:
    """Into how many shares the risk is split."""
    if settings.level == "coordinate" or _takes_largest(settings):
        return 1
    return 8 if settings.inner else 4


def _columns(scores: Floats, settings: Settings) -> list[Floats]:
    """The scores that each get a quantile. An inner side's score is minus the outer side's."""
    if _takes_largest(settings):
        return [largest_side(np.abs(scores) if settings.inner else scores)]
    return [*scores.T, *(-scores.T if settings.inner else ())]


def _quantiles(values: list[float], settings: Settings) -> Quantiles:
    t = values * 8 if len(values) == 1 else values
    return Quantiles((t[0], t[1], t[2], t[3]), (t[4], t[5], t[6], t[7]) if settings.inner else None)


def _is_enough(unit: Ints, settings: Settings) -> bool:
    return Sample(unit).supports(*risks(settings.alpha, settings.delta, _tests(settings)))


def _groups(found: Boxes, unit: Ints, settings: Settings) -> list[tuple[list[int], Ints]]:
    """The members and rows of each group of --by. Those too small to stand alone are pooled."""
    if settings.by is None:
        return []
    member = members_of(found, settings.by, settings.size_bands)
    groups: list[tuple[list[int], Ints]] = []
    small = []
    for one, rows in rows_by_value(member).items():
        if _is_enough(unit[rows], settings):
            groups.append(([one], rows))
        else:
            small.append(one)
    pool = np.flatnonzero(np.isin(member, small))
    return [*groups, (small, pool)] if _is_enough(unit[pool], settings) else groups


def _fitting_rows(found: Boxes, sample: Sample, units: Units, settings: Settings) -> Mask | None:
    """The pairs that `adaptive` learns from, or None. This looks at counts, never at errors."""
    if settings.method != "adaptive":
        return None
    share = adaptive_fit.fit_share(sample, settings)
    if not share:
        return None
    fitting = units.drawn(found.image, share, np.random.default_rng(settings.seed))[found.image]
    unit = units.of_boxes(found.image)
    if not fitting.any() or not _is_enough(unit[~fitting], settings):
        return None
    # Fitting is not worth it if it costs a third of the groups their own margins.
    before = len(_groups(found, unit, settings))
    after = len(_groups(found[~fitting], unit[~fitting], settings)) if before else 0
    return fitting if not before or 3 * after > 2 * before else None
