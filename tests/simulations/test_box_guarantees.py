"""Levels coordinate and box: each guarantee, from below and where theory allows from above."""

import numpy as np
import pytest

from cpb.conformal.methods.learned import Learned, Standard
from cpb.data.boxes import OUTWARD, SIDES, areas, clip_to_image, contains, heights
from cpb.settings.combined import Settings
from tests.helpers import boxes, images
from tests.simulations.worlds import calibrate_pairs, draws, mean_and_error, pairs, singles, uneven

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


@pytest.mark.parametrize("n", [9, 10, 19, 30, 55, 100, 250, 400, 1500])
@pytest.mark.parametrize("level", ["coordinate", "box"])
def test_adaptive_covers_at_every_size(n, level):
    results = list(draws(Settings(level=level), singles(n), 150, bias=BIAS))
    assert {type(rule.shape) for rule, *_ in results} == {Learned if n >= 100 else Standard}
    measure = "box" if level == "box" else "y_max"
    mean, error = mean_and_error([held[measure].mean() for *_, held in results])
    assert 0.9 - error <= mean <= 0.9 + 1 / (2 * n / 3 + 1) + error


def test_the_quantile_never_sees_the_pairs_that_were_fitted_on():
    """Spoil one pair at a time: it may move the model or the quantile's sample, never both."""
    found, true = pairs(np.random.default_rng(0), np.ones(300, int))
    clean = calibrate_pairs(found, true, Settings())
    fitted = []
    for row in range(300):
        spoilt = true.copy()
        spoilt[row] += 5 * OUTWARD
        fitted.append(calibrate_pairs(found, spoilt, Settings()).rule.shape != clean.rule.shape)
    assert sum(fitted) == clean.fitted_on == 50
    rest = ~np.array(fitted)
    scores = np.sort(clean.rule.shape.nonconformity(found[rest], true[rest]).max(axis=1))
    assert clean.rule.groups[0].t.outer[0] == scores[225]  # rank ceil(0.9 * 251)


@pytest.mark.parametrize(("videos", "is_fitted"), [(3, False), (30, True)])
def test_videos_and_not_frames_decide_whether_to_fit(videos, is_fitted):
    found, true = pairs(np.random.default_rng(0), np.ones(900, int))
    table = images(900, np.arange(900) % videos)
    assert bool(calibrate_pairs(found, true, Settings(unit="image"), table).fitted_on) == is_fitted


def videos_of_unequal_length(random, count):
    """Short videos are the hard ones, so a rule that counts boxes gives them too little."""
    is_short = random.random(count) < 0.5
    found, true = pairs(random, np.where(is_short, 3, 60), shared=1)
    true = found.corners + (true - found.corners) * np.where(is_short, 3, 1)[found.image, None]
    return found, true


@pytest.mark.parametrize("count", [9, 19, 60])
@pytest.mark.parametrize("unit", ["video", "image"])
def test_a_new_unit_is_covered_whatever_the_sizes_of_the_units(count, unit):
    random, table = np.random.default_rng(0), images(count, range(count), size=(np.nan, np.nan))
    new, new_true = videos_of_unequal_length(random, 1500)
    shares = []
    for _ in range(200):
        calibration = videos_of_unequal_length(random, count)
        rule = calibrate_pairs(*calibration, Settings(unit=unit), table).rule
        covered = contains(rule.enlarge(new).outer, new_true)
        shares.append((np.bincount(new.image, covered) / np.bincount(new.image)).mean())
    mean, error = mean_and_error(shares)
    assert 0.9 - error <= mean <= 0.9 + 2 / (count + 1) + error


def test_adaptive_is_tighter_and_more_even_than_the_papers_methods():
    random = np.random.default_rng(3)
    calibration, (found, true) = (pairs(random, np.ones(n, int), BIAS) for n in (4000, 20_000))
    band = np.digitize(heights(found.corners), np.quantile(heights(found.corners), [0.2, 0.8]))
    area, worst = {}, {}
    for method in METHODS:
        outer = calibrate_pairs(*calibration, Settings(method=method)).rule.enlarge(found).outer
        area[method] = (areas(outer) / areas(true)).mean() - 1
        worst[method] = min(contains(outer, true)[band == at].mean() for at in range(3))
    assert area["adaptive"] < 0.6 * area["additive"]
    assert area["adaptive"] < area["multiplicative"]
    assert worst["adaptive"] > 0.87 > max(worst["additive"], worst["multiplicative"])


def test_labels_that_are_rounded_to_pixels_do_not_cost_the_objects_their_coverage():
    random, shares = np.random.default_rng(0), []
    for _ in range(30):
        (found, true), (new, new_true) = (pairs(random, np.ones(n, int)) for n in (900, 3000))
        rule = calibrate_pairs(found, true.round(), Settings()).rule
        shares.append(contains(rule.enlarge(new).outer, new_true).mean())
    mean, error = mean_and_error(shares)
    assert mean >= 0.9 - error


def in_pictures(random, count, size, beyond=0.0):
    """Labels stop at the border, but for a share `beyond` of those that reach it."""
    found, true = pairs(random, np.ones(count, int))
    true = np.where(random.random((count, 1)) < beyond, true, clip_to_image(true, size))
    return boxes(clip_to_image(found.corners, size), found.image, found.label, found.score), true


def test_margins_stop_at_each_pictures_own_border_and_nowhere_else():
    random, size = np.random.default_rng(1), np.array([650.0, 650])
    rule = calibrate_pairs(
        *in_pictures(random, 6000, size), Settings(), images(6000, size=size)
    ).rule
    new, new_true = in_pictures(random, 30_000, size)
    outer = rule.enlarge(new, np.tile(size, (len(new), 1))).outer
    assert (outer.min(), outer.max()) == (0, 650.01)
    assert contains(outer, new_true).mean() == pytest.approx(0.9, abs=0.015)
    assert contains(rule.enlarge(new).outer, outer).all()

    larger = np.array([720.0, 720])
    new, new_true = in_pictures(random, 30_000, larger)
    for sizes in (None, np.tile(larger, (len(new), 1)), np.full((len(new), 2), np.nan)):
        assert contains(rule.enlarge(new, sizes).outer, new_true).mean() > 0.89


@pytest.mark.parametrize("beyond", [0.02, 0.1, 0.3])
def test_choosing_to_stop_at_the_border_keeps_the_guarantee(beyond):
    random, size = np.random.default_rng(2), np.array([650.0, 650])
    new, new_true = in_pictures(random, 5000, size, beyond)
    sizes, shares, stops = np.tile(size, (5000, 1)), [], []
    for _ in range(600):
        calibration = in_pictures(random, 19, size, beyond)
        rule = calibrate_pairs(*calibration, Settings(), images(19, size=size)).rule
        shares.append(contains(rule.enlarge(new, sizes).outer, new_true).mean())
        stops.append(rule.border_overhang is not None)
    mean, error = mean_and_error(shares)
    assert 0 < np.mean(stops) < 1
    assert mean >= 0.9 - error


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("zoom", [1 / 3, 3])
def test_another_resolution_keeps_its_coverage(method, zoom):
    random, size = np.random.default_rng(3), np.array([900.0, 900])
    table, settings = images(3000, size=size), Settings(method=method, correction="max")
    rule = calibrate_pairs(*in_pictures(random, 3000, size), settings, table).rule
    new, new_true = in_pictures(random, 20_000, size)
    new = boxes(new.corners * zoom, new.image, new.label, new.score)
    known, unknown = (
        rule.enlarge(new, np.tile(s, (20_000, 1))) for s in (size * zoom, size * np.nan)
    )
    assert contains(known.outer, new_true * zoom).mean() > 0.885
    assert contains(unknown.outer, new_true * zoom).mean() > (0.85 if method != "additive" else 0.6)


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
        rule = calibrate_pairs(found, true, settings, images(299, size=(640, 640))).rule
        outer = rule.enlarge(new, size.repeat(2000, 0)).outer
        assert outer.max() <= 640 < new_true.max()
        shares.append(contains(outer, clip_to_image(new_true, size)).mean())
    mean, error = mean_and_error(shares)
    assert mean == pytest.approx(0.9, abs=error)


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
