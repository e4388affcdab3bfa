"""Maps from raw scores to the chance that a detection is right."""

import numpy as np
from msgspec import Struct

from cpb.support.arrays import Floats, Ints
from cpb.support.curve import Curve
from cpb.support.errors import DataError
from cpb.support.tracing import clamp, namespace, possible_values, replace_where

# This much of the raw score is mixed in, so that no two scores of a class become equal.
_TIE_BREAK = 1e-4
_LEAST_PER_CLASS = {"isotonic": 300, "platt": 100}
_LEAST_OF_EACH_OUTCOME = 10


class Isotonic(Curve, tag="isotonic", tag_field="kind"):
    """Straight lines between the centres of the steps of an isotonic regression."""

    @classmethod
    def fit(cls, scores: Floats, right: Floats) -> "Isotonic":
        from scipy.optimize import isotonic_regression

        distinct, at, counts = np.unique(scores, return_inverse=True, return_counts=True)
        steps = isotonic_regression(np.bincount(at, _softened(right)) / counts, weights=counts)
        starts = steps.blocks[:-1]
        centres = np.add.reduceat(distinct * counts, starts) / steps.weights
        return cls(centres.tolist(), steps.x[starts].round(6).tolist())


class Platt(Struct, tag="platt", tag_field="kind"):
    """sigmoid(a * logit(score) + b), with a > 0."""

    a: float
    b: float

    def __call__(self, scores: Floats) -> Floats:
        return _sigmoid(self.a * _logit(scores) + self.b)

    @classmethod
    def fit(cls, scores: Floats, right: Floats) -> "Platt":
        from scipy.optimize import minimize

        distinct, at, counts = np.unique(scores, return_inverse=True, return_counts=True)
        x, hits = _logit(distinct), np.bincount(at, _softened(right))

        def loss(line: Floats) -> tuple[float, Floats]:
            z = line[0] * x + line[1]
            error = counts * _sigmoid(z) - hits
            value = counts @ np.logaddexp(0, z) - hits @ z
            return float(value) / len(scores), np.array([error @ x, error.sum()]) / len(scores)

        best = minimize(loss, np.array([1.0, 0.0]), jac=True, bounds=[(1e-3, 100), (None, None)])
        return cls(*best.x.round(6).tolist())


class Calibrator(Struct):
    floor: float
    pooled: Isotonic | Platt
    by_label: dict[int, Isotonic | Platt]
    # Detections under the floor far outnumber the rest, and would decide a fit of them all.
    below_floor: Isotonic | None

    @classmethod
    def fit(
        cls, kind: str, scores: Floats, right: Floats, label: Ints, floor: float
    ) -> "Calibrator":
        require_probabilities(scores)
        low = scores < floor
        if low.all():
            raise DataError(
                f"No detection scores {floor:g} or more, so --scores has nothing to learn from. "
                "Lower --score-threshold."
            )
        below = Isotonic.fit(scores[low], right[low]) if low.any() else None
        scores, right, label = scores[~low], right[~low], label[~low]
        fit = Isotonic.fit if kind == "isotonic" else Platt.fit
        counts, hits = np.bincount(label), np.bincount(label, right)
        varied = np.minimum(hits, counts - hits) >= _LEAST_OF_EACH_OUTCOME
        own = np.flatnonzero(varied & (counts >= _LEAST_PER_CLASS[kind])).tolist()
        by_label = {one: fit(scores[label == one], right[label == one]) for one in own}
        return cls(floor, fit(scores, right), by_label, below)

    def apply(self, scores: Floats, label: Ints) -> Floats:
        require_probabilities(scores)
        return self.recalibrate(scores, label)

    def recalibrate(self, scores: Floats, label: Ints) -> Floats:
        """`apply` for scores that are known to be from 0 to 1. It can be traced."""
        floored = namespace(scores).maximum(scores, self.floor)
        new = self.pooled(floored)
        for one in possible_values(label, self.by_label.keys()):
            new = replace_where(label == one, new, self.by_label[one], floored)
        new = replace_where(scores < self.floor, new, self._extend_below_floor, scores, new)
        return (1 - _TIE_BREAK) * new + _TIE_BREAK * scores

    def _extend_below_floor(self, scores: Floats, at_floor: Floats) -> Floats:
        if self.below_floor is None:  # nothing is known there, except that 0 should stay 0
            return at_floor * (scores / self.floor)
        return namespace(scores).minimum(at_floor, self.below_floor(scores))


def are_probabilities(scores: Floats) -> bool:
    return bool(scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1)


def require_probabilities(scores: Floats) -> None:
    if not are_probabilities(scores):
        raise DataError(
            f"--scores needs scores from 0 to 1, and these run from {scores.min():g} to "
            f"{scores.max():g}. Convert them, or calibrate without --scores."
        )


def _softened(right: Floats) -> Floats:
    """Platt's targets: a finite sample never proves a chance of exactly 0 or 1."""
    hits = float(right.sum())
    return np.where(right > 0, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))


def _logit(scores: Floats) -> Floats:
    inside = clamp(scores, 1e-7, 1 - 1e-7)
    return namespace(scores).log(inside / (1 - inside))


def _sigmoid(values: Floats) -> Floats:
    xp = namespace(values)
    return xp.exp(-xp.logaddexp(0.0, -values))
