"""`cpb show` and `cpb update`."""

import hashlib
import shutil
from pathlib import Path

import pytest

import cpb
from cpb.conformal import fingerprints
from tests.helpers import CALIBRATION, ROOT, TEST, changed, coco, read, save, saved


def narrowed(seed):
    truth, detections = coco(seed)
    return truth, changed(
        detections, bbox=lambda d: [*d["bbox"][:2], 0.8 * d["bbox"][2], d["bbox"][3]]
    )


def first_images(truth, detections, count):
    ids = {image["id"] for image in truth["images"][:count]}
    objects = [one for one in truth["annotations"] if one["image_id"] in ids]
    part = truth | {"images": truth["images"][:count], "annotations": objects}
    return part, [one for one in detections if one["image_id"] in ids]


def test_a_margin_file_names_its_inputs_and_none_of_their_folders(cli, tmp_path):
    for folder in ("secret_one", "secret_two"):
        gt, dt = saved(*coco(), prefix=f"{tmp_path}/{folder}/")[1::2]
        cpb.calibrate(gt, dt, f"{folder}.json", dt_index=gt)
    content = Path("secret_one.json").read_text()
    assert content == Path("secret_two.json").read_text() and "secret" not in content
    provenance = cli.json("show", "secret_one.json")["provenance"]
    digest = hashlib.sha256(dt.read_bytes()).hexdigest()
    assert provenance["inputs"][1] == {"role": "detections", "name": "dt.json", "sha256": digest}
    assert provenance["images"] == 60 and provenance["cpb_version"] == cpb.__version__
    assert provenance["objects"] == sum(not one["iscrowd"] for one in read(gt)["annotations"])
    assert provenance["detections"] == sum(one["score"] >= 0.5 for one in read(dt))
    shown = cli("show", "secret_one.json").out
    assert digest in shown and "1280x720" in shown and "Guarantee:" in shown


def test_show_takes_version_1_and_margins_from_memory(cli):
    shown = cli("show", ROOT / "tests/version_1/learned.json").out
    assert "did not record its inputs" in shown and "1280x720" in shown
    assert "in memory" in cpb.show(cpb.calibrate(*coco()))._repr_html_()
    assert "Name one margin file" in cli.error("show", code=2)


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [("settings", "alpha", 1.5), ("settings", "iou", -1), ("guarantee", "chance", 1e308)],
)
def test_a_value_out_of_range_is_damage(cli, margin_file, part, key, value):
    content = read(margin_file)
    content[part][key] = value
    assert "is damaged" in cli.error("show", save("m.json", content))


def test_an_update_widens_margins_that_miss_and_changes_the_promise(cli, margin_file):
    batch, before = saved(*narrowed(11)), cli.json("show", margin_file)
    judged = cli.json("evaluate", *batch, "--margins", margin_file)["coverage"]["box"]
    after = cli.json("update", "--margins", margin_file, *batch, "-o", "next.json")
    assert after["updates"]["coverage"] == pytest.approx(judged["observed"])
    assert after["groups"][0]["t"]["outer"][0] > before["groups"][0]["t"]["outer"][0]
    assert after["guarantee"]["sentence"].startswith("In the long run")
    assert after["provenance"] == before["provenance"]
    assert cpb.update(margin_file, *batch[1::2]).encoded() == Path("next.json").read_bytes()
    assert "Updates from late labels" in cli("show", "next.json").out

    assert cli.json("evaluate", *batch, "--margins", "next.json")["verdict"] == "calibration_data"
    verdict = cli("evaluate", *TEST, "--margins", "next.json").out
    assert "as they stand" in verdict and "Consistent with the guarantee" not in verdict


def test_the_report_draws_the_updates(cli, margin_file):
    cpb.update(margin_file, *narrowed(11), "next.json")
    cli.json("report", *saved(*coco(12, 15)), "--margins", "next.json", "-o", "report.html")
    assert 'alt="updates"' in Path("report.html").read_text()


def test_the_old_file_is_never_overwritten(cli, margin_file):
    shutil.copy(margin_file, "m.json")
    Path("link.json").symlink_to("m.json")
    for output in ("m.json", "link.json"):
        assert "overwrite" in cli.error(
            "update", "--margins", "m.json", *TEST, "-o", output, code=2
        )
    margins = cpb.Margins.load("m.json")
    cpb.update(margins, *narrowed(11))
    assert margins.encoded() == Path("m.json").read_bytes() == margin_file.read_bytes()


def test_no_image_is_counted_twice(margin_file):
    whole = narrowed(11)
    first = cpb.update(margin_file, *first_images(*whole, 30))
    second = cpb.update(first, *whole)
    assert second.tracking.pairs == cpb.update(margin_file, *whole).tracking.pairs
    for repeat in (whole, first_images(*whole, 10), CALIBRATION[1::2]):
        again = cpb.update(second, *repeat)
        assert again.batch.repeated_images and again.encoded() == second.encoded()


def test_a_batch_too_large_to_remember_by_image_is_still_known(margin_file, monkeypatch):
    monkeypatch.setattr(fingerprints, "MOST_UPDATE_IMAGES", 5)
    once = cpb.update(margin_file, *narrowed(11))
    assert cpb.update(once, *narrowed(11)).encoded() == once.encoded()


@pytest.mark.parametrize(
    "options", ["--by class", "--per-unit", "--delta 0.2", "--level recall --alpha 0.4"]
)
def test_what_cannot_be_updated_is_refused_by_name(cli, options):
    cli.json("calibrate", *saved(*coco()), *options.split(), "-o", "m.json")
    assert options.split()[0] in cli.error("update", "--margins", "m.json", *TEST, "-o", "n.json")
    assert not Path("n.json").exists()
