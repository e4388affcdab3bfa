"""Fitting the adaptive method's shape.

Let e be a side's error in multiples of the standard shape's scale, x the detection's terms and c
its class. The fit takes e to be Laplace-distributed about x.shift, with a mean deviation of
exp(x.log_scale + by_class[c]), and minimises

    sum over sides of weight * (|e - x.shift| / deviation + log deviation)
    + sum over coefficients of (coefficient / its prior deviation)^2 / 2.

All coefficients are 0 under the prior, so little data gives the standard shape, and the fit takes
over as the data grows. A second step adds a curve over height that evens out the failures.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from cpb.conformal.methods.informed import Informed, fit_informed
from cpb.conformal.methods.learned import TERMS, Features, Learned, Standard, geometry
from cpb.conformal.methods.shape import Method, Pairs
from cpb.data.boxes import Boxes, box_hashes, extents, heights, largest_side, residuals
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Ints
from cpb.support.curve import Curve

MOST_PAIRS = 50_000  # the fit gains nothing from more
_MOST_PAIRS_OF_ONE_SOURCE = 100  # a long video weighs as much as this many pairs

# Prior deviations. Shifts are in mean errors, and the others in logs of the scale.
_SHIFT, _SCALE_OF_ALL_SIDES, _SCALE_OF_ONE_SIDE, _CLASS, _HEIGHT = 0.1, 0.05, 0.05, 0.1, 0.16
# Each of the TERMS has this many times the deviation for its kind.
_TERM_FREEDOM = np.array([2, 1, 1, 0.5, 0.5, 1, 0.3])
_OVERALL_SCALE_FREEDOM = 20

_NEWTON_STEPS = 6
_LEAST_ERROR = 0.05  # in mean errors; without it, ties would drive a scale to 0
_OUTLIER = 8  # errors of more deviations than this count as this many
_AT_BORDER = 0.03  # a side within this share of its box from the picture's border
# Area is least when hard boxes get a little less than their full scale.
_SCALE_EXPONENT = 0.8
_HEIGHT_KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)  # as quantiles of height
_FAILURE_SOFTNESS = 0.15  # the width, in logs of t, of the smooth step from covered to uncovered


def fit(pairs: Pairs, settings: GuaranteeSettings) -> Learned | Informed:
    # Taking pairs by hash gives a random sample, and sums that ignore the order of the file.
    rows = np.argsort(box_hashes(pairs.found.corners) + 3 * box_hashes(pairs.true))[:MOST_PAIRS]
    found, true, source = pairs.found[rows], pairs.true[rows], pairs.source[rows]
    weight = np.minimum(_MOST_PAIRS_OF_ONE_SOURCE / np.bincount(source)[source], 1)
    base, features = Standard(), _features(found)
    errors = residuals(found.corners, true) / base.scale(found)
    # Labels stop at the border, so a side there says nothing about how far the others stick out.
    to_border = np.c_[found.corners[:, :2], pairs.picture_sizes[rows] - found.corners[:, 2:]]
    side_weight = weight[:, None] * ~(np.abs(to_border) <= _AT_BORDER * extents(found.corners))
    coefficients = _regression(features.terms(found), found.label, errors, side_weight)
    shift, log_scale, by_class = map(_stored, coefficients)
    model = Learned(base, features, shift, log_scale, by_class, Curve([0], [0]))
    needed = largest_side(model.nonconformity(found, true))
    curve = _equalise_by_height(np.log(heights(found.corners)), needed, weight, settings.alpha)
    model = replace(model, by_log_height=curve)
    ordered = Pairs(found, true, pairs.picture_sizes[rows], source)
    return fit_informed(model, ordered, settings)


ADAPTIVE = Method(Standard(), fit)


def _stored(values: Floats) -> Any:
    """Plain numbers of seven digits. The quantile is taken with exactly these."""
    short = np.array([float(f"{value:.7g}") for value in values.ravel()])
    return short.reshape(values.shape).tolist()


def _features(found: Boxes) -> Features:
    values = geometry(found.corners).T
    low, high = np.quantile(values, [0.005, 0.995], axis=0)
    values = values.clip(low, high)
    least_deviation = [0.05, 0.05, *extents(found.corners)[:, :2].mean(axis=0)]
    deviation = np.maximum(values.std(axis=0), least_deviation)
    # Ranks make logits, percentages and probabilities alike.
    scores = np.sort(found.scores)
    knots = np.unique(scores[np.linspace(0, len(scores) - 1, 21).astype(int)])
    ranks = np.searchsorted(scores, knots, "left") + np.searchsorted(scores, knots, "right")
    score_rank = Curve(knots.tolist(), _stored((ranks / len(scores) - 1) * 3**0.5))
    mean = values.mean(axis=0)
    return Features(_stored(low), _stored(high), _stored(mean), _stored(deviation), score_rank)


def _regression(
    terms: Floats, label: Ints, errors: Floats, weight: Floats
) -> tuple[Floats, Floats, Floats]:
    """The shifts, log scales and class terms that minimise the objective, by Fisher scoring."""
    mean_error = max(float(np.abs(errors).mean()), 1e-4)
    errors = errors / mean_error
    shift_precision = np.diag((_SHIFT * _TERM_FREEDOM) ** -2)
    shared = np.r_[_OVERALL_SCALE_FREEDOM, _TERM_FREEDOM[1:]]
    scale_precision = np.linalg.inv(
        np.kron(np.ones((4, 4)), np.diag((_SCALE_OF_ALL_SIDES * shared) ** 2))
        + np.kron(np.eye(4), np.diag((_SCALE_OF_ONE_SIDE * _TERM_FREEDOM) ** 2))
    )
    scale_information = scale_precision + sum(
        np.kron(np.diag(np.eye(4)[side]), (terms.T * weight[:, side]) @ terms) for side in range(4)
    )
    class_information = np.bincount(label, weight.sum(axis=1)) + _CLASS**-2
    shift, log_scale = np.zeros((2, 4, len(TERMS)))
    by_class = np.zeros(len(class_information))

    def deviation_and_distance() -> tuple[Floats, Floats]:
        deviation = np.exp(terms @ log_scale.T + by_class[label, None])
        distance = (np.abs(errors - terms @ shift.T) + _LEAST_ERROR) / deviation
        return deviation, np.minimum(distance, _OUTLIER)

    for _ in range(_NEWTON_STEPS):
        deviation, distance = deviation_and_distance()
        # Least squares with these weights is a step towards the median.
        for side, precision in enumerate((weight / deviation**2 / np.maximum(distance, 0.5)).T):
            weighted = terms.T * precision
            normal = weighted @ terms + shift_precision
            shift[side] = np.linalg.solve(normal, weighted @ errors[:, side])
        slope = ((weight * (distance - 1)).T @ terms).ravel() - scale_precision @ log_scale.ravel()
        log_scale += np.linalg.solve(scale_information, slope).reshape(4, -1).clip(-0.5, 0.5)
        class_slope = np.bincount(label, (weight * (deviation_and_distance()[1] - 1)).sum(axis=1))
        by_class += ((class_slope - by_class / _CLASS**2) / class_information).clip(-0.5, 0.5)
    log_scale = _SCALE_EXPONENT * log_scale.T
    log_scale[0] += np.log(mean_error)
    return mean_error * shift.T, log_scale, _SCALE_EXPONENT * by_class


def _equalise_by_height(log_heights: Floats, needed: Floats, weight: Floats, alpha: float) -> Curve:
    """Log factors under which pairs fail about as often at every height.

    `needed` is the t that covers each pair. Newton's method brings the smoothed share of failures
    near each knot towards the overall one, against the prior's pull towards 0.
    """
    knots = np.unique(_stored(np.quantile(log_heights, _HEIGHT_KNOTS)))
    t, factors = np.quantile(needed, 1 - alpha), np.zeros(len(knots))
    if t < 0.1:  # nearly every error is the same
        return Curve([0], [0])
    nearness = np.array([np.interp(log_heights, knots, row) for row in np.eye(len(knots))])
    excess, prior = np.log(np.maximum(needed / t, 1e-3)), np.eye(len(knots)) / _HEIGHT**2
    for _ in range(_NEWTON_STEPS):
        fails = (1 - np.tanh((factors @ nearness - excess) / _FAILURE_SOFTNESS / 2)) / 2
        curvature = (nearness * (weight * fails * (1 - fails) / _FAILURE_SOFTNESS)) @ nearness.T
        slope = nearness @ (weight * (fails - np.average(fails, weights=weight))) - prior @ factors
        factors += np.linalg.solve(curvature + prior, slope).clip(-0.2, 0.2)
    return Curve(knots.tolist(), _stored(factors))
