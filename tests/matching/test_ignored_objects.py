"""Ignored objects: VOC's difficult boxes and MOT's distractors."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from cpb.matching.matches import Counts, match
from cpb.scores.average_precision import average_precision
from cpb.scores.outcomes import outcomes
from cpb.settings.confidence import OutcomeSettings
from tests.helpers import boxes, dataset
from tests.matching.test_matching import iou_table

both_matchers = pytest.mark.parametrize("matcher", ["greedy", "hungarian"])
BOX, SHIFTED, FAR = [0, 0, 100, 100], [20, 0, 120, 100], [500, 0, 600, 100]
SMALL_INSIDE = [[10, 10, 30, 30], [50, 50, 70, 70]]


def scene(objects, ignored, found, is_single_object=1):
    """One image, with its detections in falling order of score."""
    flags = np.broadcast_to(is_single_object, len(ignored)).astype(float)
    regions = replace(boxes(ignored), is_single_object=flags)
    detections = boxes(found, score=np.linspace(0.9, 0.5, len(found)))
    return dataset(boxes(objects), detections, regions=regions)


@both_matchers
def test_it_excuses_one_detection_and_is_never_missed(matcher):
    matches = match(scene([], [BOX, FAR], [BOX, SHIFTED, *SMALL_INSIDE]), 0.5, matcher)
    assert matches.ignored.tolist() == [True, False, False, False]
    assert matches.counts() == Counts(pairs=0, missed=0, spurious=3, ignored=1)


@pytest.mark.parametrize("flag", [0, np.nan])
def test_a_region_beside_it_still_excuses_all_inside(flag):
    data = scene([], [FAR, BOX], [*SMALL_INSIDE, [510, 10, 530, 30]], [1, flag])
    assert match(data, 0.5, "greedy").ignored.tolist() == [True, True, False]


@both_matchers
@pytest.mark.parametrize(("iou", "is_excused"), [(0.6, True), (0.7, False)])
def test_it_pairs_from_the_iou_threshold_up(matcher, iou, is_excused):
    assert match(scene([], [BOX], [SHIFTED]), iou, matcher).ignored.tolist() == [is_excused]


@both_matchers
@pytest.mark.parametrize("ties_by_order", [False, True])
@pytest.mark.parametrize(
    ("counted", "ignored", "expected"),
    [
        (BOX, SHIFTED, Counts(1, 0, 0, 0)),
        (SHIFTED, BOX, Counts(0, 1, 0, 1)),
        (BOX, BOX, Counts(1, 0, 0, 0)),
    ],
)
def test_the_larger_overlap_wins_and_a_tie_goes_to_the_counted_object(
    matcher, ties_by_order, counted, ignored, expected
):
    data = scene([counted], [ignored], [BOX])
    assert match(data, 0.5, matcher, ties_by_order).counts() == expected


def test_it_excuses_only_its_own_class():
    data = scene([], [BOX], [BOX])
    data = replace(data, detections=boxes([BOX], label=1, score=0.9))
    assert match(data, 0.5, "greedy").counts() == Counts(0, 0, 1, 0)


@pytest.mark.parametrize("seed", range(3))
def test_hungarian_excuses_what_one_assignment_over_all_boxes_does(seed):
    """TrackEval removes the detections that this assignment gives to distractors."""
    corners = np.tile(np.random.default_rng(seed).uniform(0, 80, (150, 2)), 2) + BOX
    true, found = corners[:60], corners[60:]
    table = iou_table(found, true, 0.5)
    rows, columns = linear_sum_assignment(-table)
    excused = rows[(columns >= 40) & (table[rows, columns] > 0)]
    matches = match(scene(true[:40], true[40:], found), 0.5, "hungarian")
    assert np.flatnonzero(matches.ignored).tolist() == excused.tolist() != []


def test_confidence_outcomes_leave_out_only_the_excused_detection():
    judged = outcomes(scene([FAR], [BOX], [BOX, *SMALL_INSIDE, FAR]), OutcomeSettings(), 0)
    assert judged.right.tolist() == [0, 0, 1]
    assert judged.objects_per_class.sum() == 1


def test_ap_excuses_a_detection_only_at_the_thresholds_where_it_pairs():
    # SHIFTED has an IoU of 2/3 with BOX, which passes four of the ten thresholds.
    result = average_precision(scene([FAR], [BOX], [SHIFTED, SMALL_INSIDE[0], FAR]))
    assert (result.ap50, result.ap75) == pytest.approx((1 / 2, 1 / 3))
    assert result.ap == pytest.approx(0.4 / 2 + 0.6 / 3)
    assert ["has 1 ignored object" in note for note in result.notes] == [True]
