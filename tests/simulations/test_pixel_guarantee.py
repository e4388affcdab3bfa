"""Level pixel: the covered share of an object's area, from below and from above."""

from dataclasses import replace

import numpy as np
import pytest

from cpb.settings.combined import Settings
from cpb.support.errors import UnsupportedError
from tests.helpers import CALIBRATION, TEST, boxes, dataset, images, street
from tests.simulations.test_image_guarantees import applied, calibrate, coverage, coverages
from tests.simulations.worlds import mean_and_error

FIXED = Settings(level="pixel", method="additive", alpha=0.2, score_threshold=0.5)


def too_small(seed, count, frames=1):
    """One object an image, under a box that is too small. The frames of a video err together."""
    random, image = np.random.default_rng(seed), np.arange(count * frames)
    true = np.tile([100.0, 100, 200, 200], (len(image), 1))
    inwards = random.uniform(0, 30, (count, 4))[image // frames] + random.uniform(0, 5, true.shape)
    found = boxes(true + inwards * [1, 1, -1, -1], image, score=0.9)
    videos = image // frames if frames > 1 else None
    return dataset(boxes(true, image), found, images(len(image), videos))


def in_videos(seed, count):
    return too_small(seed, count, frames=4)


def tight_street(seed, count):
    """Rare classes, misses and false boxes, with boxes that cover about half of their object."""
    data = street(seed, count)
    corners = data.detections.corners
    inwards = 0.15 * (corners[:, [2, 3, 0, 1]] - corners)
    return replace(data, detections=replace(data.detections, corners=corners + inwards))


@pytest.mark.parametrize(("world", "count"), [(too_small, 49), (in_videos, 39)])
def test_the_mean_loss_is_what_risk_control_allows(world, count):
    """The calibration's own units lose exactly that, and new ones do on average."""
    expected = 1 - (0.2 * (count + 1) - 1) / count
    data = world(0, count)
    assert expected <= coverage(calibrate(data, FIXED), data, FIXED) <= expected + 0.002
    mean, error = mean_and_error(coverages(world, count, FIXED, 60))
    assert mean == pytest.approx(expected, abs=error)


def test_automatic_choices_keep_the_guarantee():
    settings = Settings(level="pixel", alpha=0.2)
    assert calibrate(tight_street(0, 200), settings).fitted_on > 0
    mean, error = mean_and_error(coverages(tight_street, 200, settings, 30))
    assert 0.8 - error <= mean <= 0.81 + error


def test_delta():
    test = too_small(10**6, 20_000)

    def share_under_target(asked):
        found = [coverage(calibrate(too_small(s, 300), asked), test, asked) for s in range(30)]
        return np.mean(np.less(found, 0.8))

    assert share_under_target(replace(FIXED, delta=0.1)) <= 0.1 < share_under_target(FIXED)


def test_per_unit_holds_for_three_new_videos_in_four():
    settings, test, reached = replace(FIXED, per_unit=True), in_videos(10**6, 200), []
    for seed in range(100):
        shares = applied(calibrate(in_videos(seed, 3), settings), test, settings).measure("pixel")
        reached.append(np.mean(shares.values.reshape(-1, 4).mean(axis=1) >= 0.8))
    mean, error = mean_and_error(reached)
    assert mean == pytest.approx(0.75, abs=error)


def test_a_class_that_is_never_detected_is_refused():
    data = street(4, 400)
    data = replace(data, detections=data.detections[data.detections.label != 0])
    with pytest.raises(UnsupportedError, match="no threshold of this file is enough"):
        calibrate(data, Settings(level="pixel"))


def test_the_order_of_the_records_does_not_matter():
    data, settings = tight_street(0, 200), Settings(level="pixel", alpha=0.2)
    order = np.random.default_rng(0).permutation(len(data.objects))
    shuffled = replace(data, objects=data.objects[order])
    assert calibrate(shuffled, settings).rule == calibrate(data, settings).rule


def test_the_gate_judges_the_area(cli):
    cli.json("calibrate", *CALIBRATION, "--level", "pixel", "-o", "m.json")
    result = cli.json("evaluate", *TEST, "--margins", "m.json", "--check")
    assert (result["verdict"], result["promised"]) == ("consistent", ["pixel"])
    assert result["coverage"]["pixel"]["observed"] > result["coverage"]["recall"]["observed"]
