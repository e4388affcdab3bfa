"""Label sets and --features: each guarantee from below and from above."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as replace_fields

from cpb.conformal.label_sets import calibrate_label_sets, holds_true_class
from cpb.conformal.methods.informed import Informed
from cpb.data.boxes import OUTWARD, areas, contains, extents
from cpb.data.units import Units
from cpb.matching.matches import Matches
from cpb.settings.combined import Settings
from cpb.support.errors import UnsupportedError
from tests.helpers import boxes, dataset
from tests.simulations.worlds import calibrate_pairs, mean_and_error, pairs

CLASSES = 40


def confused(random, count, shares):
    """One pair an image. The detector knows four classes, and is wrong more often when unsure."""
    found, _ = pairs(random, np.ones(count, int))
    true = random.choice(CLASSES, count, p=shares / shares.sum())
    is_right = (true < 4) & (random.random(count) < 0.4 + 0.6 * found.scores)
    return replace(found, label=np.where(is_right, true, (true + 1) % 4)), true


def label_coverage(random, count, shares, test, declared):
    found, true = confused(random, count, shares)
    data = dataset(boxes(found.corners, found.image, true), found, classes=CLASSES)
    if not declared:
        data = replace(data, classes=replace_fields(data.classes, ids={}))
    matches = Matches(data, np.arange(count), np.zeros(count, bool))
    sets = calibrate_label_sets(matches, Units.of_images(data.images), Settings(label_alpha=0.1))
    members = sets.members(test[0])
    if not declared:  # a class that calibration never saw has no name to go by
        members &= np.isin(np.arange(CLASSES), true)
    return holds_true_class(members, test[0].label, test[1]).mean(), sets.units


@pytest.mark.parametrize("count", [19, 49, 199])
def test_label_sets_cover_exactly_with_rare_classes(count):
    random, shares = np.random.default_rng(count), 1 / np.arange(1, CLASSES + 1) ** 1.5
    found = [
        label_coverage(random, count, shares, confused(random, 200, shares), True)
        for _ in range(120)
    ]
    coverages, units = zip(*found)
    mean, error = mean_and_error(coverages)
    assert 0.9 - error <= mean <= 0.9 + 1 / (units[0] + 1) + error


def test_label_sets_allow_for_classes_that_calibration_never_saw():
    random, coverages = np.random.default_rng(0), []
    shares = np.r_[[0.24] * 4, [0.04 / 36] * 36]
    for _ in range(150):
        try:
            test = confused(random, 400, shares)
            coverages.append(label_coverage(random, 150, shares, test, False)[0])
        except UnsupportedError:
            pass
    mean, error = mean_and_error(coverages)
    assert len(coverages) > 130
    assert 0.9 - error <= mean <= 0.92 + error


def stating(random, count, kind):
    """Pairs whose error differs for each side, and a field that tells of it or does not."""
    found, _ = pairs(random, np.ones(count, int))
    sigma = 0.02 * extents(found.corners) * np.exp(random.normal(0, 0.7, (count, 4)))
    true = found.corners + random.normal(0, sigma) * OUTWARD
    field = {
        "true": sigma,
        "heavy-tailed": sigma * np.abs(random.standard_cauchy(sigma.shape)) ** 3,
        "misleading": np.where(random.random((count, 1)) < 0.15, 1 / sigma, sigma),
        "noise": random.uniform(1, 9, sigma.shape),
        "missing when hard": np.where(sigma[:, :1] > 4, np.nan, sigma),
    }[kind]
    return replace(found, features=field[:, None]), true


@pytest.mark.parametrize("kind", ["true", "heavy-tailed", "misleading", "missing when hard"])
def test_features_keep_the_guarantee(kind):
    random, coverages = np.random.default_rng(1), []
    for _ in range(50):
        rule = calibrate_pairs(*stating(random, 300, kind), Settings(features=("f",))).rule
        found, true = stating(random, 1000, kind)
        coverages.append(contains(rule.enlarge(found).outer, true).mean())
    mean, error = mean_and_error(coverages)
    assert 0.9 - error <= mean <= 0.915 + error


def test_a_true_field_saves_area_and_a_record_without_it_is_still_covered():
    random = np.random.default_rng(2)
    calibration, (found, true) = stating(random, 6000, "true"), stating(random, 20_000, "true")
    informed, plain = (
        calibrate_pairs(*calibration, Settings(features=features)).rule for features in (("f",), ())
    )
    excess = [(areas(r.enlarge(found).outer) / areas(true)).mean() - 1 for r in (informed, plain)]
    assert excess[0] < 0.8 * excess[1]
    assert informed.shape.area_ratio == pytest.approx(excess[0] / excess[1], abs=0.03)
    assert contains(informed.enlarge(replace(found, features=None)).outer, true).mean() > 0.885


def test_a_field_of_noise_is_dropped():
    calibration = stating(np.random.default_rng(3), 3000, "noise")
    rule = calibrate_pairs(*calibration, Settings(features=("f",))).rule
    assert not isinstance(rule.shape, Informed)


def test_a_field_that_was_rare_in_calibration_holds_when_every_record_has_it():
    random, coverages = np.random.default_rng(4), []
    for _ in range(40):
        found, true = stating(random, 2000, "true")
        found.features[random.random(len(found)) > 0.08] = np.nan
        rule = calibrate_pairs(found, true, Settings(features=("f",))).rule
        found, true = stating(random, 1000, "true")
        coverages.append(contains(rule.enlarge(found).outer, true).mean())
    mean, error = mean_and_error(coverages)
    assert mean >= 0.9 - error
