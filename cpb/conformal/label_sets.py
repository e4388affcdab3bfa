"""Label sets: for each box, the classes that its object may have (Timans et al., arXiv:2403.07263).

A model, fitted on some units, gives each class a chance of being the true one. A set holds the
detector's own class and every class whose log chance reaches a bar, which is a conformal quantile
from the other units. So the model decides only how large the sets are.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import Struct

from cpb.conformal.quantile import Ranking, Risk, Sample, exact
from cpb.data.boxes import Boxes, box_hashes, heights, widths
from cpb.data.classes import ClassTable
from cpb.data.stated import has_class_scores
from cpb.data.units import Units
from cpb.matching.matches import Matches
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Ints, Mask
from cpb.support.errors import UnsupportedError

_MOST_FIT_SHARE = 0.4
_MOST_CELLS_IN_FIT = 4_000_000  # pairs times classes
_MOST_FITTED_PAIRS_OF_ONE_SOURCE = 100
_STEPS = 8
_TOLERANCE = 1e-9
# The weights of `_terms` before any data is seen, and how far data may move them.
_PRIOR_WEIGHTS = np.array([1.0, 0.5, 3.0, 0.5, 0.3, 1.0, -2.0])
_PRIOR_DEVIATIONS = np.array([0.3, 0.3, 1.5, 0.5, 0.3, 0.5, 1.5])


class LabelModel(Struct, dict=True):
    """A softmax over the classes, from confusions, the score, the box and any `class_scores`."""

    confusions: list[tuple[int, int, float]]  # the detector's class, the true one, and how often
    looks: list[tuple[float, float]]  # each class's mean log size and log aspect, standardised
    look_scaling: tuple[float, float, float, float]  # two means, and two deviations
    score_range: tuple[float, float]
    weights: list[float]

    def __post_init__(self) -> None:
        labels = [label for pair in self.confusions for label in pair[:2]]
        if len(self.weights) != len(_PRIOR_WEIGHTS) or max(labels, default=0) >= len(self.looks):
            raise ValueError("the model of the classes is damaged")

    def log_chances(self, found: Boxes) -> Floats:
        return _log_softmax(self.terms(found) @ np.array(self.weights))

    def terms(self, found: Boxes, true: Ints | None = None) -> Floats:
        """(boxes, classes, terms). With `true`, each pair is left out of its own confusions."""
        count = len(self.looks)
        own = found.label[:, None] == np.arange(count)
        row = np.where((found.label >= 0) & (found.label < count), found.label, -1)
        counts, reverse = self._counts[row], self._counts[:count].T[row.clip(0)]
        mistaken = self._counts[:count].sum(axis=0) - self._counts.diagonal()
        if true is not None:
            is_true = true[:, None] == np.arange(count)
            counts = np.maximum(counts - is_true, 0)
            mistaken = np.maximum(mistaken - (is_true & ~own), 0)
        wrong = np.where(own, 0, counts + 0.3 * reverse)
        usual = (mistaken + 1) / (mistaken + 1).sum(axis=-1, keepdims=True)
        if_wrong = (wrong + 4 * usual) / (wrong.sum(axis=1, keepdims=True) + 4)
        odds = ((counts * own).sum(axis=1) + 20) / ((counts * ~own).sum(axis=1) + 1)
        low, high = self.score_range
        sure = ((found.scores - low) / max(high - low, 1e-9)).clip(0, 1)
        means, deviations = np.reshape(self.look_scaling, (2, 2))
        look = ((_looks(found) - means) / deviations).clip(-4, 4)
        stated, has_stated = self._stated_scores(found)
        columns = (
            np.where(own, 0, np.log(if_wrong)),
            own * np.log(odds)[:, None],
            own,
            own * -np.log(1.02 - sure)[:, None],
            -((look[:, None] - np.array(self.looks)) ** 2).sum(axis=2) / 2,
            stated,
            own & has_stated[:, None],
        )
        return np.stack(columns, axis=-1)

    def _stated_scores(self, found: Boxes) -> tuple[Floats, Mask]:
        """Each box's `class_scores` as log chances; zeros for a box without them."""
        has = has_class_scores(found)
        if not has.any():
            return np.zeros((len(found), len(self.looks))), has
        logs = np.log(found.class_scores[:, : len(self.looks)] + 1e-4)
        return np.where(has[:, None], logs, 0), has

    @cached_property
    def _counts(self) -> Floats:
        """The last row is for a class that calibration never saw."""
        counts = np.zeros((len(self.looks) + 1, len(self.looks)))
        for found, true, count in self.confusions:
            counts[found, true] = count
        return counts


class Bar(Struct):
    """A model, and the log chance from which a class is in the set."""

    model: LabelModel
    least_log_chance: float

    def members(self, found: Boxes) -> Mask:
        bar = self.least_log_chance - _TOLERANCE
        parts = (self.model.log_chances(found[rows]) for rows in _slices(len(found), self.model))
        return np.concatenate([log_chances >= bar for log_chances in parts])


class LabelSets(Struct):
    plain: Bar
    informed: Bar | None  # for detections that have `class_scores`
    units: int  # behind the bars

    def members(self, found: Boxes) -> Mask:
        """(boxes, classes): whether each class is in each box's set."""
        members = self.plain.members(_without_scores(found))
        if self.informed is not None and (has := has_class_scores(found)).any():
            members[has] = self.informed.members(found[has])
        is_own: Mask = found.label[:, None] == np.arange(members.shape[1])
        return members | is_own


def _without_scores(found: Boxes) -> Boxes:
    return replace(found, class_scores=None)


def holds_true_class(members: Mask, found_label: Ints, true_label: Ints) -> Mask:
    """A class that calibration never saw is in a set only as the detector's own."""
    is_known = true_label < members.shape[1]
    listed = members[np.arange(len(members)), np.where(is_known, true_label, 0)]
    holds: Mask = (is_known & listed) | (found_label == true_label)
    return holds


def calibrate_label_sets(matches: Matches, units: Units, settings: GuaranteeSettings) -> LabelSets:
    assert settings.label_alpha is not None
    found, true, classes = matches.found, matches.true.label, matches.data.classes
    risk = Risk(exact(settings.label_alpha))
    count = Sample(units.of_boxes(found.image)).units
    if count < risk.units_needed:
        raise UnsupportedError(
            f"--label-alpha {settings.label_alpha:g} needs {risk.units_needed:,} {units.noun}s "
            f"with a detected object, and there are {count:,}. Label more, or use --label-alpha "
            f"{math.ceil(1000 / (count + 1)) / 1000:g}."
        )
    share = min(_MOST_FIT_SHARE, 1 - 2 * risk.units_needed / count)
    fitting = units.draw(found.image, max(share, 0), np.random.default_rng([settings.seed, 5]))
    fitting = fitting[found.image]
    if not Sample(units.of_boxes(found.image[~fitting])).supports(risk):
        fitting[:] = False
    unit, source = units.of_boxes(found.image), units.independent.of_image[found.image]
    unforeseen, has = _is_of_unforeseen_class(true, unit, classes), has_class_scores(found)

    def fit(boxes: Boxes, among: Mask) -> tuple[LabelModel, Floats]:
        model = _fit(boxes[among], true[among], source[among], classes, settings.threshold)
        return model, _surprise(model, boxes, true, unforeseen)

    def quantile(surprise: Floats, among: Mask) -> float:
        return Ranking(surprise[among], Sample(unit[among], units.are_small)).threshold(risk)

    plain, surprise = fit(_without_scores(found), fitting)
    plain_bar, informed = quantile(surprise, ~fitting), None
    if Sample(unit[has & ~fitting]).supports(risk):
        # The theorem needs the bar of the mix. Each kind of record also clears a bar of its own,
        # since more or fewer of them may have scores later.
        model, with_scores = fit(found, fitting & has)
        of_mix = quantile(np.where(has, with_scores, surprise), ~fitting)
        informed = _bar(model, max(of_mix, quantile(with_scores, has & ~fitting)))
        plain_bar = max(of_mix, plain_bar)
    return LabelSets(_bar(plain, plain_bar), informed, Sample(unit[~fitting]).units)


def _surprise(model: LabelModel, found: Boxes, true: Ints, unforeseen: Mask) -> Floats:
    """Minus the log chance of each pair's true class. The detector's own is always in the set."""
    surprise = np.full(len(found), -np.inf)
    wrong = np.flatnonzero(found.label != true)
    for rows in (wrong[part] for part in _slices(len(wrong), model)):
        surprise[rows] = -model.log_chances(found[rows])[np.arange(len(rows)), true[rows]]
    surprise[wrong[unforeseen[wrong]]] = np.inf
    return surprise


def _bar(model: LabelModel, most_surprise: float) -> Bar:
    if most_surprise == math.inf:
        raise UnsupportedError(
            "Too many objects have a class that appears only once, so new images will bring "
            "classes that no label set can hold. Raise --label-alpha, join rare classes with "
            "--merge, or give a truth that lists all its classes."
        )
    # A log chance is at most 0, so a bar of 1 leaves only the detector's own class.
    return Bar(model, min(-most_surprise, 1.0))


def _is_of_unforeseen_class(true: Ints, unit: Ints, classes: ClassTable) -> Mask:
    """Pairs whose class would be unknown without their own unit, as a new unit's may be."""
    if classes.ids:  # the truth declares its classes
        return np.zeros(len(true), bool)
    units_of_class = np.bincount(np.unique(np.c_[true, unit], axis=0)[:, 0])
    is_alone: Mask = units_of_class[true] == 1
    return is_alone


def _fit(
    found: Boxes, true: Ints, source: Ints, classes: ClassTable, threshold: float
) -> LabelModel:
    count = len(classes.names)
    order = np.argsort(box_hashes(found.corners) + true.astype(np.uint64))
    found, true, source = found[order], true[order], source[order]
    weight = np.minimum(_MOST_FITTED_PAIRS_OF_ONE_SOURCE / np.bincount(source)[source], 1)
    cells, cell = np.unique(found.label * count + true, return_inverse=True)
    often = np.bincount(cell, weight).round(3).tolist()
    look = _looks(found) if len(found) else np.zeros((1, 2))
    means, deviations = look.mean(axis=0), np.maximum(look.std(axis=0), 0.1)
    look = (_looks(found) - means) / deviations
    totals = np.column_stack([np.bincount(true, column, count) for column in look.T])
    model = LabelModel(
        [(*divmod(one, count), n) for one, n in zip(cells.tolist(), often)],
        (totals / (np.bincount(true, minlength=count)[:, None] + 10)).round(6).tolist(),
        tuple(np.r_[means, deviations].round(6).tolist()),
        (threshold, float(found.scores.max()) if len(found) else max(threshold, 1)),
        _PRIOR_WEIGHTS.tolist(),
    )
    rows = slice(max(_MOST_CELLS_IN_FIT // count, 1))
    terms = model.terms(found[rows], true[rows])
    model.weights = _softmax_regression(terms, true[rows], weight[rows]).round(6).tolist()
    return model


def _softmax_regression(terms: Floats, true: Ints, weight: Floats) -> Floats:
    weights, precision = _PRIOR_WEIGHTS.copy(), _PRIOR_DEVIATIONS**-2
    of_truth, flat = terms[np.arange(len(true)), true], terms.reshape(-1, len(weights))
    for _ in range(_STEPS):
        chances = np.exp(_log_softmax(terms @ weights))
        expected = np.einsum("bc,bct->bt", chances, terms)
        second = (flat.T * (chances * weight[:, None]).ravel()) @ flat
        information = second - (expected.T * weight) @ expected + np.diag(precision)
        slope = weight @ (of_truth - expected) - precision * (weights - _PRIOR_WEIGHTS)
        step = np.linalg.solve(information, slope)
        weights += step / max(np.abs(step).max(), 1)
    return weights


def _looks(found: Boxes) -> Floats:
    across, down = np.log(widths(found.corners)), np.log(heights(found.corners))
    return np.column_stack([(across + down) / 2, across - down])


def _log_softmax(logits: Floats) -> Floats:
    logits = logits - logits.max(axis=1, keepdims=True)
    logs: Floats = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logs


def _slices(count: int, model: LabelModel) -> list[slice]:
    """Blocks of boxes whose terms fit in a few megabytes; one block even for no boxes."""
    step = max(200_000 // len(model.looks), 1)
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]
