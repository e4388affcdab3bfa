"""A shape that also reads the detector's own fields (--features), as a correction to a plain one.

The fit is that of `fitting.py`, on the plain shape's errors, with coefficients that the four sides
share. A field stays only if it improves the fit by more than noise would.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from cpb.conformal.methods.learned import Learned
from cpb.conformal.methods.shape import Pairs, Shape
from cpb.data.boxes import OUTWARD, Boxes, extents, largest_side, residuals
from cpb.data.stated import features_of
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Mask

_SHIFT_TERMS, _SCALE_TERMS, _COMMON_TERMS = 3, 3, 3  # for each field, and for all of them
_LEAST_PAIRS, _MOST_PAIRS_OF_ONE_SOURCE = 30, 100
_STEPS, _PRIOR_DEVIATION, _LEAST_ERROR, _OUTLIER = 12, 0.5, 0.05, 8
_SCALE_EXPONENT = 0.9  # area is least when hard sides get a little less than their full scale
_LEAST_GAIN_OF_A_FIELD = 12  # in log likelihood: two for each coefficient


class Terms(Struct, dict=True):
    """The range, mean and deviation of some terms in the fit, and their coefficients."""

    low: list[float]
    high: list[float]
    mean: list[float]
    deviation: list[float]
    coefficients: list[float]

    def __post_init__(self) -> None:
        if self._arrays.ndim != 2 or min(self.deviation, default=0) <= 0:
            raise ValueError("the model of the features is damaged")

    @classmethod
    def of(cls, values: Floats) -> "Terms":
        flat = values.reshape(-1, values.shape[-1])
        low, high = np.quantile(flat, [0.002, 0.998], axis=0)
        flat = flat.clip(low, high)
        columns = low, high, flat.mean(axis=0), np.maximum(flat.std(axis=0), 1e-6), 0 * low
        return cls(*(column.tolist() for column in columns))

    def standardise(self, values: Floats) -> Floats:
        low, high, mean, deviation, _ = self._arrays
        standard: Floats = (values.clip(low, high) - mean) / deviation
        return standard

    def predict(self, values: Floats) -> Floats:
        predicted: Floats = self.standardise(values) @ self._arrays[4]
        return predicted

    def with_coefficients(self, coefficients: Floats) -> "Terms":
        return Terms(self.low, self.high, self.mean, self.deviation, coefficients.tolist())

    @cached_property
    def _arrays(self) -> Floats:
        return np.array([self.low, self.high, self.mean, self.deviation, self.coefficients])


class Informed(Shape, tag="informed"):
    plain: Learned
    count: int  # of the fields that were asked for
    used: list[int]  # those that help
    typical: list[float]  # each used field's median size, which sets the floor of its logarithm
    shift: Terms
    log_scale: Terms
    factor: float  # on the scale of a detection that has all the used fields
    factor_without: float = 1.0  # on the plain scale of any other
    area_ratio: float | None = None  # excess area on the quantile's pairs, against `plain`'s

    def __post_init__(self) -> None:
        used = len(self.used)
        expected = used, _SHIFT_TERMS * used, _SCALE_TERMS * used + _COMMON_TERMS
        found = len(self.typical), len(self.shift.mean), len(self.log_scale.mean)
        if found != expected or not all(0 <= field < self.count for field in self.used):
            raise ValueError("the model of the features has the wrong number of terms")

    def has_fields(self, found: Boxes) -> Mask:
        return _is_complete(features_of(found, self.count)[:, self.used])

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        shift, scale = self.plain.shift_and_scale(found)
        values = features_of(found, self.count)[:, self.used]
        for_shift, for_scale = _terms(values, self.typical, extents(found.corners), scale)
        known = _is_complete(values)[:, None]
        own = self.factor * np.exp(self.log_scale.predict(for_scale).clip(-3, 3))
        return (
            shift + np.where(known, self.shift.predict(for_shift), 0) * scale,
            scale * np.where(known, own, self.factor_without),
        )


def _is_complete(values: Floats) -> Mask:
    complete: Mask = ~np.isnan(values[:, :, 0]).any(axis=1)  # type: ignore[assignment]
    return complete


def _terms(
    values: Floats, typical: list[float], lengths: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Two arrays of (boxes, sides, terms): for the shift and for the log scale."""
    for_shift, for_scale = [], [np.log(scale), np.log(lengths), np.log(lengths[:, ::-1])]
    for field, size in zip(values.transpose(1, 0, 2), typical):
        # An offset may be in pixels or relative to the box, and outward or along the axis.
        for_shift += [field / scale, field * OUTWARD / scale, field * lengths / scale]
        logs = np.log(np.abs(field) + 0.1 * size)
        of_box = np.broadcast_to(logs.mean(axis=1, keepdims=True), logs.shape)
        for_scale += [logs, of_box, np.arcsinh(field / size)]
    return np.stack(for_shift, axis=-1), np.stack(for_scale, axis=-1)


def fit_informed(plain: Learned, pairs: Pairs, settings: GuaranteeSettings) -> Learned | Informed:
    """Adds one field after another, as long as it helps. If none does, this is `plain`."""
    best: Learned | Informed = plain
    used, best_gain = list[int](), 0.0
    for field in range(len(settings.features)):
        tried = _fit_fields(plain, pairs, [*used, field], settings)
        if tried is not None and tried[1] > best_gain + _LEAST_GAIN_OF_A_FIELD:
            (best, best_gain), used = tried, [*used, field]
    return best


def _fit_fields(
    plain: Learned, pairs: Pairs, used: list[int], settings: GuaranteeSettings
) -> tuple[Informed, float] | None:
    """The shape, and its gain in log likelihood over one that has only the common terms."""
    count = len(settings.features)
    values = features_of(pairs.found, count)[:, used]
    known = _is_complete(values)
    if known.sum() < _LEAST_PAIRS:
        return None
    found, true, source = pairs.found[known], pairs.true[known], pairs.source[known]
    values = values[known]
    typical = [_typical_size(values[:, field]) for field in range(len(used))]
    shift, scale = plain.shift_and_scale(found)
    errors = ((residuals(found.corners, true) - shift) / scale).ravel()
    weight = np.minimum(_MOST_PAIRS_OF_ONE_SOURCE / np.bincount(source)[source], 1).repeat(4)
    raw = _terms(values, typical, extents(found.corners), scale)
    terms = [Terms.of(some) for some in raw]
    for_shift, for_scale = (t.standardise(r).reshape(len(errors), -1) for t, r in zip(terms, raw))
    of_shift, of_scale, likelihood = _regression(errors, for_shift, for_scale, weight)
    common = _regression(errors, for_shift[:, :0], for_scale[:, :_COMMON_TERMS], weight)[2]
    shape = Informed(
        *(plain, count, used, typical),
        terms[0].with_coefficients(of_shift),
        terms[1].with_coefficients(_SCALE_EXPONENT * of_scale),
        1.0,
    )
    # One t must suit the detections with the fields and those without.
    needed, plainly = (
        np.quantile(largest_side(one.nonconformity(found, true)), 1 - max(settings.alpha, 0.05))
        for one in (shape, plain)
    )
    if min(needed, plainly) > 0:
        shape.factor = float(needed / plainly)
    return shape, likelihood - common


def _typical_size(values: Floats) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _regression(
    errors: Floats, for_shift: Floats, for_scale: Floats, weight: Floats
) -> tuple[Floats, Floats, float]:
    """A Laplace fit: the coefficients of the shift and of the log scale, and the log likelihood."""
    unit = max(float(np.abs(errors).mean()), 1e-6)
    errors, for_scale = errors / unit, np.c_[np.ones(len(errors)), for_scale]
    shift, log_scale = np.zeros(for_shift.shape[1]), np.zeros(for_scale.shape[1])
    precision = _PRIOR_DEVIATION**-2
    information = (for_scale.T * weight) @ for_scale + precision * np.eye(len(log_scale))
    for _ in range(_STEPS):
        deviation = np.exp((for_scale @ log_scale).clip(-4, 4))
        distance = (np.abs(errors - for_shift @ shift) + _LEAST_ERROR) / deviation
        bounded = np.minimum(distance, _OUTLIER)
        weighted = for_shift.T * (weight / deviation**2 / np.maximum(distance, 0.5))
        normal = weighted @ for_shift + precision * np.eye(len(shift))
        shift = np.linalg.solve(normal, weighted @ errors)
        slope = (weight * (bounded - 1)) @ for_scale - precision * log_scale
        log_scale += np.linalg.solve(information, slope).clip(-0.5, 0.5)
    return unit * shift, log_scale[1:], -float(weight @ (bounded + np.log(deviation)))
