"""Updates keep their bound under any shift, and cost little where there is none."""

import numpy as np
import pytest
from msgspec.structs import replace

from cpb.conformal.calibration import calibrate_margins
from cpb.conformal.coverage import pair_measures
from cpb.conformal.provenance import Provenance
from cpb.conformal.tracking import Tracker, full_batch_size
from cpb.conformal.updating import MOST_UPDATES_KEPT, update_margins
from cpb.data.boxes import areas
from cpb.matching.labelled import Labelled
from cpb.matching.matches import Matches
from cpb.settings.combined import Settings
from tests.helpers import boxes, dataset, images
from tests.simulations.worlds import pairs

NO_FILES = Provenance("0", [], 0, 0, 0, None)


def matched(random, count, size=(np.nan, np.nan), **world):
    found, true = pairs(random, np.ones(count, int), **world)
    data = dataset(boxes(true, found.image, found.label), found, images(count, size=size))
    return Matches(data, np.arange(count), np.zeros(count, bool))


def calibrated(random, size=(np.nan, np.nan), **options):
    matches = matched(random, 1000, size)
    return calibrate_margins(matches.data, Settings(**options), matches=matches)


def updated(margins, matches):
    return update_margins(margins, Labelled(matches.data, margins.settings, matches), NO_FILES)[0]


def covered(margins, matches):
    outer = margins.rule.enlarge(matches.found, matches.data.images.sizes[matches.found.image])
    return pair_measures(outer, matches.true.corners)


def mean_area(margins, matches):
    return (areas(margins.rule.enlarge(matches.found).outer) / areas(matches.true.corners)).mean()


# How far the truth sticks out, as a share of the box, from the update's number and the margins.
SHIFTS = {
    "sudden": lambda number, margins: 0.04 * (number >= 20),
    "gradual": lambda number, margins: 0.0005 * number,
    "adversarial": lambda number, margins: 0.05 if np.mean(margins.median_margins) < 12 else -0.02,
}


@pytest.mark.parametrize(
    ("shift", "options", "measures"),
    [
        *((shift, {}, ["box"]) for shift in SHIFTS),
        ("sudden", {"level": "coordinate"}, ["x_min", "y_min", "x_max", "y_max"]),
        ("gradual", {"method": "multiplicative", "inner": True}, ["both"]),
    ],
)
def test_coverage_stays_within_the_stated_bound(shift, options, measures):
    random = np.random.default_rng(0)
    margins = fixed = calibrated(random, **options)
    tracked, untracked = [], []
    for number in range(150):
        batch = matched(random, 60, bias=SHIFTS[shift](number, margins))
        for shares, used in ((tracked, margins), (untracked, fixed)):
            shares.append([covered(used, batch)[name].mean() for name in measures])
        margins = updated(margins, batch)
        weakest = np.mean(tracked, axis=0).min()
        assert weakest == pytest.approx(margins.tracking.coverage)
        assert weakest >= 0.9 - margins.tracking.largest_shortfall
    assert np.mean(untracked) < 0.8
    assert np.mean(tracked, axis=0) == pytest.approx(0.9, abs=0.025)
    assert margins.tracking.largest_shortfall < 0.08
    assert (margins.tracking.updates, len(margins.tracking.history)) == (150, MOST_UPDATES_KEPT)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.4])
def test_an_adversary_who_misses_whenever_it_can_gains_nothing_in_the_long_run(alpha):
    random, tracker, highest_score = np.random.default_rng(1), Tracker(), 3.0
    for _ in range(20_000):
        count = int(random.integers(1, 2 * full_batch_size(alpha)))
        miss_rate = float(tracker.offset < highest_score)
        tracker = tracker.after_batch(miss_rate, count, highest_score, alpha)
        assert tracker.coverage >= 1 - alpha - tracker.largest_shortfall
    assert tracker.largest_shortfall < alpha


def test_without_a_shift_updates_add_little_area():
    random = np.random.default_rng(2)
    margins = fixed = calibrated(random)
    test, growth, shares = matched(random, 2000), [], []
    for _ in range(100):
        margins = updated(margins, matched(random, 60))
        growth.append((mean_area(margins, test) - 1) / (mean_area(fixed, test) - 1))
        shares.append(covered(margins, test)["box"].mean())
    assert np.mean(growth) < 1.05
    assert np.mean(shares) == pytest.approx(0.9, abs=0.015)


def test_one_wholly_wrong_batch_does_not_wreck_the_margins():
    random = np.random.default_rng(3)
    fixed = calibrated(random)
    margins, widest = updated(fixed, matched(random, 5000, bias=0.2)), 0
    assert margins.tracking.coverage == 0
    for _ in range(60):
        widest = max(widest, np.mean(margins.median_margins))
        margins = updated(margins, matched(random, 60))
    assert 1.05 < widest / np.mean(fixed.median_margins) < 1.5
    assert margins.tracking.coverage == pytest.approx(0.9, abs=0.01)  # its misses are made up for


def test_a_small_batch_moves_the_margins_less():
    random = np.random.default_rng(4)
    fixed = calibrated(random)
    small, full = (updated(fixed, matched(random, count, bias=0.2)) for count in (1, 50))
    offsets = [margins.tracking.trackers["box"].offset for margins in (small, full)]
    assert offsets == pytest.approx([0.9 / 50, 0.25])


def test_labels_past_the_border_end_the_stop_there():
    random = np.random.default_rng(5)
    margins = calibrated(random, size=(2000, 2000))
    margins = replace(margins, rule=replace(margins.rule, border_overhang=10.0))
    assert updated(margins, matched(random, 60, (2000, 2000))).rule.border_overhang == 10
    for _ in range(30):
        batch = matched(random, 60, (2000, 2000))
        reach = batch.true.corners[:, 2:] - 12  # every label now ends 12 px past its picture
        batch.data.images.sizes[:] = reach
        margins = updated(margins, batch)
    assert margins.rule.border_overhang is None
    assert margins.tracking.coverage > 0.87
