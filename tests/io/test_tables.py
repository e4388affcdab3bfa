"""CSV and Parquet, as truth and as detections."""

import csv
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import cpb
from cpb.io.formats.tables import csv_file, format, parquet_file
from cpb.io.joining.truth import read_truth
from cpb.settings.reading import ReadingSettings
from tests.helpers import CALIBRATION, changed, coco, read, save, saved, tiny
from tests.io.layouts import TABLES, Layouts
from tests.io.test_layouts import figures

HEADER = "file_name,x_min,y_min,x_max,y_max,class_name,score\n"
ROW = "1.jpg,10,20,40,60,thing,0.9\n"


@pytest.fixture
def truth():
    return save("gt.json", tiny([(1, [10, 20, 30, 40])], [])[0])


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(parquet_file, "BATCH_ROWS", 37)
    monkeypatch.setattr(parquet_file, "_READING_ROWS", 37)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Image\tXMin\tYMin\tXMax\tYMax\tLabel\tConf\n1\t10\t20\t40\t60\tTHING\t.9\n \n\t", {}),
        ("image_id, x, y, width, height, category_id, score\n1, 10, 20, 30, 40, 1.0, 0.9\n", {}),
        ("path,cx,cy,w,h,class,score\nC:\\a\\1.jpg,25,40,30,40,1,0.9\n", {}),
        ("image,x,y,w,h,class,score\n1,25,40,30,40,1,0.9\n", {"box_format": "cxcywh"}),
        ("sep=;\nimage;x1;y1;x2;y2;class;score;;\n1;10;20;40;60;thing;0,900;;\n", {}),
        ("filename,width,height,class,x1,y1,x2,y2,score\n1,640,480,1,10,20,40,60,1", {}),
        ("filename,width,height,class,x1,y1,x2,y2,score\n1,30,40,1,10,20,40,60,1", {}),
        ("frame,x1,y1,x2,y2,class,P\n1,10,20,40,60,1,0.9", {"columns": "image=frame,score=p"}),
        ("image,x1,y1,x2,y2,class,score,p\n1,10,20,40,60,1,0,1", {"columns": {"score": "p"}}),
    ],
)
def test_usual_and_named_columns(truth, text, options):
    result = cpb.evaluate(truth, save("dt.csv", text.encode()), **options)
    assert (result.counts.pairs, result.excess_area, result.coverage["box"].observed) == (1, 0, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + ROW + ROW.replace("40", ""), "data row 2, column x_max.*not a number"),
        (HEADER + ROW.replace("0.9", ""), "data row 1, column score.*no score"),
        (HEADER + ROW.replace("0.9", "90%"), "'90%' is not a plain number"),
        (HEADER + ROW.replace("40", '"1,040"'), "'1,040' is not a plain number"),
        (HEADER.replace(",", ";") + "1;10,5;20;1.040;60;thing;1", "'1.040' is not a plain"),
        (HEADER + ROW.replace("thing", ""), "names no class"),
        (HEADER + ROW.replace("1.jpg", ""), "names no image"),
        (HEADER + ROW + "1.jpg,10\n", "has 2 cells, and the header has 7"),
        (HEADER.replace("score", "p") + ROW, "no column for the score.*--columns score="),
        (HEADER.replace("x_min", "a") + ROW, "no column for the box.*'a'"),
        (HEADER.replace("\n", ",SCORE\n"), "two columns"),
        (HEADER + ROW.replace("thing", "th\xefng"), "UTF-8"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named(truth, text, message):
    with pytest.raises(cpb.DataError, match=message):
        cpb.match(truth, save("dt.csv", text.encode("latin-1")))


@pytest.mark.parametrize("number", ["1,040.5", "1.040,5", "1\xa0040,5", "1'040.5"])
def test_thousands_separators_that_leave_no_doubt(number):
    truth = save("gt.json", tiny([(1, [-10, 20, 1050.5, 40])], [])[0])
    row = f"1.jpg;\N{MINUS SIGN}10;20;{number};60;thing;1"
    result = cpb.evaluate(truth, save("dt.csv", (HEADER.replace(",", ";") + row).encode()))
    assert (result.excess_area, result.coverage["box"].observed) == (0, 1)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("options", [{}, {"inner": True, "scores": "isotonic"}])
@pytest.mark.parametrize("keep_rest", [False, True])
def test_apply_gives_the_boxes_that_json_gets(kind, options, keep_rest, small_batches):
    margins, layouts = cpb.calibrate(*CALIBRATION[1::2], **options), Layouts(*coco())
    gt, dt = saved(layouts.truth, layouts.detections)[1::2]
    table = layouts.table(kind, "dt")
    once, twice = (Path(name + table.suffix) for name in ("once", "twice"))
    for source, output in ((dt, "out.json"), (table, once), (once, twice)):
        result = cpb.apply(margins, source, output, keep_rest=keep_rest)
    assert result.enlarged == sum("bbox_original" in record for record in read("out.json")) > 0
    for output in (once, twice):
        assert figures(gt, output, margins).expected == figures(gt, "out.json", margins)
    if kind == "parquet":
        assert set(pyarrow.parquet.read_table(twice)["camera"].to_pylist()) == {"007"}
    else:
        assert once.read_bytes() == twice.read_bytes()
        assert once.read_bytes()[:40] == table.read_bytes()[:40]


def test_text_stays_text(margin_file, monkeypatch):
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 1)
    notes = ["007", "-a1.jpg", "-5", 'say "a,\nb"', "=1+1", "@SUM(A1)"]
    rows = Layouts(*coco()).rows(coco()[1][:1])[:1]
    rows = [changed(rows, note=note, score=1)[0] for note in notes]
    cpb.apply(margin_file, Layouts(*coco()).as_csv("dt.csv", rows), "out.csv")
    with Path("out.csv").open(newline="") as file:
        written = list(csv.DictReader(file))
    assert [row["note"] for row in written] == [*notes[:4], "'=1+1", "'@SUM(A1)"]
    assert float(written[0]["x_max"]) > float(written[0]["x_max_original"]) == rows[0]["x_max"]


def test_whole_number_columns_keep_the_fractions_of_margins(margin_file):
    row = {"x1": 100, "y1": 100, "x2": 150, "y2": 200, "label": "car", "score": 1}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), "dt.parquet")
    cpb.apply(margin_file, "dt.parquet", "out.parquet")
    (written,) = pyarrow.parquet.read_table("out.parquet").to_pylist()
    expected = cpb.Margins.load(margin_file).apply([[100, 100, 150, 200]], [1], ["car"]).boxes
    assert [written[key] for key in ("x1", "y1", "x2", "y2")] == expected[0].tolist()
    assert written["x2_original"] == 150


@pytest.mark.parametrize("kind", TABLES)
def test_split_loses_nothing(kind, small_batches):
    layouts = Layouts(*coco())
    gt, dt = layouts.table(kind, "gt"), layouts.table(kind, "dt")
    result = cpb.split(gt, dt, "parts")
    whole, *halves = (
        cpb.match(*pair)
        for pair in [(gt, dt), *((p.gt, p.dt) for p in (result.calibration, result.test))]
    )
    for key in ("images", "pairs", "missed", "spurious", "ignored"):
        assert sum(getattr(half, key) for half in halves) == getattr(whole, key) > 0


def test_a_batch_takes_tables_and_skips_a_log(margin_file):
    layouts = Layouts(*coco())
    save("in/a.json", layouts.detections)
    save("in/log.csv", b"epoch,loss\n1,0.5\n")
    for kind in ("csv", "parquet"):
        layouts.table(kind, "dt").rename(f"in/b.{kind}")
    result = cpb.apply(margin_file, "in", "out")
    assert (result.files, result.failed) == (3, {})
    assert result.enlarged == 3 * len(read("out/a.json"))
    assert cpb.apply(margin_file, "in", "out").up_to_date == 3


def test_a_table_without_rows(truth, margin_file):
    assert cpb.match(truth, save("dt.csv", HEADER.encode())).missed == 1
    cpb.apply(margin_file, "dt.csv", "out.csv")
    assert Path("out.csv").read_text().startswith(HEADER.strip() + ",x_min_original")


def test_the_missing_extra_is_named(cli, truth, monkeypatch):
    monkeypatch.setattr(format, "find_spec", lambda name: None)
    error = cli.error("match", "--gt", truth, "--dt", save("dt.csv", HEADER.encode()), code=2)
    assert "pip install 'conformal-boxes[tables]'" in error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dt.xlsx", b"PK\3\4", "a spreadsheet.*CSV"),
        ("results", b"\x80\4\x95", "data that Python saved"),
        ("dt.parquet", b"PAR1 cut", "damaged or truncated"),
        ("dt.json", b'{"shapes": []}', "LabelMe"),
    ],
)
def test_a_foreign_file_is_named(truth, name, content, message):
    with pytest.raises(cpb.DataError, match=message):
        cpb.match(truth, save(name, content))


def test_a_table_beside_json_detections_is_refused_unless_it_is_their_copy(truth):
    save("found/day.json", tiny([], [(1, [10, 20, 30, 40])])[1])
    save("found/day.csv", (HEADER + ROW).encode())
    assert cpb.match(truth, "found").pairs == 1
    save("found/night.csv", (HEADER + ROW).encode())
    with pytest.raises(cpb.DataError, match=r"as JSON and as tables \(night.csv\)"):
        cpb.match(truth, "found")


def test_an_images_size_may_stand_in_an_early_batch_only(small_batches):
    lefts = list(range(100))
    columns = {"x": lefts, "image_width": [640] + [None] * 99, "image_height": [480] + [None] * 99}
    same = {"file_name": "a.jpg", "class_name": "car", "y": 0, "width": 5, "height": 5}
    columns |= {name: [value] * 100 for name, value in same.items()}
    pyarrow.parquet.write_table(pyarrow.table(columns), "gt.parquet")
    truth = read_truth("gt.parquet", ReadingSettings())
    assert truth.images.sizes.tolist() == [[640, 480]]
    assert truth.objects.corners[:, 0].tolist() == lefts


@pytest.mark.parametrize("place", ["gt.parquet", "gt"])
@pytest.mark.parametrize("order", ["by image", "by field"])
def test_a_field_is_an_images_only_if_all_parts_of_the_table_say_so(place, order):
    box = {"class_name": "car", "y": 0, "width": 5, "height": 5}
    rows = [
        box | {"file_name": f"{image}.jpg", "x": 10 * x, "site": image % 2, "occluded": image and x}
        for image in range(3)
        for x in (0, 1)
    ]
    rows.sort(key=lambda row: row["occluded"] if order == "by field" else 0)
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, "gt.parquet", row_group_size=2)
    Path("gt").mkdir()
    for start in (0, 2, 4):
        pyarrow.parquet.write_table(table[start : start + 2], f"gt/{start}.parquet")
    truth = read_truth(place, ReadingSettings(), frozenset({"site", "occluded"}))
    assert truth.images.field("site") == ["0", "1", "0"]
    assert truth.images.field("occluded") is None
    tags = truth.file.listing.tags
    assert [tags[at]["occluded"] for at in truth.objects.tag] == [row["occluded"] for row in rows]
