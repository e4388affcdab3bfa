import hashlib
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec.structs import replace

import cpb
from cpb.conformal.methods.learned import Standard
from cpb.conformal.rule import Quantiles
from cpb.io.export import graph
from cpb.io.export.interface import Inputs
from tests.export import port
from tests.helpers import CALIBRATION, ROOT, read, sample

OPTIONS = {
    "default": {},
    "by class": {"by": "class", "scores": "isotonic", "inner": True},
    "by size": {"by": "size", "scores": "platt", "clip": True, "inner": True},
    "some classes": {"classes": "car", "method": "multiplicative", "level": "coordinate"},
    "additive": {"method": "additive", "inner": True},
    "pixel": {"level": "pixel", "alpha": 0.02},
    "image": {"level": "image", "alpha": 0.4},
    "recall": {"level": "recall", "alpha": 0.4, "scores": "platt", "confidence_floor": 0.01},
}
VERSION_1 = ["additive", "learned", "powers"]
BOX, SIZE = [100, 100, 200, 180], [1280, 720]


@pytest.fixture(scope="module", params=[*OPTIONS, "standard", *(f"v1 {n}" for n in VERSION_1)])
def any_margins(request, margin_file):
    name = request.param
    if name.startswith("v1"):
        return cpb.Margins.load(ROOT / f"tests/version_1/{name[3:]}.json")
    if name == "standard":
        margins = cpb.Margins.load(margin_file)
        rule = replace(margins.rule, shape=Standard(), border_overhang=1.0)
        crosses_in_x = Quantiles((-2.0, 0.5, -2.0, 0.5))
        return replace(margins, rule=rule.with_quantiles([crosses_in_x]))
    return cpb.calibrate(CALIBRATION[1], CALIBRATION[3], **OPTIONS[name])


@pytest.fixture(scope="module")
def default_graph(margin_file):
    return Path(cpb.export(margin_file, margin_file.with_suffix(".onnx")).output).read_bytes()


def run(model, boxes, scores=0.9, classes=1, sizes=SIZE):
    boxes = np.array(boxes, float).reshape(-1, 4)
    inputs = Inputs(
        boxes,
        np.full(len(boxes), scores, float),
        np.full(len(boxes), classes, np.int64),
        np.full((len(boxes), 2), sizes, float),
    )
    return graph.run_graph(model, inputs)


def test_a_port_of_the_formula_gives_the_test_vectors(any_margins):
    cpb.export(any_margins, "vectors.json")
    vectors = read("vectors.json")
    for case in vectors["cases"]:
        inputs = {name: case[name] for name in Inputs._fields}
        kept, outer, inner, score = port.answer(vectors["parameters"], **inputs)
        assert kept == case["kept"]
        assert np.allclose(
            [*outer, score], [*case["conformal_boxes"], case["conformal_scores"]], 0, 1e-9
        )
        assert (inner or [None] * 4) == case.get("inner_boxes", [None] * 4)
    assert 500 < sum(case["kept"] for case in vectors["cases"]) < len(vectors["cases"])


def test_the_graph_gives_cpbs_boxes_for_the_sample_detections(any_margins):
    assert cpb.export(any_margins, "margins.onnx").largest_difference == 0
    records = read(ROOT / "sample_data/coco/test_dt.json")
    boxes = np.array([record["bbox"] for record in records], float)
    boxes[:, 2:] += boxes[:, :2]
    scores, classes = ([record[key] for record in records] for key in ("score", "category_id"))
    ours = any_margins.apply(boxes, scores, classes, SIZE)
    theirs = run(Path("margins.onnx").read_bytes(), boxes, scores, classes)
    assert np.array_equal(theirs.kept, ours.kept)
    assert np.array_equal(theirs.conformal_boxes, ours.boxes)
    assert np.allclose(theirs.conformal_scores, ours.scores, 0, 1e-12)
    if ours.inner is not None:
        assert np.array_equal(theirs.inner_boxes, ours.inner, equal_nan=True)


def test_the_graph_names_its_guarantee_and_margin_file(cli, margin_file, default_graph):
    result = cli.json("export", "--margins", margin_file, "-o", "m.onnx")
    assert Path("m.onnx").read_bytes() == default_graph
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    about = session.get_modelmeta().custom_metadata_map
    assert about["guarantee"] == result["guarantee"] == read(margin_file)["guarantee"]["sentence"]
    assert about["margins_sha256"] == hashlib.sha256(margin_file.read_bytes()).hexdigest()
    assert json.loads(about["classes"]) == read(margin_file)["classes"]["ids"]
    assert [(one.name, one.shape) for one in session.get_outputs()] == [
        ("conformal_boxes", ["n", 4]),
        ("conformal_scores", ["n"]),
        ("kept", ["n"]),
    ]
    in_memory = cpb.export(cpb.Margins.load(margin_file), "vectors.json")
    assert in_memory.margins_sha256 == about["margins_sha256"]


def test_the_graph_takes_no_detections_and_drops_broken_ones(default_graph):
    assert run(default_graph, []).conformal_boxes.shape == (0, 4)
    boxes = [BOX, [np.nan, 1, 5, 5], [1, 1, np.inf, 5], [5, 5, 1, 1], [0, 0, 0, 0], BOX]
    result = run(default_graph, boxes, [0.9, 0.9, 0.9, 0.9, 0.9, np.nan])
    assert result.kept.tolist() == [True, False, False, False, False, False]
    assert np.array_equal(result.conformal_boxes[1:], boxes[1:], equal_nan=True)


def test_a_graph_that_clips_gives_a_larger_box_without_the_size():
    cpb.export(cpb.calibrate(CALIBRATION[1], CALIBRATION[3], clip=True, inner=True), "m.onnx")
    at_corner = [1100, 600, 1280, 720]
    result = run(Path("m.onnx").read_bytes(), [at_corner] * 2, sizes=[SIZE, [0, 0]])
    known, unknown = result.conformal_boxes
    assert known[2:].tolist() == SIZE
    assert (unknown[2:] > SIZE).all() and (unknown[:2] == known[:2]).all()
    assert np.isnan(result.inner_boxes).all(axis=1).tolist() == [False, True]


def test_the_graph_joins_a_detectors_own(default_graph):
    margins = onnx.load_from_string(default_graph)
    detector = onnx.parser.parse_model(
        f'<ir_version: {margins.ir_version}, opset_import: ["": {margins.opset_import[0].version}]>'
        "detector (float[n, 4] raw) => (double[n, 4] found) { found = Cast<to = 11>(raw) }"
    )
    joined = onnx.compose.merge_models(detector, margins, [("found", "boxes")])
    inputs = {"scores": [0.9], "classes": [1], "image_sizes": [SIZE], "raw": [BOX]}
    session = onnxruntime.InferenceSession(joined.SerializeToString())
    (boxes,) = session.run(["conformal_boxes"], inputs)
    assert np.array_equal(boxes, run(default_graph, BOX).conformal_boxes)


def test_class_ids_can_be_the_detectors_own(cli, margin_file, default_graph):
    printed = cli("export", "--margins", margin_file, "-o", "m.onnx", "--class-offset", 1).out
    assert f"0 {read(margin_file)['classes']['ids']['1']}" in printed
    from_zero = run(Path("m.onnx").read_bytes(), [BOX] * 2, classes=[0, 1]).conformal_boxes
    assert np.array_equal(from_zero, run(default_graph, [BOX] * 2, classes=[1, 2]).conformal_boxes)
    assert (from_zero[0] != from_zero[1]).any()


def test_classes_without_ids_must_be_numbered(cli):
    cli("calibrate", *sample("calibration", "bdd"), "-o", "m.json")
    names = read("m.json")["classes"]["names"]
    export = "export", "--margins", "m.json", "-o", "vectors.json"
    assert "only by name" in cli.error(*export)
    assert "None of the detector's classes" in cli.error(*export, "--dt-classes", "cat,dog")
    assert cli.json(*export, "--dt-classes", f"kite,{names[0]}")["classes"] == [
        {"id": 0, "name": "kite", "label": -1},
        {"id": 1, "name": names[0], "label": 0},
    ]


def test_a_graph_that_disagrees_is_not_written(cli, margin_file, monkeypatch):
    monkeypatch.setattr(graph, "_look_up_labels", lambda _, classes: classes * 0)
    assert "disagrees with cpb" in cli.error("export", "--margins", margin_file, "-o", "m.onnx")
    assert not Path("m.onnx").exists()


def test_refusals(cli, margin_file, monkeypatch):
    export, before = ("export", "--margins", margin_file, "-o"), margin_file.read_bytes()
    assert "End it in .onnx" in cli.error(*export, "m.engine", code=2)
    assert cli(*export, margin_file).code and margin_file.read_bytes() == before
    monkeypatch.setattr("cpb.api.export.find_spec", lambda _: None)
    assert "pip install 'conformal-boxes[onnx]'" in cli.error(*export, "m.onnx", code=2)
    assert cli(*export, "vectors.json").code == 0
