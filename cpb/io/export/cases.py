"""Made-up detections that take every branch of a rule, on which another runtime is checked."""

import numpy as np

from cpb.conformal.rule import rounding_steps
from cpb.conformal.summary import Summary
from cpb.io.export.interface import Inputs, Outputs
from cpb.io.export.parameters import Parameters
from cpb.support.arrays import Floats, Ints, Mask

_LEAST_CASES, _CASES_PER_CLASS = 1000, 10
_ZOOMS = (1, 1, 1, 1, 0.5, 2.5)  # of the pictures, against the calibration's
_PICTURE_IN_HEIGHTS = (12, 8)  # of a typical box, where the calibration had no picture sizes
_ODD_SHARE = 0.05  # of the cases, for each oddity
_SCORE_TOLERANCE = 1e-9


def make_cases(parameters: Parameters, summary: Summary) -> Inputs:
    """Always the same ones for the same margins, and none that `Margins.apply` would refuse."""
    random = np.random.default_rng(0)
    classes = _classes(parameters)
    boxes, sizes = _boxes_on_pictures(parameters, summary, len(classes), random)
    if not parameters.rule.clip:
        sizes[random.random(len(sizes)) < 0.25] = 0
    return Inputs(boxes, _scores(parameters, summary, len(classes), random), classes, sizes)


def count_disagreements(inputs: Inputs, expected: Outputs, actual: Outputs) -> int:
    """The cases that differ by more than the last bits of `exp` and `log` can explain.

    Those can tip a coordinate over to the next step of rounding.
    """
    one_step = 1.001 / rounding_steps(inputs.boxes)

    def boxes_agree(ours: Floats, theirs: Floats | None) -> Mask:
        if theirs is None:
            return np.zeros(len(ours), bool)
        close = (np.abs(ours - theirs) <= one_step) | (np.isnan(ours) & np.isnan(theirs))
        return np.asarray(close.all(axis=1))

    agree = expected.kept == actual.kept
    agree &= np.abs(expected.conformal_scores - actual.conformal_scores) <= _SCORE_TOLERANCE
    agree &= boxes_agree(expected.conformal_boxes, actual.conformal_boxes)
    if expected.inner_boxes is not None:
        agree &= boxes_agree(expected.inner_boxes, actual.inner_boxes)
    return int(np.count_nonzero(~agree))


def _classes(parameters: Parameters) -> Ints:
    """Every id, and most often those that get margins."""
    ids = [one.id for one in parameters.classes]
    if parameters.keeps_unlisted_classes:
        ids.append(ids[-1] + 1)
    listed = [one.id for one in parameters.classes if one.label >= 0]
    count = max(_LEAST_CASES - 3 * len(ids), _CASES_PER_CLASS * len(listed))
    return np.concatenate([np.resize(listed, count), np.tile(ids, 3)])


def _boxes_on_pictures(
    parameters: Parameters, summary: Summary, count: int, random: np.random.Generator
) -> tuple[Floats, Floats]:
    rule, typical_height = parameters.rule, summary.profile.distributions["height"].median
    picture = np.ceil(typical_height * np.array(_PICTURE_IN_HEIGHTS))
    if rule.picture_sizes is not None:
        picture = np.array(rule.picture_sizes.largest, float)
    zoom = random.choice(_ZOOMS, (count, 1))
    sizes = picture * zoom
    lengths = typical_height * zoom * random.lognormal(0, 0.7, (count, 2))
    starts = random.uniform(-0.05, 1.05, (count, 2)) * sizes - lengths / 2
    is_whole, is_tiny, is_empty, is_on_band_edge = random.random((4, count)) < _ODD_SHARE
    lengths[is_tiny] /= 100
    lengths[is_empty, 0] = 0
    if rule.size_bands:
        lengths[is_on_band_edge, 1] = random.choice(rule.size_bands, count)[is_on_band_edge]
    starts, lengths = starts.round(4), lengths.round(4)
    boxes = np.c_[starts, starts + lengths].round(4)
    boxes[is_whole] = boxes[is_whole].round()
    return boxes, sizes


def _scores(
    parameters: Parameters, summary: Summary, count: int, random: np.random.Generator
) -> Floats:
    threshold, highest = parameters.score_threshold, summary.highest_score
    lowest, highest = (0, max(highest, 1)) if threshold >= 0 else (threshold - 1, highest)
    if parameters.calibrator is not None:
        lowest, highest = 0, 1
    scores = random.uniform(max(threshold, lowest), highest, count).round(6)
    is_any, is_on_threshold = random.random((2, count)) < [[4 * _ODD_SHARE], [_ODD_SHARE]]
    scores[is_any] = random.uniform(lowest, highest, count).round(6)[is_any]
    scores[is_on_threshold] = max(threshold, lowest)
    return scores
