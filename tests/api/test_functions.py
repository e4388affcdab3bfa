import json
import subprocess
import sys

import numpy as np
import pytest

import cpb
from cpb.io.conventions import Convention
from tests.helpers import CALIBRATION, CPB, TEST, read


def test_the_four_operations_give_what_the_commands_do(cli):
    assert (
        cpb.match(*CALIBRATION[1::2], "matches.json").pairs
        == cli.json("match", *CALIBRATION)["pairs"]
    )
    margins = cpb.calibrate(
        matches="matches.json", alpha=np.float64(0.2), by="size", size_bands=[150]
    )
    cli.json(
        "calibrate",
        *CALIBRATION,
        "--alpha",
        0.2,
        "--by",
        "size",
        "--size-bands",
        150,
        "-o",
        "m.json",
    )
    no_provenance = {"provenance": None}
    assert json.loads(margins.encoded()) | no_provenance == read("m.json") | no_provenance
    assert cpb.apply(margins, TEST[3], "out.json").enlarged == len(read("out.json"))
    printed = cli.json("evaluate", *TEST, "--margins", "m.json")["coverage"]["box"]["observed"]
    assert cpb.evaluate(TEST[1], "out.json", margins).coverage["box"].observed == printed
    with pytest.raises(cpb.UsageError, match="Did you mean alpha"):
        cpb.calibrate(*CALIBRATION[1::2], alhpa=0.1)


@pytest.mark.parametrize(
    "options", [{}, {"inner": True, "clip": True, "scores": "isotonic", "classes": "car,1"}]
)
def test_arrays_get_the_same_boxes_as_files(options):
    margins = cpb.calibrate(*CALIBRATION[1::2], **options)
    cpb.apply(margins, TEST[3], "out.json", keep_rest=True, image_size="1280x720")
    raw, out, xywh = read(TEST[3]), read("out.json"), Convention("xywh")
    corners, scores = xywh.to_corners(np.array([d["bbox"] for d in raw])), [d["score"] for d in raw]
    ids = np.array([d["category_id"] for d in raw])
    for classes in (
        ids,
        ids.astype(np.float32),
        np.array(["", "Pedestrian", "rider", "car", "truck"])[ids],
    ):
        result = margins.apply(corners, scores, classes, (1280, 720))
        assert result.kept.tolist() == ["bbox_original" in d for d in out]
        assert xywh.from_corners(result.boxes).tolist() == [d["bbox"] for d in out]
        assert result.scores.tolist() == [d["score"] for d in out]
        if options:
            inner = [
                None if np.isnan(b[0]) else b for b in xywh.from_corners(result.inner).tolist()
            ]
            assert inner == [d.get("bbox_inner") for d in out]
            assert any(inner)


def test_arrays_are_checked(margin_file):
    margins = cpb.Margins.load(margin_file)
    assert margins.apply([], [], []).boxes.shape == (0, 4)
    with pytest.raises(cpb.DataError, match="shapes"):
        margins.apply([[0, 0, 5, 5]], [0.9, 0.8], ["car"])
    with pytest.raises(cpb.DataError, match="rows of equal length"):
        margins.apply([[0, 0, 5, 5], [0, 0, 5]], [0.9, 0.8], ["car", "car"])
    with pytest.raises(cpb.DataError, match="finite"):
        margins.apply([[0, 0, 5, np.nan]], [0.9], ["car"])


def imported_by(code):
    listing = "import sys, json; print(json.dumps([name.split('.')[0] for name in sys.modules]))"
    out = subprocess.check_output([sys.executable, "-c", f"{code}\n{listing}"])
    return set(json.loads(out.splitlines()[-1]))


def test_light_paths_import_nothing_heavy(margin_file):
    heavy = {"scipy", "matplotlib", "PIL", "jinja2", "rich", "yaml", "distributed"}
    inference = (
        f"import cpb; cpb.Margins.load({str(margin_file)!r}).apply([[0, 0, 9, 9]], [1], [1])"
    )
    assert not imported_by(inference) & {*heavy, "typer"}
    assert not imported_by("from cpb.cli.main import run; run(['--help'])") & {*heavy, "numpy"} - {
        "rich"
    }


def test_results_go_to_stdout_and_the_rest_to_stderr():
    finished = subprocess.run([*CPB, "match", *TEST, "--json"], capture_output=True, check=True)
    assert json.loads(finished.stdout)["pairs"] > 1000
    assert finished.stderr.startswith(b"Left out")
