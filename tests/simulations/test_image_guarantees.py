"""Levels image and recall, with fixed and with automatic choices."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.conformal.methods.powers import Powers
from cpb.data.boxes import Boxes
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.settings.combined import Settings
from cpb.support.errors import UnsupportedError
from tests.helpers import boxes, dataset, images, street
from tests.simulations.worlds import mean_and_error


def applied(calibration, test, settings):
    labelled = Labelled(test.above(calibration.score_threshold), settings)
    return Coverage(labelled, calibration.rule, settings.beta)


def coverage(calibration, test, settings):
    return applied(calibration, test, settings).measure(settings.level).values.mean()


def calibrate(data, settings):
    units = Units.stated(data.images, "video") or Units.of_images(data.images)
    labelled = Labelled(data.above(settings.threshold), settings)
    return LEVELS[settings.level].calibrate(labelled, units, settings)


def coverages(world, count, settings, draws, least_issued=0.8):
    """Fresh calibration and test sets each time. Only the margins that are issued count."""
    found = []
    for seed in range(draws):
        with suppress(UnsupportedError):
            calibration = calibrate(world(2 * seed, count), settings)
            found.append(coverage(calibration, world(2 * seed + 1, 300), settings))
    assert len(found) >= least_issued * draws
    return found


def one_object_each(seed, count, videos=None):
    random = np.random.default_rng(seed)
    true = np.tile([100.0, 100, 200, 200], (count, 1))
    noise = random.normal(0, 3, (count, 4))
    if videos is not None:
        noise += random.normal(0, 6, (count, 4))[videos]
    image = np.arange(count)
    return dataset(boxes(true, image), boxes(true + noise, image, score=0.9), images(count, videos))


def in_videos(seed, count):
    lengths = np.random.default_rng([seed, 1]).integers(4, 12, count)
    return one_object_each(seed, lengths.sum(), np.repeat(np.arange(count), lengths))


def rough_street(seed, count):
    """Some images have no detections at all, and a few have hundreds of objects."""
    random = np.random.default_rng([seed, 1])
    crowded = random.binomial(count, 0.01)
    data, crowd = street(seed, count - crowded), street(seed + 10**6, crowded, objects=250)

    def both(name):
        extra = getattr(crowd, name)
        moved = Boxes(extra.corners, extra.image + count - crowded, extra.label, extra.score)
        return Boxes.joined([getattr(data, name), moved])

    found = both("detections")
    return dataset(
        both("objects"), found[(random.random(count) > 0.02)[found.image]], images(count)
    )


@pytest.mark.parametrize("level", ["image", "recall"])
@pytest.mark.parametrize("method", ["additive", "multiplicative"])
@pytest.mark.parametrize("n", [29, 49])
def test_fixed_rules_cover_exactly(level, method, n):
    settings = Settings(level=level, method=method, alpha=0.2, score_threshold=0.5)
    mean, error = mean_and_error(coverages(one_object_each, n, settings, 300))
    assert mean == pytest.approx(0.8, abs=error)


@pytest.mark.parametrize("level", ["image", "recall"])
@pytest.mark.parametrize(
    ("world", "method"),
    [(rough_street, "adaptive"), (rough_street, "additive")],
)
def test_automatic_choices_keep_the_guarantee(level, world, method):
    settings = Settings(level=level, method=method, alpha=0.2)
    assert calibrate(world(0, 200), settings).fitted_on > 0
    mean, error = mean_and_error(coverages(world, 200, settings, 60))
    assert 0.8 - error <= mean <= 0.81 + error


@pytest.mark.parametrize("level", ["image", "recall"])
@pytest.mark.parametrize(("count", "blind"), [(30, 0.03), (60, 0.05), (100, 0.07), (400, 0.08)])
def test_margins_that_get_through_near_the_limit_hold(level, count, blind):
    def partly_blind(seed, count):
        data = one_object_each(seed, count)
        seen = np.random.default_rng([seed, 2]).random(count) > blind
        return dataset(data.objects, data.detections[seen], data.images)

    settings = Settings(level=level, method="additive", score_threshold=0.5)
    found = coverages(partly_blind, count, settings, 300, least_issued=0.08)
    mean, error = mean_and_error(found)
    assert len(found) < 200
    assert mean >= 0.9 - error


@pytest.mark.parametrize("level", ["image", "recall"])
def test_too_few_images_to_rule_out_luck_are_refused(level):
    with pytest.raises(UnsupportedError, match="needs 29 images with an object, and you have 20"):
        calibrate(one_object_each(0, 20), Settings(level=level))


@pytest.mark.parametrize("level", ["image", "recall"])
def test_videos_as_units(level):
    settings = Settings(level=level, method="additive", alpha=0.2, score_threshold=0.5)
    mean, error = mean_and_error(coverages(in_videos, 15, settings, 150))
    assert mean >= 0.8 - error


@pytest.mark.parametrize("level", ["image", "recall"])
@pytest.mark.parametrize(("world", "count"), [(street, 250), (in_videos, 40)])
def test_delta(level, world, count):
    settings, test = Settings(level=level, alpha=0.25, delta=0.1), world(10**6 + 1, 80 * count)

    def share_under_target(asked):
        found = [coverage(calibrate(world(seed, count), asked), test, asked) for seed in range(50)]
        return np.mean(np.less(found, 0.75))

    assert share_under_target(settings) <= 0.2
    assert share_under_target(settings) < share_under_target(replace(settings, delta=None))


def test_the_search_flags_less_than_a_badly_guessed_threshold():
    data, test = street(1, 1500), street(2, 1500)

    def flagged(**choice):
        calibration = calibrate(data, Settings(level="image", alpha=0.15, **choice))
        cost = LEVELS["image"].cost(applied(calibration, test, Settings()), 0)
        return cost.flagged_share, calibration

    chosen, calibration = flagged()
    assert isinstance(calibration.rule.shape, Powers)
    assert chosen < 0.8 * flagged(method="additive", score_threshold=0)[0]
    assert chosen < 0.8 * flagged(method="additive", score_threshold=0.6)[0]


def test_the_papers_rule_takes_no_images_for_fitting():
    settings = Settings(level="image", method="additive", score_threshold=0.2, alpha=0.2)
    calibration = calibrate(street(1, 400), settings)
    assert (calibration.fitted_on, calibration.score_threshold) == (0, 0.2)


@pytest.mark.parametrize("level", ["image", "recall"])
def test_an_impossible_request_names_settings_that_work(level):
    data = street(4, 400)
    data = dataset(data.objects, data.detections[data.detections.label != 0], data.images)
    settings = Settings(level=level, alpha=0.1)
    with pytest.raises(UnsupportedError, match="no threshold of this file is enough") as refusal:
        calibrate(data, settings)
    alpha = float(re.search(r"--alpha ([\d.]+)", str(refusal.value))[1])
    assert calibrate(data, replace(settings, alpha=alpha)).rule.groups
    with pytest.raises(UnsupportedError):
        calibrate(data, replace(settings, alpha=round(alpha - 0.08, 2)))


def test_an_impossible_request_names_a_beta_that_works():
    image = np.repeat(np.arange(30), 2)
    objects = boxes(np.tile([0, 0, 10, 10], (60, 1)), image, np.tile([0, 1], 30))
    data = dataset(objects, boxes(objects.corners[::2], image[::2], score=0.9))
    with pytest.raises(UnsupportedError, match=r"(?s)100.0% of the images.*--beta 0.5:"):
        calibrate(data, Settings(level="image"))
    assert calibrate(data, Settings(level="image", beta=0.5)).rule.groups[0].t.outer == (0,) * 4
