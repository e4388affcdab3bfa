"""Seeded worlds of matched pairs, and the coverage that calibration reaches in them."""

import numpy as np

from cpb.conformal.coverage import pair_measures
from cpb.conformal.levels import LEVELS
from cpb.data.boxes import OUTWARD, extents
from cpb.data.units import Units
from cpb.matching.labelled import Labelled
from cpb.matching.matches import Matches
from tests.helpers import boxes, dataset, images


def calibrate_pairs(found, true, settings, table=None):
    """Calibrate on pairs as they are given, however little they overlap."""
    table = table or images(found.image.max() + 1, size=(np.nan, np.nan))
    data = dataset(boxes(true, found.image, found.label), found, table)
    matches = Matches(data, np.arange(len(found)), np.zeros(len(found), bool))
    units = (Units.stated(table, "video") or Units.of_images(table)).chosen(settings.unit)
    return LEVELS[settings.level].calibrate(Labelled(data, settings, matches), units, settings)


def pairs(random, sizes, bias=0.0, shared=0.0, whole=False, spread_by_class=(1, 1, 1, 1)):
    """Detections and truths for images of `sizes` pairs. `shared` is the error of a whole image."""
    image = np.repeat(np.arange(len(sizes)), sizes)
    n = len(image)
    start, size = random.uniform(0, 600, (n, 2)), np.exp(random.uniform(3, 5.5, (n, 2)))
    found, score = np.c_[start, start + size], random.uniform(0.5, 1, n)
    label = random.choice(4, n, p=[0.5, 0.3, 0.15, 0.05])
    noise = random.normal(0, 1, (n, 4)) + shared * random.normal(0, 1, (len(sizes), 1))[image]
    spread = (0.5 + 0.01 * extents(found)) * ((2 - score) * np.take(spread_by_class, label))[
        :, None
    ]
    true = found + (np.multiply(bias, extents(found)) + spread * noise) * OUTWARD
    if whole:
        found, true = found.round(), true.round()
    true[:, 2:] = np.maximum(true[:, 2:], true[:, :2] + 1)
    return boxes(found, image, label, score), true


def draws(settings, sizes, count, seed=0, **world):
    """For each of `count` calibration sets: the rule, and what it covers of one large test set.

    `sizes(random)` gives the number of pairs in each calibration image.
    """
    random = np.random.default_rng(seed)
    found, true = population(seed, **world)
    for _ in range(count):
        rule = calibrate_pairs(*pairs(random, sizes(random), **world), settings).rule
        rows = random.integers(0, len(found), 3000)
        some = found[rows]
        yield rule, some, pair_measures(rule.enlarge(some), true[rows])


def population(seed, **world):
    return pairs(np.random.default_rng([seed, 1]), np.ones(100_000, int), **world)


def mean_and_error(values):
    """The mean over draws, and three of its standard errors plus that of the test set."""
    return np.mean(values), 3 * np.std(values) / len(values) ** 0.5 + 0.002


def singles(count):
    return lambda random: np.ones(count, int)


def uneven(count):
    return lambda random: 1 + random.poisson(random.gamma(2, 3, count))
