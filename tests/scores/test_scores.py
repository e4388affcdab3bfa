"""Confidence metrics on cases worked out by hand, and the calibrators."""

from math import log2

import numpy as np
import pytest

from cpb.scores import metrics
from cpb.scores.calibrators import Calibrator
from tests.helpers import CALIBRATION, TEST, changed, read, save, saved, tiny

KINDS = ["isotonic", "platt"]


def entropy(p):
    return -p * log2(p) - (1 - p) * log2(1 - p)


@pytest.fixture
def worked_case():
    objects = [
        (1, [0, 0, 10, 10]),
        (1, [100, 0, 10, 10]),
        (1, [200, 0, 10, 10], {"category_id": 2}),
    ]
    objects += [(1, [400, 0, 50, 50], {"iscrowd": 1}), (1, [300, 0, 10, 10])]
    detections = [
        (1, [0, 0, 10, 8], {"score": 0.9}),  # right, IoU 0.8
        (1, [0, 0, 10, 10], {"score": 0.7}),  # false: the better score took its object
        (1, [100, 0, 10, 6], {"score": 0.75}),  # right, IoU 0.6
        (1, [200, 0, 10, 10], {"score": 1, "category_id": 2}),  # right, IoU 1
        (1, [410, 10, 9, 9], {"score": 0.8}),  # ignored
        (1, [300, 0, 10, 10], {"score": 0.29}),  # under the floor
        (2, [0, 0, 10, 10], {"score": 0.3}),  # false, on an image without objects
    ]
    truth, detections = tiny(objects, detections, "ab")
    truth["images"].append({"id": 2, "width": 640, "height": 480})
    return truth, detections


def test_each_metric_by_hand(cli, worked_case):
    details = ("--confidence", "classes,position,localisation", "--position-least-count", 1)
    scores = cli.json("evaluate", *saved(*worked_case), *details)["scores"]
    assert [one["n"] for one in scores["bins"]] == [1, 2, 2]
    assert scores["d_ece"] == pytest.approx((0.3 + abs(1.45 - 1) + abs(1.9 - 2)) / 5)
    # The entropies of 0.3, 0.7 and 0.75 share a bin, and two of those three are false.
    shared = entropy(0.3) + entropy(0.7) + entropy(0.75)
    assert scores["d_uce"] == pytest.approx((abs(shared - 2) + entropy(0.9)) / 5)
    assert scores["d_uce_if_calibrated"] == pytest.approx((shared - 1.25 + entropy(0.9) - 0.1) / 5)
    assert scores["classes"]["a"]["d_ece"] == pytest.approx((0.3 + 0.45 + 0.1) / 4)
    assert scores["d_ece_position"] == pytest.approx((0.3 + 0.45 + 0.1 + 0) / 5)
    assert scores["laace"] == scores["laece"] == pytest.approx((0.1 + 0.7 + 0.15 + 0.3) / 4 / 2)
    assert scores["lrp"] == pytest.approx(((0.2 + 0.4) / 0.5 + 2 + 1) / (2 + 2 + 1) / 2)


def test_the_options_change_what_counts(cli, worked_case):
    def scores(*options):
        return cli.json("evaluate", *saved(*worked_case), *options)["scores"]

    assert scores("--confidence-floor", 0.2)["n"] == 6
    assert scores("--confidence-cap", 2)["d_ece"] == pytest.approx((0.1 + 0.3) / 3)
    assert scores("--confidence-iou", 0.7)["d_ece"] == pytest.approx((0.3 + 1.45 + 0.1) / 5)
    assert scores("--confidence-least-count", 2)["d_ece"] == pytest.approx((0.45 + 0.1) / 5)
    assert scores("--confidence", "position", "--position-least-count", 2)[
        "d_ece_position"
    ] == pytest.approx(0.09)
    assert scores("--confidence", "localisation", "--laece-bins", 1)["laece"] == pytest.approx(
        1.25 / 4 / 2
    )


def test_a_detections_own_uncertainty_is_used(cli, worked_case):
    truth, detections = worked_case
    scores = cli.json("evaluate", *saved(truth, changed(detections, uncertainty=0.25)))["scores"]
    assert (scores["uncertainty"], scores["d_uce"]) == ("field", pytest.approx(0.4 - 0.25))


def test_bins_are_closed_below_and_the_last_also_above():
    assert metrics.bin_of(np.array([0, 0.1, 0.3, 0.6, 0.7, 0.99, 1]), 10).tolist() == [
        0,
        1,
        3,
        6,
        7,
        9,
        9,
    ]


@pytest.mark.parametrize(("power", "true_gap"), [(1, 0), (2, 1 / 6)])
def test_the_interval_holds_the_true_error(power, true_gap):
    random, hits = np.random.default_rng(0), 0
    for seed in range(100):
        scores = random.random(3000)
        right = 1.0 * (random.random(3000) < scores**power)
        assert metrics.calibration_error(scores, right, 10) == pytest.approx(true_gap, abs=0.04)
        low, high = metrics.error_interval(scores, right, np.arange(3000) // 5, 10, seed)
        assert high - low < 0.07
        hits += low <= true_gap <= high
    assert hits >= 92


@pytest.mark.parametrize("videos", [5, 10])
def test_the_interval_holds_with_few_videos(videos):
    random, unit, hits = np.random.default_rng(0), np.arange(5000) % videos, 0
    for seed in range(300):
        scores = random.uniform(0.4, 0.9, len(unit))
        right = 1.0 * (random.random(len(unit)) < scores - random.normal(0.2, 0.06, videos)[unit])
        low, high = metrics.error_interval(scores, right, unit, 10, seed)
        hits += low <= 0.2 <= high
    assert hits / 300 >= 0.93
    assert metrics.error_interval(scores, right, unit % 4, 10, 0) is None


@pytest.mark.parametrize("kind", KINDS)
def test_recalibration_repairs_held_out_scores_and_keeps_ap(cli, kind):
    cli.json("calibrate", *CALIBRATION, "--scores", kind, "-o", "m.json")
    result = cli.json("evaluate", *TEST, "--margins", "m.json", "--ap")
    assert result["scores"]["recalibrated"]["d_ece"] < 0.03 < 0.1 < result["scores"]["d_ece"]
    cli.json("apply", "--margins", "m.json", "--dt", TEST[3], "--keep-rest", "-o", "out.json")
    raw, out = read(TEST[3]), read("out.json")
    assert [d["score_original"] for d in out] == [d["score"] for d in raw]
    rescored = [old | {"score": new["score"]} for old, new in zip(raw, out)]
    assert cli.json("evaluate", *TEST[:3], save("new.json", rescored), "--ap")["ap"] == result["ap"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "chance", [lambda s: 0 * s, lambda s: 1 + 0 * s, lambda s: 1 - s, lambda s: s**2]
)
@pytest.mark.parametrize("lowest", [0, 0.3])
def test_calibrators_keep_a_strict_order_on_any_data(kind, chance, lowest):
    random = np.random.default_rng(0)
    scores, label = random.uniform(lowest, 1, 3000), random.choice(3, 3000, p=[0.8, 0.199, 0.001])
    right = 1.0 * (random.random(3000) < chance(scores))
    calibrator, grid = Calibrator.fit(kind, scores, right, label, 0.3), np.linspace(0, 1, 5001)
    assert 2 not in calibrator.by_label
    for one in (0, 1, 2, 7, -1):
        new = calibrator.apply(grid, np.full(len(grid), one))
        assert 0 <= new[0] < new[-1] <= 1
        assert (np.diff(new) > 0).all()
        assert new[grid >= 0.3].mean() == pytest.approx(right[scores >= 0.3].mean(), abs=0.05)


def test_logits_work_for_margins_and_the_confidence_section_says_why_it_is_absent(cli):
    logits = changed(
        read(CALIBRATION[3]), score=lambda d: float(np.log(d["score"] / (1.0001 - d["score"])))
    )
    files = (*CALIBRATION[:3], save("dt.json", logits), "--score-threshold", 0)
    assert cli.json("calibrate", *files)["shape"] == "learned"
    assert cli.json("calibrate", *files[:4], "--level", "recall")["shape"] == "powers"
    assert "from 0 to 1" in cli.json("evaluate", *files)["omitted"]["scores"]
    assert "from 0 to 1" in cli.error("calibrate", *files, "--scores", "platt")


def evaluation(cli, objects, detections, *options):
    return cli.json("evaluate", *saved(*tiny(objects, detections)), *options)


def right_and_false(right_score, false_score):
    """One object, a detection on it, and a detection far from it."""
    found = [(1, [0, 0, 9, 9], {"score": right_score}), (1, [50, 0, 9, 9], {"score": false_score})]
    return [(1, [0, 0, 9, 9])], found


def test_d_ece_by_class_drops_small_bins_too(cli, worked_case):
    options = ("--confidence", "classes", "--confidence-least-count", 2)
    classes = cli.json("evaluate", *saved(*worked_case), *options)["scores"]["classes"]
    assert (classes["a"]["d_ece"], classes["b"]["d_ece"]) == (pytest.approx(0.45 / 4), 0)


def test_equal_scores_get_a_word(cli):
    files = saved(*tiny(*right_and_false(0.5, 0.5)))
    assert "Every score is 0.5, so D-ECE only" in cli("evaluate", *files).out
    assert "notes" not in evaluation(cli, *right_and_false(0.5, 0.55))["scores"]


def test_netcals_figure_is_given_where_its_edges_change_it(cli):
    scores = evaluation(cli, *right_and_false(0.3, 0.35))["scores"]
    assert scores["d_ece"] == pytest.approx((1 - 0.65) / 2)
    assert f"netcal's bins give {(0.7 + 0.35) / 2:.4f} for D-ECE" in scores["notes"][0]


def test_laece_bins_are_closed_above(cli):
    scores = evaluation(cli, *right_and_false(0.4, 0.38), "--confidence", "localisation")["scores"]
    assert (scores["laece"], "notes" in scores) == (pytest.approx((1 - 0.78) / 2), False)


@pytest.mark.parametrize("bins", [1, 2, 7, 10, 20, 1000])
def test_values_on_and_beside_an_edge_get_the_bin_that_a_search_gives(bins):
    for binning, edges in (
        (metrics.bin_of, np.arange(bins + 1) / bins),
        (metrics.netcal_bin_of, np.linspace(0, 1, bins + 1)),
    ):
        values = np.r_[edges, np.nextafter(edges, -1), np.nextafter(edges, 2), edges + 0.5 / bins]
        expected = np.searchsorted(edges[1:-1], values, side="right")
        assert binning(values, bins).tolist() == expected.tolist()


ROW = [(1, [6 * at, 0, 5, 5]) for at in range(101)]
ROW_FOUND = [(*box, {"score": 0.9 - at / 1000}) for at, box in enumerate(ROW)]


@pytest.mark.parametrize(
    ("objects", "detections", "cause"),
    [
        (ROW, ROW_FOUND, f"which alone makes AP {100 / 101:.4f}"),
        (ROW[:5], [*ROW_FOUND[:5], (1, [0, 0, 0, 5])], "each detection without area"),
        ([*ROW[:5], (1, [0, 0, 0, 5])], ROW_FOUND[:5], "each annotation without area"),
        (ROW[:5], ROW_FOUND[:5] * 2, "each repeated detection, and cpb left out 5"),
        ([*ROW[:5], (*ROW[5], {"ignore": 1})], ROW_FOUND[:5], "overlooks the field ignore"),
    ],
)
def test_ap_says_why_pycocotools_differs(cli, objects, detections, cause):
    ap = evaluation(cli, objects, detections, "--ap")["ap"]
    assert ap["ap"] == 1
    assert [cause in note for note in ap["notes"]] == [True]
    assert "notes" not in evaluation(cli, ROW[:100], ROW_FOUND, "--ap")["ap"]


@pytest.mark.parametrize(
    ("objects", "detections", "cause"),
    [
        (ROW, ROW_FOUND, "differs from --confidence-cap for 1 detection"),
        ([ROW[0], (*ROW[1], {"iscrowd": 1})], ROW_FOUND[:2], "counts 1 ignored detection as false"),
        (ROW[:1], [(*ROW[0], {"score": 1})], "leave out 1 class with no error"),
    ],
)
def test_localisation_says_why_its_authors_code_differs(cli, objects, detections, cause):
    scores = evaluation(cli, objects, detections, "--confidence", "localisation")["scores"]
    assert cause in scores["notes"][0]


def test_a_tie_that_the_order_of_records_would_settle_otherwise_is_named(cli):
    rivals = [(1, [0, 0, 5, 4]), (1, [0, 0, 5, 3])]
    results = [
        evaluation(cli, ROW[:1], found, "--confidence", "localisation")["scores"]
        for found in (rivals, rivals[::-1])
    ]
    assert results[0]["lrp"] == results[1]["lrp"]
    assert sorted("by their order" in " ".join(one["notes"]) for one in results) == [False, True]
