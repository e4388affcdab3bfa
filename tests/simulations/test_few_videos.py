"""--per-unit, and cross-validation."""

import numpy as np
import pytest

from cpb.conformal.calibration import calibrate_margins
from cpb.conformal.coverage import Coverage
from cpb.conformal.levels import LEVELS
from cpb.evaluation.claim import promised_estimate
from cpb.evaluation.cross_validation import cross_validate
from cpb.matching.labelled import Labelled
from cpb.matching.scenes import find_units
from cpb.settings.combined import Settings
from cpb.support.errors import UnsupportedError
from tests.helpers import boxes, dataset, images
from tests.simulations.worlds import mean_and_error, pairs, uneven


def drives(seed, count, frames=20, blind=0.0):
    """Each video has a spread of errors of its own, and loses up to `blind` of its detections."""
    random = np.random.default_rng(seed)
    found, true = pairs(random, np.ones(count * frames, int))
    video = found.image // frames
    true = found.corners + (true - found.corners) * random.uniform(0.3, 1, count)[video, None]
    seen = random.random(len(video)) >= blind * random.random(count)[video]
    table = images(count * frames, video, f"{seed}-")
    return dataset(boxes(true, found.image, found.label), found[seen], table)


def promised(margins, test):
    """The guarantee's own figure on `test`, for its first measure."""
    settings, level = margins.settings, LEVELS[margins.settings.level]
    coverage = Coverage(Labelled(test, settings), margins.rule, settings.beta)
    units = find_units(test.images, test.objects, settings.unit)
    measure = level.measure(coverage, level.promised(settings)[0])
    return promised_estimate(measure, coverage, units, units, settings).mean


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("count", "delta", "chance"), [(3, None, 0.75), (7, None, 0.875), (19, 0.2, 0.8)]
)
def test_a_new_video_reaches_the_target_with_the_stated_chance(level, count, delta, chance):
    alpha = 0.005 if level == "pixel" else 0.1  # the raw boxes cover 90% of the area already
    settings = Settings(level=level, alpha=alpha, per_unit=True, delta=delta, score_threshold=0.5)
    test, shares = drives(10**6, 300), []
    for seed in range(80):
        margins = calibrate_margins(drives(seed, count), settings)
        shares.append(promised(margins, test))
    mean, error = mean_and_error(shares)
    assert margins.guarantee.chance == chance
    assert chance - error - 0.02 <= mean
    assert mean <= chance + error + 0.02 or margins.guarantee.fitted_on


def test_four_quantiles_share_the_chance():
    settings, test = Settings(per_unit=True, method="additive"), drives(10**6, 300)
    results = [calibrate_margins(drives(seed, 15), settings) for seed in range(60)]
    mean, error = mean_and_error([promised(margins, test) for margins in results])
    assert results[0].guarantee.chance == 0.75
    assert mean >= 0.75 - error


def test_videos_that_may_be_beyond_any_margin_are_refused():
    settings, issued = Settings(level="recall", per_unit=True, score_threshold=0.5), 0
    for seed in range(100):  # a fifth of the videos lose more than alpha
        try:
            issued += bool(calibrate_margins(drives(seed, 7, 200, blind=0.125), settings))
        except UnsupportedError:
            continue
    assert issued <= 6


def stills(seed, count):
    random = np.random.default_rng(seed)
    found, true = pairs(random, uneven(count)(random), shared=1.5)
    table = images(count, prefix=f"{seed}-", size=(np.nan, np.nan))
    return dataset(boxes(true, found.image, found.label), found, table)


@pytest.mark.parametrize(("world", "count"), [(stills, 40), (stills, 150), (drives, 25)])
def test_cross_validation_is_unbiased_and_its_interval_holds(world, count):
    settings, test = Settings(confidence_floor=1), world(10**6, 4000 if world is stills else 500)
    errors, hits = [], 0
    for seed in range(60):
        data = world(seed, count)
        units = find_units(data.images, data.objects, None)
        margins = calibrate_margins(data, settings, units)
        estimate = cross_validate(data, units, settings, margins).result.promised_coverage["box"]
        truth = promised(margins, test)
        errors.append(estimate.observed - truth)
        hits += estimate.low <= truth <= estimate.high
    mean, error = mean_and_error(errors)
    assert abs(mean) < error + 0.003
    assert hits >= 55
