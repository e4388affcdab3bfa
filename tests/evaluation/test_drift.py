"""Drift: images without detections, the range of the calibration's videos, and the advice."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from cpb.conformal.calibration import calibrate_margins
from cpb.evaluation.drift import find_drift
from cpb.evaluation.labelling import estimate_labels_needed
from cpb.settings.combined import Settings
from tests.helpers import TEST, boxes, changed, dataset, images, read, save, street
from tests.simulations.test_alarms import dependent, judged


def drift_of(margins, data, knows_images=True):
    seen = np.ones(len(data.images), bool) if knows_images else None
    return find_drift(margins, data.detections, data.images, seen, Counter())


def drives(seed, heights, frames=100):
    """A video for each typical height of a box."""
    random, image = np.random.default_rng(seed), np.arange(len(heights) * frames).repeat(3)
    start = random.uniform(0, 500, (len(image), 2))
    height = np.take(heights, image // frames) * random.lognormal(0, 0.2, len(image))
    true = np.c_[start, start + height[:, None] * random.uniform(0.8, 1.2, (len(image), 2))]
    found = boxes(true + random.normal(0, 1, true.shape), image, score=0.9)
    count = len(heights) * frames
    return dataset(boxes(true, image), found, images(count, np.arange(count) // frames))


def test_images_that_lose_all_their_detections_are_counted():
    margins, new = calibrate_margins(street(1, 2500), Settings()), street(2, 2500).above(0.5)
    assert not drift_of(margins, new).drifted
    blind = replace(new, detections=new.detections[new.detections.image % 5 > 0])
    rate = drift_of(margins, blind).rate
    assert rate.drifted
    assert rate.now == pytest.approx(len(blind.detections) / 2500)
    unknown = drift_of(margins, blind, knows_images=False)
    assert (unknown.drifted, unknown.rate) == (False, None)


@pytest.mark.parametrize(
    ("heights", "drifted", "within_range"),
    [([45], False, True), ([20], True, False), ([160], True, False), ([45] * 9, True, False)],
)
def test_the_alarm_is_for_what_the_videos_did_not_vary_by(heights, drifted, within_range):
    margins = calibrate_margins(drives(0, [40, 50, 60, 70, 80]), Settings(unit="image"))
    result = drift_of(margins, drives(1, heights))
    assert (result.drifted, result.shifts[1].within_range) == (drifted, within_range)


def test_the_advised_number_of_images_mostly_gives_a_verdict():
    margins = calibrate_margins(street(0, 3000), Settings())
    advised = estimate_labels_needed(margins).for_verdict

    def confirmed(count):
        verdicts = [judged(margins, street(seed, count)).verdict for seed in range(1, 41)]
        return verdicts.count("consistent") / 40

    assert confirmed(advised // 3) < 0.5 < confirmed(advised)


def test_the_advice_for_videos_is_what_a_calibration_needs():
    margins = calibrate_margins(dependent(0, 30, frames=5), Settings(alpha=0.05))
    needed = estimate_labels_needed(margins)
    assert (needed.unit, needed.for_calibration) == ("video", 19)


def test_the_answer_leads_with_the_size_of_the_change(cli, margin_file):
    doubled = changed(read(TEST[3]), bbox=lambda d: [2 * value for value in d["bbox"]])
    arguments = ("drift", "--margins", margin_file, "--dt", save("new.json", doubled))
    height = cli.json(*arguments)["shifts"][1]
    taller = height["median_now"] / height["median_before"] - 1
    text = " ".join(cli(*arguments).out.split())
    assert text.startswith(f"Drift: boxes are {taller:.0%} taller. To see whether")
    assert "give all images with --dt-index" in text
    assert "Detections an image, over all" in cli(*arguments, "--dt-index", TEST[1]).out


def test_a_margin_file_without_a_rate_says_so(cli, margin_file):
    margins = read(margin_file)
    del margins["summary"]["profile"]["rate"]
    arguments = ("--margins", save("old.json", margins), "--dt", TEST[3], "--dt-index", TEST[1])
    assert "calibrate again" in cli.json("drift", *arguments)["why_no_rate"]
