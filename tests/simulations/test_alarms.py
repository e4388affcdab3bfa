"""Intervals, the gate, slice marks and drift: quiet on honest data, and loud on a real shift."""

from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np
import pytest
from scipy.stats import binomtest

from cpb.conformal.calibration import calibrate_margins
from cpb.conformal.estimates import Estimate
from cpb.conformal.profile import profile
from cpb.evaluation.claim import units_of_test_set
from cpb.evaluation.drift import drift_between
from cpb.evaluation.result import evaluate_coverage, find_coverage
from cpb.evaluation.shares import Share
from cpb.evaluation.verdict import FAILING
from cpb.matching.scenes import find_units
from cpb.settings.combined import Settings
from tests.helpers import TEST, boxes, changed, coco, dataset, images, read, save, saved, street
from tests.simulations.worlds import pairs, uneven

DRAWS = 150
RARELY = 0.05 + 2 * (0.05 * 0.95 / DRAWS) ** 0.5


def evaluated(calibration, test, settings, claimed_alpha=None):
    margins = calibrate_margins(calibration, settings)
    return judged(margins, test, claimed_alpha)


def judged(margins, test, claimed_alpha=None):
    margins.settings = replace(margins.settings, alpha=claimed_alpha or margins.settings.alpha)
    settings = replace(margins.settings, confidence_floor=1)
    coverage, units = (
        find_coverage(test, settings, margins),
        units_of_test_set(test, settings, margins),
    )
    return evaluate_coverage(test, coverage, units, settings, margins)


def dependent(seed, count, frames=1):
    """Units whose boxes err together: images, or videos of several `frames`."""
    random = np.random.default_rng(seed)
    found, true = pairs(random, uneven(count)(random) * frames, shared=2)
    image = found.image * frames + np.arange(len(found)) % frames
    videos = np.arange(count * frames) // frames if frames > 1 else None
    detections = boxes(found.corners, image, found.label, found.score)
    return dataset(
        boxes(true, image, found.label), detections, images(count * frames, videos, f"{seed}-")
    )


def test_intervals_of_independent_items_are_clopper_and_pearsons():
    share = Share.of(Estimate.of(np.arange(40) < 34, np.arange(40)))
    assert (share.low, share.high) == pytest.approx(tuple(binomtest(34, 40).proportion_ci()))


@pytest.mark.parametrize("units", [8, 30, 300])
def test_intervals_hold_when_boxes_err_together(units):
    random, hits, widths = np.random.default_rng(0), 0, []
    for _ in range(3000):
        unit = np.repeat(np.arange(units), 5 * uneven(units)(random))
        share = Share.of(
            Estimate.of(random.random(len(unit)) < random.beta(4.5, 0.5, units)[unit], unit)
        )
        hits += share.low <= 0.9 <= share.high
        widths.append(share.high - share.low)
    assert hits / 3000 >= 0.945
    assert np.mean(widths) < 1.4 / units**0.5


@pytest.mark.parametrize(
    ("settings", "count", "frames"),
    [
        (Settings(), 120, 1),
        (Settings(level="coordinate", method="additive"), 60, 1),
        (Settings(level="recall", alpha=0.2, score_threshold=0.5, method="additive"), 40, 1),
        (Settings(alpha=0.25), 12, 10),
    ],
)
def test_the_gate_rarely_fires_on_honest_data(settings, count, frames):
    """The test set is the larger one, so most of the luck is the calibration's."""
    verdicts = [
        evaluated(
            dependent(seed, count, frames), dependent(1000 + seed, 5 * count, frames), settings
        ).verdict
        for seed in range(DRAWS)
    ]
    assert np.isin(verdicts, FAILING).mean() <= RARELY
    assert verdicts.count("consistent") / DRAWS > 0.6


def test_the_gate_fires_five_points_under_target():
    verdicts = [
        evaluated(street(s, 1500), street(99 + s, 1500), Settings(alpha=0.15), 0.1).verdict
        for s in range(30)
    ]
    assert verdicts.count("below_target") >= 29


@pytest.mark.parametrize("units", [5, 10, 20])
def test_intervals_hold_when_a_rare_kind_of_unit_fails(units):
    random, unit, hits = np.random.default_rng(0), np.repeat(np.arange(units), 50), 0
    for _ in range(1000):
        chance = np.where(random.random(units) < 0.1, 0.08, 0.98)
        share = Share.of(Estimate.of(random.random(len(unit)) < chance[unit], unit))
        hits += share.low <= 0.89 <= share.high
    assert hits >= 950


@pytest.mark.parametrize(("count", "frames"), [(3, 40), (10, 10), (25, 1), (100, 1)])
def test_a_test_that_is_too_small_confirms_nothing(count, frames):
    """The margins cover 75%, and claim 90%."""
    calibration = dependent(0, 1500, frames if frames < 40 else 2)
    margins = calibrate_margins(
        calibration, Settings(alpha=0.25, method="multiplicative", correction="max")
    )
    verdicts = [
        judged(margins, dependent(1 + seed, count, frames), claimed_alpha=0.1).verdict
        for seed in range(100)
    ]
    assert verdicts.count("consistent") <= 3


def test_the_size_that_a_small_test_asks_for_is_about_enough():
    margins = calibrate_margins(dependent(0, 3000), Settings())
    results = [judged(margins, dependent(seed, 12)) for seed in range(1, 30)]
    assert {result.verdict for result in results} == {"too_little_data"}
    advised = int(np.median([result.evidence.units_needed for result in results]))
    verdicts = [judged(margins, dependent(seed, advised)).verdict for seed in range(100, 160)]
    assert 0.6 < verdicts.count("consistent") / 60 < 1


@pytest.mark.parametrize(
    ("kept", "verdict"),
    [(0.95, "consistent"), (0.75, "more_misses"), (0.1, "more_misses"), (0, "more_misses")],
)
def test_the_gate_sees_a_detector_going_blind(cli, margin_file, kept, verdict):
    found = read(TEST[3])
    found = list(compress(found, np.random.default_rng(0).random(len(found)) < kept))
    arguments = ("evaluate", *TEST[:3], save("dt.json", found), "--margins", margin_file, "--check")
    result = cli.json(*arguments, code=0 if verdict == "consistent" else 3)
    assert result["verdict"] == verdict
    assert f"{result['coverage']['objects']['observed']:.1%} are covered" in cli(*arguments).out


def marked(result):
    return [
        one.name for some in result.slices.values() for one in some if one.coverage.below_target
    ]


def test_slices_are_rarely_marked_when_all_are_covered_alike():
    settings = Settings(method="multiplicative", correction="max", size_bands=(), by="class")
    marks = [
        marked(evaluated(dependent(s, 200), dependent(1000 + s, 400), settings))
        for s in range(DRAWS)
    ]
    assert np.mean([bool(some) for some in marks]) <= RARELY


def test_the_tallest_boxes_are_marked_under_additive_margins():
    result = evaluated(street(1, 800), street(2, 800), Settings(method="additive"))
    assert (result.verdict, marked(result)) == ("consistent", ["96 px or more"])


@pytest.mark.parametrize(("count", "frames"), [(12, 1), (300, 1), (15, 10)])
def test_drift_rarely_fires_on_honest_data(count, frames):
    alarms = 0
    for seed in range(DRAWS):
        margins = calibrate_margins(
            dependent(seed, max(count, 100 // frames), frames), Settings(alpha=0.3)
        )
        new = dependent(1000 + seed, count, frames)
        now = profile(
            new.detections,
            find_units(new.images, new.objects, None).of_image,
            4,
            margins.summary.profile,
        )
        alarms += any(shift.significant for shift in drift_between(margins, now, Counter()).shifts)
    assert alarms / DRAWS <= RARELY


SHIFTS = {
    "score": {"score": lambda d: min(d["score"], 0.8)},
    "height": {"bbox": lambda d: [*d["bbox"][:2], d["bbox"][2] * 1.6, d["bbox"][3] * 1.6]},
    "boxes an image": {"image_id": lambda d: d["image_id"] // 2},
    "class": {"category_id": lambda d: 2 if d["image_id"] % 4 == 0 else d["category_id"]},
    "unknown class": {
        "category_id": lambda d: (
            9 if d["image_id"] % 4 == 0 and d["bbox"][0] < 999 else d["category_id"]
        )
    },
}


@pytest.mark.parametrize("feature", SHIFTS)
def test_drift_says_what_moved(cli, margin_file, feature):
    new = save("new.json", changed(read(TEST[3]), **SHIFTS[feature]))
    result = cli.json("drift", "--margins", margin_file, "--dt", new, "--check", code=3)
    assert feature in [shift["feature"] for shift in result["shifts"] if shift["drifted"]]


def test_drift_is_quiet_on_the_sample_and_admits_its_limits(cli, margin_file):
    finished = cli("drift", "--margins", margin_file, "--dt", TEST[3], "--check")
    assert (finished.code, "cannot prove that coverage holds" in finished.out) == (0, True)
    silent = save("new.json", changed(read(TEST[3]), score=0.1))
    assert cli.json("drift", "--margins", margin_file, "--dt", silent)["drifted"]


def test_drift_sees_a_fall_from_a_constant(cli):
    truth, detections = coco()
    cli.json("calibrate", *saved(truth, changed(detections, score=1)), "-o", "m.json")
    new = save("new.json", changed(detections, score=0.55))
    assert cli.json("drift", "--margins", "m.json", "--dt", new)["shifts"][0]["drifted"]


def test_a_gate_that_could_not_fail_does_not_pass():
    calibration, test = dependent(0, 30, 5), dependent(1, 1, 50)
    assert evaluated(calibration, test, Settings(alpha=0.95), 0.1).verdict == "too_little_data"


def test_a_real_but_small_shift_is_not_drift():
    margins, new = (
        calibrate_margins(street(1, 20_000).above(0.5), Settings()),
        street(2, 20_000, skill=2.45).above(0.5),
    )
    now = profile(new.detections, np.arange(20_000), 4, margins.summary.profile)
    result = drift_between(margins, now, Counter())
    assert (result.shifts[0].significant, result.drifted) == (True, False)
