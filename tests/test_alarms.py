"""Intervals, the gate, slice marks and drift: quiet on honest data, and loud on a real shift."""

from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binomtest

from cpb.conformal.profile import profile
from cpb.evaluation.drift import drift_between
from cpb.evaluation.result import evaluation, judge
from cpb.evaluation.shares import estimate
from cpb.operations.calibrate import calibrated
from cpb.settings import Settings
from cpb.units import Units
from tests.helpers import TEST, boxes, changed, coco, dataset, images, read, save, saved, street
from tests.simulation import pairs, uneven

DRAWS = 150
RARELY = 0.05 + 2 * (0.05 * 0.95 / DRAWS) ** 0.5


def evaluated(calibration, test, settings, claimed_alpha=None):
    margins = calibrated(calibration, settings)
    margins.settings = replace(margins.settings, alpha=claimed_alpha or settings.alpha)
    settings = replace(margins.settings, confidence_floor=1)
    return evaluation(test, judge(test, settings, margins), settings, margins)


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
    share = estimate(np.arange(40) < 34, np.arange(40)).share()
    assert (share.low, share.high) == pytest.approx(tuple(binomtest(34, 40).proportion_ci()))


@pytest.mark.parametrize("units", [8, 30, 300])
def test_intervals_hold_when_boxes_err_together(units):
    random, hits, widths = np.random.default_rng(0), 0, []
    for _ in range(3000):
        unit = np.repeat(np.arange(units), 5 * uneven(units)(random))
        share = estimate(
            random.random(len(unit)) < random.beta(4.5, 0.5, units)[unit], unit
        ).share()
        hits += share.low <= 0.9 <= share.high
        widths.append(share.high - share.low)
    assert hits / 3000 >= (0.935 if units > 10 else 0.92)
    assert np.mean(widths) < 1.1 / units**0.5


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
    assert set(verdicts) <= {"consistent", "below_target"}
    assert verdicts.count("below_target") / DRAWS <= RARELY


def test_the_gate_fires_five_points_under_target():
    verdicts = [
        evaluated(street(s, 1500), street(99 + s, 1500), Settings(alpha=0.15), 0.1).verdict
        for s in range(30)
    ]
    assert verdicts.count("below_target") >= 29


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
        margins = calibrated(
            dependent(seed, max(count, 100 // frames), frames), Settings(alpha=0.3)
        )
        new = dependent(1000 + seed, count, frames)
        now = profile(
            new.detections, Units.of(new.images, None).of_image, 4, margins.summary.profile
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
        calibrated(street(1, 20_000).above(0.5), Settings()),
        street(2, 20_000, skill=2.45).above(0.5),
    )
    now = profile(new.detections, np.arange(20_000), 4, margins.summary.profile)
    result = drift_between(margins, now, Counter())
    assert (result.shifts[0].significant, result.drifted) == (True, False)
