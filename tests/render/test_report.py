import hashlib
import re
import shlex
import shutil
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from cpb.render.measures import measure_label
from cpb.render.report.photographs import Photographs
from tests.helpers import CALIBRATION, ROOT, TEST, changed, coco, images, read, save, saved

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
HOSTILE = ('<img src=x onerror="1/a">', "$\\frac{$ & </text>", "_行人", "{{ 7 * 7 }}")
TABLES = """Object.fromEntries([...document.querySelectorAll("table")].map(table => [
    table.caption.textContent,
    [...table.tBodies[0].rows].map(row => [...row.cells].map(c => [c.textContent, c.dataset.value]))
]))"""


def charts(path):
    found = re.findall(r'data:image/svg\+xml;base64,([^"]+)" alt="([^"]+)', Path(path).read_text())
    return {name: "".join(ElementTree.fromstring(b64decode(svg)).itertext()) for svg, name in found}


@pytest.mark.skipif(BROWSER is None, reason="no Chromium or Chrome on PATH")
def test_the_page_in_a_browser(cli):
    from playwright.sync_api import sync_playwright

    cli.json(
        "calibrate", *saved(*coco(1, 300, classes=HOSTILE)), "--scores", "platt", "-o", "m.json"
    )
    arguments = (
        *saved(*coco(2, 200, classes=HOSTILE)),
        "--margins",
        "m.json",
        "--slice",
        "weather",
    )
    cli.json("report", *arguments, "-o", "report.html")
    expected, url = cli.json("evaluate", *arguments), Path("report.html").resolve().as_uri()
    problems, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(
            viewport={"width": 360, "height": 700}
        )
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        tables = page.evaluate(TABLES)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert expected["guarantee"]["sentence"] in page.inner_text(".guarantee")
    assert (problems, [one for one in requests if not one.startswith("data:")]) == ([], [url])

    def rows(title):
        return {
            row[0][0]: row[1:] for key in tables if key.startswith(title) for row in tables[key]
        }

    def check(cells, share):
        values = [share[key] for key in ("observed", "low", "high")]
        assert cells[:3] == [[f"{value:.1%}", repr(value)] for value in values]

    for name, share in expected["coverage"].items():
        check(rows("Coverage")[measure_label(name, 0.25)], share)
    for field, slices in expected["slices"].items():
        for one in slices:
            check(rows(f"By {field}")[one["name"]], one["coverage"])
    assert float(next(iter(rows("Excess area").values()))[0][1]) == expected["excess_area"]
    assert (
        float(rows("Confidence")["D-ECE, recalibrated"][0][1])
        == expected["scores"]["recalibrated"]["d_ece"]
    )
    assert all(name[:8] in charts("report.html")["coverage by class"] for name in HOSTILE)


def test_every_figure_is_drawn_and_saved(cli, margin_file):
    runs = [f"fog={TEST[3]}", f"fog={save('b.json', read(TEST[3])[::2])}", f"_snow={TEST[3]}"]
    arguments = [
        *TEST[:2],
        *(word for run in runs for word in ("--dt", run)),
        "--margins",
        margin_file,
    ]
    saved_files = cli.json("report", *arguments, "-o", "report.html", "--figures", "figures")[
        "figures"
    ]
    drawn = charts("report.html")
    assert set(drawn) == {
        *(
            "residuals",
            "margin against alpha",
            "coverage over splits",
            "observed against requested",
        ),
        *("coverage by class", "coverage by size", "reliability raw", "d ece"),
    }
    assert "_snow" in drawn["observed against requested"]
    assert len(saved_files) == len(list(Path("figures").iterdir())) == 2 * len(drawn) + 12


def test_the_page_ends_with_hashes_and_a_command_that_makes_the_same_bytes(cli):
    files = [shutil.copy(word, ".") if isinstance(word, Path) else word for word in TEST]
    cli.json("calibrate", *CALIBRATION, "--level", "recall", "-o", "my margins.json")
    cli.json("report", *files, "--margins", "my margins.json", "-o", "report.html")
    page = Path("report.html").read_text()
    assert page.index(hashlib.sha256(TEST[1].read_bytes()).hexdigest()) > page.rindex("<img")
    command = re.search("<code>cpb (.*)</code>", page)[1].replace("&#39;", "'")
    Path("report.html").unlink()
    assert cli(*shlex.split(command)).code == 0
    assert Path("report.html").read_text() == page


def test_a_page_shows_no_absolute_path(cli, tmp_path):
    index = ("--dt-index", CALIBRATION[1])
    cli.json("calibrate", *CALIBRATION, *index, "-o", tmp_path / "m.json", "--report", "a.html")
    runs = ("--dt", TEST[3], "--dt", f"night={TEST[3]}")
    cli.json("report", *TEST[:2], *runs, "--margins", tmp_path / "m.json", "-o", "b.html")
    for page in (Path("a.html").read_text(), Path("b.html").read_text()):
        assert "_gt.json" in page
        assert str(ROOT) not in page
        assert str(tmp_path) not in page


def test_the_examples_are_not_neighbouring_frames(cli):
    truth, found = coco(images=300)
    video = {"sequence": lambda i: f"v{i['id'] // 101}", "file_name": lambda i: f"f{i['id']}.png"}
    found = changed(
        found,
        bbox=lambda d: [
            d["bbox"][0] + 0.25 * d["bbox"][2] * (50 <= d["image_id"] < 58),
            *d["bbox"][1:],
        ],
    )
    files = saved(truth | {"images": changed(truth["images"], **video)}, found)
    cli.json("calibrate", *files, "--unit", "image", "--report", "r.html")
    worst = re.findall(r"Worst box: v\d/f(\d+)", Path("r.html").read_text())
    assert len(worst) == 3
    assert sum(50 <= int(frame) < 58 for frame in worst) == 1


def test_calibration_data_gets_no_claim_and_no_curve(cli, margin_file):
    assert (
        "No claim"
        in cli.json("report", *CALIBRATION, "--margins", margin_file, "-o", "r.html")["verdict"]
    )
    assert "observed against requested" not in charts("r.html")


def test_a_report_on_no_detections(cli, margin_file):
    assert (
        "More misses"
        in cli.json("report", *saved(coco()[0], []), "--margins", margin_file, "-o", "r.html")[
            "verdict"
        ]
    )


def test_photographs_are_drawn_where_they_exist(cli, margin_file):
    truth, detections = coco(images=30)
    truth["images"] = changed(truth["images"], file_name=lambda image: f"{image['id']}.png")
    save("photos/2.png", b"not a picture")
    for id in range(3, 9):
        Image.new("RGB", (320, 180), "red").save(f"photos/{id}.png")
    options = ("--margins", margin_file, "--images", "photos", "--figures", "f", "-o", "r.html")
    cli.json("report", *saved(truth, detections), *options)
    colours = [
        Image.open(path).convert("RGB").getcolors(10**6) for path in Path("f").glob("example*")
    ]
    assert {max(some)[1] == (255, 0, 0) for some in colours} == {True, False}


def test_a_name_never_reaches_outside_the_folder(tmp_path):
    secret = save("secret.png", b"x").resolve()
    inside = save("photos/ok.png", b"x").resolve()
    Path("photos/link.png").symlink_to(secret)
    table = images(7)
    table.names[:] = [
        "val/ok.png",
        "../secret.png",
        str(secret),
        "..\\secret.png",
        "link.png",
        "a\0",
        "a" * 999,
    ]
    photos = Photographs(Path("photos"), table)
    assert [photos.path(at) for at in range(7)] == [inside, *[None] * 6]


@pytest.mark.parametrize("unit", ["box", "image"])
def test_the_report_and_compare_agree_on_how_many_calibrations_fall_short(cli, unit):
    options, test = (
        ("--unit", unit, "--method", "additive", "--correction", "max"),
        saved(*coco(2, 40)),
    )
    cli.json("calibrate", *CALIBRATION, *options, "-o", "m.json")
    cli.json("report", *test, "--margins", "m.json", "-o", "r.html")
    trial = cli.json("compare", *test, *options, "--alpha", 0.1)["trials"][-1]
    assert f"{trial['under_target']:.0%} of them are under target" in Path("r.html").read_text()


def test_a_figure_never_overwrites_an_input(cli, margin_file):
    margins = shutil.copy(margin_file, save("figures/residuals.svg", b""))
    options = ("--margins", margins, "--figures", "figures", "-o", "r.html")
    assert "overwrite" in cli.error("report", *TEST, *options, code=2)
