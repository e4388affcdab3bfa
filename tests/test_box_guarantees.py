"""Levels coordinate and box: each guarantee, from below and where theory allows from above."""

import numpy as np
import pytest

from cpb.boxes import OUTWARD, SIDES, areas, clipped, contains, heights
from cpb.conformal.adaptive import Learned
from cpb.conformal.box_level import calibrate_pairs
from cpb.conformal.shapes import Multiplicative
from cpb.operations.calibrate import calibrated
from cpb.settings import Settings
from cpb.units import Units
from tests.helpers import boxes, dataset, images
from tests.simulation import NAMES, draws, mean_and_error, pairs, singles, uneven

BIAS = np.array([0.08, -0.05, -0.04, 0.1])
FIXED = ["additive", "multiplicative"]
METHODS = [*FIXED, "adaptive"]


def coverages(settings, sizes, count, **world):
    results = [held for *_, held in draws(settings, sizes, count, **world)]
    return {name: [held[name].mean() for held in results] for name in results[0]}


@pytest.mark.parametrize("method", FIXED)
@pytest.mark.parametrize("n", [9, 19])
def test_each_side_covers_exactly_at_level_coordinate(method, n):
    settings = Settings(level="coordinate", method=method, unit="box")
    found = coverages(settings, singles(n), 400, bias=BIAS)
    for side in SIDES:
        mean, error = mean_and_error(found[side])
        assert mean == pytest.approx(0.9, abs=error)


@pytest.mark.parametrize("method", FIXED)
@pytest.mark.parametrize("n", [9, 19, 199])
def test_max_covers_exactly(method, n):
    settings = Settings(method=method, correction="max", unit="box")
    mean, error = mean_and_error(coverages(settings, singles(n), 400, bias=BIAS)["box"])
    assert mean == pytest.approx(0.9, abs=error)


@pytest.mark.parametrize("method", FIXED)
@pytest.mark.parametrize("n", [39, 79])
def test_bonferroni_gives_each_side_a_quarter_of_the_risk(method, n):
    found = coverages(Settings(method=method, unit="box"), singles(n), 400, bias=BIAS)
    mean, error = mean_and_error(found["box"])
    assert mean >= 0.9 - error
    for side in SIDES:
        mean, error = mean_and_error(found[side])
        assert mean == pytest.approx(0.975, abs=error)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", ["coordinate", "box"])
def test_tied_whole_pixel_residuals_are_covered(method, level):
    found = coverages(Settings(level=level, method=method), singles(300), 100, whole=True)
    mean, error = mean_and_error(found["box" if level == "box" else "x_max"])
    assert 0.9 - error <= mean < 0.96


@pytest.mark.parametrize(
    "choice",
    [{"method": m, "correction": c} for m in FIXED for c in ("max", "bonferroni")] + [{}],
    ids=str,
)
def test_boxes_that_err_together(choice):
    count = 80 if choice.get("correction") == "bonferroni" else 30 if choice else 100
    mean, error = mean_and_error(coverages(Settings(**choice), uneven(count), 300, shared=3)["box"])
    assert mean >= 0.9 - error


def test_units_mend_the_papers_rank_on_few_images():
    def mean_coverage(unit):
        settings = Settings(method="multiplicative", correction="max", alpha=0.2, unit=unit)
        return mean_and_error(coverages(settings, uneven(14), 800, shared=3)["box"])

    (by_box, box_error), (by_image, image_error) = map(mean_coverage, ("box", "image"))
    assert by_box + box_error < 0.8 <= by_image + image_error


@pytest.mark.parametrize("n", [9, 30, 249, 250, 400, 1500])
@pytest.mark.parametrize("level", ["coordinate", "box"])
def test_adaptive_covers_at_every_size(n, level):
    results = list(draws(Settings(level=level), singles(n), 150, bias=BIAS))
    assert {type(rule.shape) for rule, *_ in results} == {Learned if n >= 250 else Multiplicative}
    measure = "box" if level == "box" else "y_max"
    mean, error = mean_and_error([held[measure].mean() for *_, held in results])
    assert 0.9 - error <= mean <= 0.9 + 1 / (2 * n / 3 + 1) + error


def test_the_quantile_never_sees_the_pairs_that_were_fitted_on():
    """Spoil one pair at a time: it may move the model or the quantile's sample, never both."""
    found, true = pairs(np.random.default_rng(0), np.ones(300, int))
    units = Units.of(images(300), None)
    clean = calibrate_pairs(found, true, units, NAMES, Settings())
    fitted = []
    for row in range(300):
        spoilt = true.copy()
        spoilt[row] += 5 * OUTWARD
        fitted.append(
            calibrate_pairs(found, spoilt, units, NAMES, Settings()).rule.shape != clean.rule.shape
        )
    assert sum(fitted) == clean.fitted_on == 100
    rest = ~np.array(fitted)
    scores = np.sort(clean.rule.shape.scores(found[rest], true[rest]).max(axis=1))
    assert clean.rule.groups[0].t.outer[0] == scores[180]  # rank ceil(0.9 * 201)


def test_adaptive_is_tighter_and_more_even_than_the_papers_methods():
    random = np.random.default_rng(3)
    calibration, (found, true) = (pairs(random, np.ones(n, int), BIAS) for n in (4000, 20_000))
    band = np.digitize(heights(found.corners), np.quantile(heights(found.corners), [0.2, 0.8]))
    area, worst = {}, {}
    for method in METHODS:
        units = Units.of(images(4000), None)
        outer = (
            calibrate_pairs(*calibration, units, NAMES, Settings(method=method))
            .rule.enlarge(found)
            .outer
        )
        area[method] = (areas(outer) / areas(true)).mean() - 1
        worst[method] = min(contains(outer, true)[band == at].mean() for at in range(3))
    assert area["adaptive"] < 0.6 * area["additive"]
    assert area["adaptive"] < area["multiplicative"]
    assert worst["adaptive"] > 0.87 > max(worst["additive"], worst["multiplicative"])


def test_whole_pixel_trimming_keeps_the_guarantee_for_labels_that_are_not_whole():
    random = np.random.default_rng(0)
    found, true = pairs(random, np.ones(900, int), whole=True)
    rule = calibrate_pairs(found, true, Units.of(images(900), None), NAMES, Settings()).rule
    found, true = pairs(random, np.ones(5000, int))
    outer = rule.enlarge(found).outer
    assert rule.shape.whole_pixels
    assert (outer == outer.round()).all()
    within = rule.shape.scores(found, true).max(axis=1) <= rule.groups[0].t.outer[0]
    assert (contains(outer, true) == within).all()


def test_margins_stop_at_the_border_that_labels_stop_at():
    random = np.random.default_rng(1)
    (found, true), (new, new_true) = (pairs(random, np.ones(n, int)) for n in (6000, 30_000))
    size = np.array([700.0, 2000])
    found, new = (boxes(clipped(b.corners, size), b.image, b.label, b.score) for b in (found, new))
    rule = calibrate_pairs(
        found, clipped(true, size), Units.of(images(6000), None), NAMES, Settings()
    ).rule
    outer, at_border = rule.enlarge(new).outer, new_true[:, 2] >= 700
    covered = contains(outer, clipped(new_true, size))
    assert rule.shape.walls[2] == 700
    assert outer[:, 2].max() < 702
    assert covered.mean() == pytest.approx(0.9, abs=0.015)
    assert covered[at_border].mean() > 0.88


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("by", ["class", "size"])
def test_by_covers_within_every_group(method, by):
    settings = Settings(method=method, correction="max", by=by, size_bands=(150,))
    shares = {}
    for rule, found, held in draws(settings, singles(600), 120, spread_by_class=(0.5, 1, 2, 4)):
        for number, group in enumerate(rule.groups[1:], 1):
            shares.setdefault(group.name, []).append(
                held["box"][rule.group_of(found) == number].mean()
            )
    assert len(shares) == (4 if by == "class" else 2)
    for values in shares.values():
        mean, error = mean_and_error(values)
        assert 0.9 - error <= mean < 0.95


@pytest.mark.parametrize("method", METHODS)
def test_clip_covers_exactly_the_part_inside_the_image(method):
    settings, size = Settings(method=method, correction="max", clip=True), np.full((1, 2), 640.0)
    random, shares = np.random.default_rng(0), []
    for _ in range(100):
        (found, true), (new, new_true) = (pairs(random, np.ones(n, int), BIAS) for n in (299, 2000))
        data = dataset(boxes(true, found.image, found.label), found, images(299, size=(640, 640)))
        outer = calibrated(data, settings).rule.enlarge(new, size.repeat(2000, 0)).outer
        assert outer.max() <= 640 < new_true.max()
        shares.append(contains(outer, clipped(new_true, size)).mean())
    mean, error = mean_and_error(shares)
    assert mean == pytest.approx(0.9, abs=error)


def test_small_groups_are_pooled_and_the_pool_is_covered():
    settings, shares = Settings(method="additive", correction="max", by="class"), []
    for rule, found, held in draws(settings, singles(50), 400, spread_by_class=(0.5, 1, 3, 4)):
        if rule.groups[-1].members == [2, 3]:
            shares.append(held["box"][found.label >= 2].mean())
    mean, error = mean_and_error(shares)
    assert len(shares) > 80
    assert mean >= 0.9 - error


@pytest.mark.parametrize(
    ("choice", "sizes", "shared"),
    [
        ({"method": "additive", "correction": "max"}, singles(100), 0),
        ({"method": "multiplicative"}, singles(400), 0),
        ({}, singles(500), 0),
        ({"method": "multiplicative", "correction": "max"}, uneven(60), 3),
        ({}, uneven(150), 3),
    ],
)
def test_delta_holds_for_nearly_every_calibration_set(choice, sizes, shared):
    def share_under_target(delta):
        found = coverages(Settings(**choice, delta=delta), sizes, 200, shared=shared)["box"]
        return np.mean(np.less(found, 0.9))

    limit = 0.1 + 2.5 * (0.1 * 0.9 / 200) ** 0.5
    assert share_under_target(0.1) <= limit < share_under_target(None)


@pytest.mark.parametrize(
    "choice",
    [{"method": m, "correction": c} for m in FIXED for c in ("max", "bonferroni")] + [{}],
    ids=str,
)
def test_inner_and_outer_hold_together(choice):
    found = coverages(Settings(**choice, inner=True), singles(319), 150, bias=BIAS)
    mean, error = mean_and_error(found["both"])
    assert 0.9 - error <= mean < 0.93
    assert np.mean(found["both"]) <= min(np.mean(found["inner"]), np.mean(found["box"]))
