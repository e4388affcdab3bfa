import contextlib
import copy
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

import cpb
from cpb.data.boxes import ious
from cpb.io.joining.loading import load
from cpb.matching import assignment, blocks, overlaps
from cpb.matching.matches import match
from cpb.matching.ordering import order_by
from cpb.scores.average_precision import average_precision
from cpb.settings.combined import Settings
from cpb.support.errors import DataError
from tests.helpers import CALIBRATION, boxes, changed, coco, dataset, save, saved, street, tiny

spans = st.tuples(st.integers(0, 6), st.integers(3, 9))
box = st.builds(lambda x, y: [x[0], y[0], sum(x), sum(y)], spans, spans)
scored = st.lists(st.tuples(box, st.sampled_from([0.6, 0.7, 0.8])), max_size=6)


def iou_table(found, true, least):
    table = ious(np.repeat(found, len(true), 0), np.tile(true, (len(found), 1)))
    return np.where(table >= least - 1e-10, table, 0).reshape(len(found), len(true))


def brute_force(table, taken=()):
    if not len(table):
        return 0
    options = [at for at in np.flatnonzero(table[0]) if at not in taken]
    rest = [table[0, at] + brute_force(table[1:], (*taken, at)) for at in options]
    return max([brute_force(table[1:], taken), *rest])


def total_iou(matches):
    assert len(set(matches.partner[matches.paired])) == matches.paired.sum()
    return ious(matches.found.corners, matches.true.corners).sum()


def one_image(true, found):
    return dataset(boxes(true), boxes([b for b, _ in found], score=[s for _, s in found]))


@settings(max_examples=400)
@given(st.lists(box, max_size=6), scored, st.sampled_from([0.05, 0.3, 0.5, 0.75]))
def test_hungarian_reaches_the_brute_force_optimum(true, found, least):
    data = one_image(true, found)
    best = brute_force(iou_table(data.detections.corners, data.objects.corners, least))
    assert total_iou(match(data, least, "hungarian")) == pytest.approx(best)


@settings(max_examples=200)
@given(st.lists(box, max_size=6), scored, st.sampled_from(["hungarian", "greedy"]), st.randoms())
def test_the_order_of_records_does_not_matter(true, found, matcher, random):
    def pairs():
        matches = match(one_image(true, found), 0.3, matcher)
        return sorted(
            np.c_[matches.found.corners, matches.found.score, matches.true.corners].tolist()
        )

    before = pairs()
    random.shuffle(true)
    random.shuffle(found)
    assert pairs() == before


@pytest.mark.parametrize("largest_dense", [0, 10**6])
def test_a_large_component_is_solved_exactly(largest_dense, monkeypatch):
    monkeypatch.setattr(assignment, "_LARGEST_DENSE_PROBLEM", largest_dense)
    random = np.random.default_rng(0)
    true, found = (
        np.tile(random.uniform(0, 150, (n, 2)), 2) + np.array([0, 0, 40, 40]) for n in (300, 350)
    )
    table = iou_table(found, true, 0.5)
    matches = match(dataset(boxes(true), boxes(found, score=0.9)), 0.5, "hungarian")
    assert total_iou(matches) == pytest.approx(table[linear_sum_assignment(-table)].sum())


def test_candidates_are_gated_before_the_assignment():
    # The IoUs are [[.60, .45], [.48, .01]]. Gating afterwards would find no pair.
    true, found = [[300, 0, 400, 60], [363, 0, 463, 60]], [[325, 0, 425, 60], [265, 0, 365, 60]]
    matches = match(dataset(boxes(true), boxes(found, score=0.9)), 0.5, "hungarian")
    assert matches.partner.tolist() == [0, -1]


def pycocotools_run(truth, detections):
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO(str(save("reference.json", truth)))
        run = COCOeval(reference, reference.loadRes(copy.deepcopy(detections)), "bbox")
        run.params.areaRng, run.params.maxDets = [[0, 1e12]], [10**6]
        run.evaluate()
        run.accumulate()
    return run


@pytest.mark.parametrize("seed", range(6))
def test_greedy_agrees_with_pycocotools(seed):
    truth, detections = coco(seed, 12, objects=60, clutter=60, classes=("a", "b"))
    scores = iter(np.random.default_rng(seed).permutation(len(detections)).tolist())
    detections = changed(detections, score=lambda _: next(scores) / len(detections))
    run = pycocotools_run(truth, detections)
    data = load(*saved(truth, detections)[1::2], Settings(), 0)
    ids = [entry["id"] for entry in truth["annotations"] if not entry["iscrowd"]]
    for step in (0, 5):
        matches, expected = match(data, run.params.iouThrs[step], "greedy"), {}
        for one in filter(None, run.evalImgs):
            outcomes = np.where(one["dtIgnore"][step], -1, one["dtMatches"][step])
            expected |= zip(one["dtIds"], outcomes.tolist())
        found = np.where(matches.paired, np.take(ids, matches.partner), -1 * matches.ignored)
        assert dict(enumerate(found.tolist(), 1)) == expected


@pytest.mark.parametrize("seed", range(3))
def test_ap_agrees_with_pycocotools_also_on_tied_scores(seed):
    truth, detections = coco(seed, 40, objects=15)
    detections = changed(detections, score=lambda d: round(d["score"], 1))
    precision = pycocotools_run(truth, detections).eval["precision"]
    result = cpb.evaluate(*saved(truth, detections)[1::2], ap=True).ap
    expected = (precision.mean(), precision[0].mean(), precision[5].mean())
    assert (result.ap, result.ap50, result.ap75) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_cutting_the_images_into_blocks_changes_nothing(is_shuffled, monkeypatch):
    data = street(0, 60, objects=30, clutter=30)
    tables = {name: getattr(data, name) for name in ("objects", "regions", "detections")}
    for name, table in tables.items():
        key = np.random.default_rng(0).random(len(table)) if is_shuffled else table.image
        data = replace(data, **{name: table[np.argsort(key)]})

    def results():
        both = [match(data, 0.5, matcher) for matcher in ("greedy", "hungarian")]
        return [(m.partner.tolist(), m.ignored.tolist()) for m in both], average_precision(data)

    in_one_block = results()
    monkeypatch.setattr(blocks, "_BOXES_PER_BLOCK", 200)
    assert results() == in_one_block


@given(st.lists(st.tuples(*[st.integers(-1, 2)] * 3), max_size=40))
def test_sorting_by_several_keys(rows):
    columns = np.array(rows, float).reshape(-1, 3).T
    order = order_by(len(rows), *(column.take for column in columns))
    assert [rows[at] for at in order] == sorted(rows)


def test_ap_agrees_with_pycocotools_on_rare_classes():
    """Some classes have no objects, some no detections, and some no true positive."""
    truth, detections = coco(0, 12, classes=tuple(f"class {at}" for at in range(60)))
    precision = pycocotools_run(truth, detections).eval["precision"]
    result = cpb.evaluate(*saved(truth, detections)[1::2], ap=True).ap
    assert result.ap == pytest.approx(precision[precision >= 0].mean(), abs=1e-9)


def test_thresholds_are_inclusive_and_regions_are_never_paired_or_missed(cli):
    objects = [
        (1, [0.1, 0.1, 100, 60]),
        (1, [300, 0, 100, 100], {"iscrowd": 1}),
        (1, [500, 0, 9, 9]),
    ]
    detections = [
        (1, [0.1, 0.1, 100, 30], {"score": 0.5}),  # IoU 0.5
        (1, [300, 0, 100, 100]),
        (1, [390, 0, 20, 20]),  # half inside the region
        (1, [391, 0, 20, 20]),
        (1, [310, 0, 20, 20], {"category_id": 2}),  # inside a region of another class
        (1, [500, 0, 9, 9], {"score": 0.499}),
    ]
    result = cli.json("match", *saved(*tiny(objects, detections, ("a", "b"))))
    assert result["classes"] == {
        "a": {"pairs": 1, "missed": 1, "spurious": 1, "ignored": 2},
        "b": {"pairs": 0, "missed": 0, "spurious": 1, "ignored": 0},
    }
    assert result["left_out"] == {"below_threshold": 1}


def test_an_image_with_thousands_of_boxes():
    random = np.random.default_rng(0)
    true = np.tile(random.uniform(0, 1500, (5000, 2)), 2) + np.array([0, 0, 40, 40])
    found = np.tile(true, (4, 1)) + random.normal(0, 2, (20_000, 4))
    matches = match(dataset(boxes(true), boxes(found, score=0.9)), 0.5, "hungarian")
    assert (matches.counts().pairs, matches.counts().spurious) == (5000, 15_000)


def test_too_many_overlaps_are_refused(monkeypatch):
    monkeypatch.setattr(overlaps, "MOST_CANDIDATES_PER_IMAGE", 99)
    same = [[0, 0, 9, 9]] * 10
    with pytest.raises(DataError, match="overlap in more than 99 ways"):
        match(dataset(boxes(same), boxes(same, score=0.9)), 0.5, "hungarian")


def lines_and_columns(count):
    """Lines of text, and beside them the same turned upright."""
    lines = np.array([[0, 25 * at, 400, 25 * at + 20] for at in range(count)], float)
    return np.concatenate([lines, lines[:, [1, 0, 3, 2]] + [500, 0, 500, 0]])


@pytest.mark.parametrize("least", [0.1, 0.5])
def test_stacked_boxes_are_compared_with_their_neighbours_only(least, monkeypatch):
    true, compared = lines_and_columns(400), []
    found = true + np.random.default_rng(0).normal(0, 3, true.shape)
    monkeypatch.setattr(overlaps, "ious", lambda a, b: compared.append(len(a)) or ious(a, b))
    group = np.zeros(len(true), np.int64)
    edges = overlaps.candidate_pairs(found, group, true, group, least)
    expected = np.argwhere(iou_table(found, true, least)).tolist()
    assert sorted(np.c_[edges.detection, edges.truth].tolist()) == expected
    assert sum(compared) < 40 * len(true)


@pytest.mark.parametrize("least", [0, 0.05, 0.5, 0.9])
def test_crowded_and_sparse_groups_give_every_candidate(least):
    random = np.random.default_rng(0)
    group = random.choice([0, 5, 9], 600, p=[0.65, 0.3, 0.05])
    centre, half = random.uniform(-300, 900, (600, 2)), random.lognormal(2, 1, (600, 2))
    true = np.c_[centre - half, centre + half]
    found = true + random.uniform(-0.4, 0.4, true.shape) * np.tile(half, 2)
    edges = overlaps.candidate_pairs(found, group, true, group, least)
    expected = np.argwhere((iou_table(found, true, 0) >= least) & (group[:, None] == group))
    assert sorted(np.c_[edges.detection, edges.truth].tolist()) == expected.tolist() != []


@pytest.mark.parametrize(("share", "expected"), [(0.2, [0, 1]), (0.5, [0]), (0, [0, 1, 2])])
def test_a_detection_partly_inside_a_region(share, expected):
    found = np.array([[0, 0, 10, 10], [7, 0, 17, 10], [90, 0, 99, 10]], float)
    group = np.zeros(3, np.int64)
    inside, _ = overlaps.shares_in_regions(found, group, found[:1], group[:1], share)
    assert sorted(inside) == expected


def test_greedy_matching_of_a_pile_takes_few_rounds(monkeypatch):
    random, rounds, without = np.random.default_rng(0), [], assignment._without_boxes_of
    monkeypatch.setattr(assignment, "_without_boxes_of", lambda *e: rounds.append(1) or without(*e))
    true, found = random.uniform(0, 5, (2, 200, 4)) + np.array([0, 0, 100, 100])
    matches = match(dataset(boxes(true), boxes(found, score=np.linspace(1, 0, 200))), 0.5, "greedy")
    table, expected = iou_table(found, true, 0.5), []
    for row in table:
        expected.append(int(row.argmax()))
        table[:, expected[-1]] = 0
    assert matches.partner.tolist() == expected
    assert len(rounds) < 5


def test_a_matches_file_that_another_tool_saved_again(cli):
    def calibrate(content, code=0):
        return cli.json("calibrate", "--matches", save("again.json", content), code=code)

    cli.json("match", *CALIBRATION, "-o", "matches.json")
    text = Path("matches.json").read_bytes()
    content, expected = json.loads(text), calibrate(text)
    content["version"], pairs = 1.0, content["pairs"]
    pairs["image"], pairs["score"] = [*map(float, pairs["image"])], [*map(str, pairs["score"])]
    assert calibrate(content) | {"provenance": expected["provenance"]} == expected
    pairs["truth"][0][0] = "nan"
    assert "not a number" in calibrate(content, code=1)["error"]
    assert "is damaged" in calibrate(text[:-99], code=1)["error"]
    assert "is empty" in calibrate(b"", code=1)["error"]
