"""Refusing margins that are finite only by luck, at the levels that count misses.

The theorem's average counts a refusal as a calibration that covers. So near the limit, those that
get through are the ones that happened to see few uncoverable objects, and they fall short.
"""

import math

import numpy as np

from cpb.conformal.quantile import Ranking, Risk

_LUCK = 0.05  # the chance of a calibration for a detector that no margin is enough for


def units_to_rule_out_luck(risk: Risk) -> int:
    """How many it takes if no object at all is uncoverable."""
    if risk.per_unit:
        return risk.units_needed
    return max(risk.units_needed, Risk(risk.alpha, _LUCK).units_needed)


def threshold_beyond_luck(ranking: Ranking, risk: Risk) -> float:
    """The quantile, if the loss that no margin removes is clearly under alpha; else infinity.

    Just past that point the calibrations are still lucky ones, so the rest of the loss is held to
    twice the distance between that loss's upper bound and alpha.
    """
    if risk.per_unit:
        return ranking.threshold(risk) if _new_unit_is_coverable(ranking, risk) else math.inf
    share, units, alpha = ranking.uncoverable_share, ranking.sample.units, float(risk.alpha)
    if share + 4 * math.sqrt(alpha / units) < alpha:  # far from the limit; spares an import
        return ranking.threshold(risk)
    if (room := alpha - _upper_bound(share, units)) < 0:
        return math.inf
    return max(ranking.threshold(risk), ranking.at_mean_loss(share + 2 * room))


def _new_unit_is_coverable(ranking: Ranking, risk: Risk) -> bool:
    """Many units show how rarely one loses more than alpha. A few must all be far from that."""
    from scipy.special import stdtrit

    shares, units = ranking.uncoverable_share_of_each_unit, ranking.sample.units
    unit_risk, alpha = float(risk.unit_risk(units)), float(risk.alpha)
    if _upper_bound(float(np.mean(shares > alpha)), units) < unit_risk or not shares.any():
        return True
    spread = shares.std(ddof=1) * math.sqrt(1 + 1 / units) if units > 1 else math.inf
    return bool(shares.mean() + stdtrit(max(units - 1, 1), 1 - unit_risk / 8) * spread < alpha)


def _upper_bound(share: float, units: int) -> float:
    from scipy.special import betaincinv

    return float(betaincinv(share * units + 1, (1 - share) * units, 1 - _LUCK)) if share < 1 else 1
