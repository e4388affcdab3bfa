"""Fitting the adaptive method's model."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from cpb.boxes import (
    OUTWARD,
    Boxes,
    Floats,
    Ints,
    Mask,
    box_hashes,
    extents,
    largest_side,
    residuals,
)
from cpb.conformal.adaptive import TERMS, Features, Learned, geometry
from cpb.conformal.quantile import Sample, exact, units_needed
from cpb.conformal.shapes import are_whole_pixels
from cpb.curve import Curve
from cpb.settings import Settings

_MOST_PAIRS, _LEAST_PAIRS = 50_000, 250
_FIT_SHARE = 1 / 3

# Priors, as standard deviations. Each term's is `_TERM_SPREAD` times the one for its kind.
_TERM_SPREAD = np.array([20, 1, 1, 0.5, 0.5, 1, 0.3])
_SCALE_SHARED, _SCALE_PER_SIDE, _SHIFT, _CLASS, _HEIGHT = 0.05, 0.05, 0.1, 0.1, 0.16
_PRIOR_LOG_SCALE = np.array([0, 0, 0, 0, 0, -0.2, 0])  # unsure boxes err more
# Area is least when hard boxes get a little less than their full scale.
_TEMPER = 0.8


def fit_share(sample: Sample, settings: Settings) -> float:
    """The share of units to fit on; 0 where multiplicative margins on all of them do as well."""
    roomy = sample.effective_units * settings.alpha >= 5
    roomy &= sample.units >= 3 * units_needed(exact(settings.alpha), settings.delta)
    return _FIT_SHARE if sample.n >= _LEAST_PAIRS and roomy else 0


def fit(found: Boxes, true: Floats, settings: Settings) -> Learned:
    # Taking pairs by hash gives a random sample, and sums that ignore the order of the file.
    rows = np.argsort(box_hashes(found.corners) + 3 * box_hashes(true))[:_MOST_PAIRS]
    found, true, alpha = found[rows], true[rows], settings.alpha
    lengths = extents(found.corners)
    features, walls = _features(found, lengths), _walls(true, found.image, alpha)
    # A side at a wall cannot stick out, so it says nothing about the sides that can.
    free = ~((walls - found.corners) * OUTWARD <= 0.03 * lengths)
    errors = residuals(found.corners, true) / lengths
    weights = _regression(features.terms(found, lengths), found.label, errors, free)
    shift, log_scale, by_class = map(_stored, weights)
    model = Learned(features, shift, log_scale, by_class, Curve([0], [0]))
    worst = largest_side(model.scores(found, true))
    model = replace(model, by_log_height=_evened(np.log(lengths[:, 1]), worst, alpha))
    if settings.level == "coordinate" or settings.inner:  # these need a shift that is central
        return model
    return replace(
        model,
        expected_t=_stored(np.quantile(largest_side(model.scores(found, true)), 1 - alpha).clip(0)),
        walls=tuple(None if np.isnan(wall) else round(wall, 9) for wall in walls.tolist()),
        whole_pixels=are_whole_pixels(true),
    )


def _stored(values: Floats) -> Any:
    """Plain numbers of seven digits. The quantile is taken with exactly these."""
    short = np.array([float(f"{value:.7g}") for value in values.ravel()])
    return short.reshape(values.shape).tolist()


def _features(found: Boxes, lengths: Floats) -> Features:
    values = geometry(found.corners, lengths).T
    low, high = np.quantile(values, [0.005, 0.995], axis=0)
    values = values.clip(low, high)
    deviation = np.maximum(values.std(axis=0), [0.05, 0.05, *lengths[:, :2].mean(axis=0)])
    # Ranks make logits, percentages and probabilities alike.
    scores = np.sort(found.scores)
    knots = np.unique(scores[np.linspace(0, len(scores) - 1, 21).astype(int)])
    ranks = np.searchsorted(scores, knots, "left") + np.searchsorted(scores, knots, "right")
    score_rank = Curve(knots.tolist(), _stored((ranks / len(scores) - 1) * 3**0.5))
    return Features(*map(_stored, (low, high, values.mean(axis=0), deviation)), score_rank)  # type: ignore[call-arg]


def _walls(true: Floats, image: Ints, alpha: float) -> Floats:
    """For each side, the furthest coordinate if true boxes pile up at it; else NaN."""
    if len(true) * alpha < 20:  # t would hang on a few scores, and one could be past a wall
        return np.full(4, np.nan)
    edges = true * OUTWARD
    furthest = np.quantile(edges, 1 - alpha / 100, axis=0, method="higher")
    touching = np.abs(edges - furthest) <= 0.003 * np.tile(furthest[:2] + furthest[2:], 2)
    is_wall = [on.mean() >= 0.005 and len(np.unique(image[on])) >= 5 for on in touching.T]
    return np.where(is_wall, furthest * OUTWARD, np.nan)


def _regression(
    terms: Floats, label: Ints, errors: Floats, free: Mask
) -> tuple[Floats, Floats, Floats]:
    """Each side's median and log mean deviation, linear in the terms, and a log factor by class.

    Fisher scoring of a smoothed Laplace likelihood. The sides share strength through the prior.
    """
    centre = np.median(errors, axis=0)
    unit = max(np.abs(errors - centre).mean(), 1e-4)
    errors = (errors - centre) / unit
    spread = np.diag(_TERM_SPREAD**2)
    shift_precision = np.linalg.inv(_SHIFT**2 * spread)
    precision = np.linalg.inv(np.kron(_SCALE_SHARED**2 + _SCALE_PER_SIDE**2 * np.eye(4), spread))
    information = precision + sum(
        np.kron(np.diag(np.eye(4)[side]), (terms.T * free[:, side]) @ terms) for side in range(4)
    )
    class_information = np.bincount(label, free.sum(axis=1)) + _CLASS**-2
    prior = np.tile(_PRIOR_LOG_SCALE, (4, 1))
    shift, log_scale = np.zeros((4, len(TERMS))), prior.copy()
    by_class = np.zeros(len(class_information))

    def deviations() -> tuple[Floats, Floats]:
        scale = np.exp(terms @ log_scale.T + by_class[label, None])
        distance = np.abs(errors - terms @ shift.T) + 0.05  # so that ties leave a scale above 0
        return scale, np.minimum(distance / scale, 8)

    for _ in range(8):
        scale, z = deviations()
        for side, weight in enumerate((free / scale**2 / np.maximum(z, 0.5)).T):
            weighted = terms.T * weight
            normal = weighted @ terms + shift_precision
            shift[side] = np.linalg.solve(normal, weighted @ errors[:, side])
        slope = ((free * (z - 1)).T @ terms).ravel() - precision @ (log_scale - prior).ravel()
        log_scale += np.linalg.solve(information, slope).reshape(4, -1).clip(-0.5, 0.5)
        slope = np.bincount(label, (free * (deviations()[1] - 1)) @ np.ones(4))
        by_class += ((slope - by_class / _CLASS**2) / class_information).clip(-0.5, 0.5)
    shift, log_scale = unit * shift.T, _TEMPER * log_scale.T
    shift[0] += centre
    log_scale[0] += np.log(unit)
    return shift, log_scale, _TEMPER * by_class


def _evened(log_heights: Floats, worst: Floats, alpha: float) -> Curve:
    """Log factors that make misses about as common at every height."""
    knots = np.unique(_stored(np.quantile(log_heights, [0.01, 0.25, 0.5, 0.75, 0.99])))
    t, factors = np.quantile(worst, 1 - alpha), np.zeros(len(knots))
    if t < 0.1:  # nearly every residual is the same
        return Curve([0], [0])
    hats = np.array([np.interp(log_heights, knots, row) for row in np.eye(len(knots))])
    excess, blur = np.log(np.maximum(worst / t, 1e-3)), 0.15
    for _ in range(6):
        missed = (1 - np.tanh((factors @ hats - excess) / blur / 2)) / 2
        curvature = (hats * (missed * (1 - missed) / blur)) @ hats.T
        slope = hats @ (missed - missed.mean()) - factors / _HEIGHT**2
        factors += np.linalg.solve(curvature + np.eye(len(knots)) / _HEIGHT**2, slope).clip(
            -0.2, 0.2
        )
    return Curve(knots.tolist(), _stored(factors))
