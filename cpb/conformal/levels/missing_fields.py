"""Margins that hold both for detections with the fields of --features and for those without."""

import numpy as np
from msgspec.structs import replace

from cpb.conformal.methods.informed import Informed
from cpb.conformal.rule import Quantiles, Rule
from cpb.data.boxes import Boxes, areas
from cpb.support.arrays import Floats


def widen_for_either_kind(
    rule: Rule, plain_t: list[Quantiles], complete_t: list[Quantiles], found: Boxes, true: Floats
) -> Rule:
    """`rule` holds for the calibration's mix of the two kinds, and the mix may change later.

    So each kind also gets what it needs alone: `plain_t`, from all pairs without their fields, and
    `complete_t`, from those that have them. This only widens margins, so the theorem stands.
    """
    shape, of_mix = rule.shape, _as_array([group.t for group in rule.groups])
    assert isinstance(shape, Informed)

    def widening(needed: list[Quantiles]) -> float:
        ratios = _as_array(needed) / of_mix if of_mix.min() > 0 else np.ones(1)
        return float(np.max(ratios, initial=1, where=np.isfinite(ratios)))

    shape = replace(
        shape, factor=shape.factor * widening(complete_t), factor_without=widening(plain_t)
    )
    rules = replace(rule, shape=shape), replace(rule.with_quantiles(plain_t), shape=shape.plain)
    excess, plainly = ((areas(one.enlarge(found).outer) / areas(true)).mean() - 1 for one in rules)
    ratio = round(float(excess / plainly), 4) if plainly > 0 else None
    return replace(rule, shape=replace(shape, area_ratio=ratio))


def _as_array(quantiles: list[Quantiles]) -> Floats:
    return np.array([[*t.outer, *(t.inner or ())] for t in quantiles])
