"""Every layout gives the same result, and `apply` and `split` keep the layout."""

import json
import zipfile

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cpb
from cpb.io.formats.json import chunks
from cpb.io.formats.json.document import SUFFIXES, open_document
from cpb.io.sources import sources
from tests.helpers import CALIBRATION, changed, coco, read, sample, save, saved, tiny
from tests.io.layouts import TABLES, Layouts

TRUTHS, FOUND = Layouts.kinds("truth_"), Layouts.kinds("found_")
NAMES = ("car", "[red] 'bus'", "行人")
quarter = st.integers(0, 60).map(lambda quarters: quarters / 4)
bbox = st.tuples(quarter, quarter, quarter, quarter).map(lambda b: [*b[:2], b[2] + 8, b[3] + 8])
place = st.tuples(st.integers(1, 3), bbox, st.integers(1, 3))


def figures(gt, dt, margins=None):
    result = cpb.evaluate(gt, dt, margins)
    shares = [value for s in result.coverage.values() for value in msgspec.structs.astuple(s)]
    return pytest.approx([*msgspec.structs.astuple(result.counts), result.excess_area, *shares])


@settings(max_examples=200)
@given(
    st.lists(st.tuples(place, st.booleans(), st.sampled_from([0.2, 0.5, 0.9])), max_size=8),
    st.sampled_from([*TRUTHS, *TABLES]),
    st.sampled_from([*FOUND, *TABLES]),
)
def test_any_data_set_gives_the_same_result_in_every_layout(rows, truth_kind, found_kind):
    objects = [(1, [500, 400, 9, 9], {"category_id": label, "iscrowd": 0}) for label in (1, 2, 3)]
    objects += [(i, b, {"category_id": c, "iscrowd": int(crowd)}) for (i, b, c), crowd, _ in rows]
    found = [(i, [b[0] + 1, *b[1:]], {"category_id": c, "score": s}) for (i, b, c), _, s in rows]
    layouts = Layouts(*tiny(objects, found, NAMES))
    clean = figures(*saved(layouts.truth, layouts.detections, "clean_")[1::2])
    gt, dt = (
        layouts.table(kind, role) if kind in TABLES else getattr(layouts, kind)()
        for kind, role in ((truth_kind, "gt"), (found_kind, "dt"))
    )
    assert figures(gt, dt).expected == clean


@pytest.mark.parametrize("kind", FOUND)
def test_apply_writes_the_layout_that_it_read(kind, margin_file):
    layouts = Layouts(*coco())
    gt, dt = layouts.truth_coco(), getattr(layouts, kind)()
    output = "out" + dt.suffix
    cpb.apply(margin_file, dt, output, image_size="1280x720")

    def shape(path):
        documents = [(one.name, open_document(one)) for one in sources(dt.parent / path, SUFFIXES)]
        return [
            (n, d.layout.traits.name, d.records.are_lines, list(d.envelope or ()))
            for n, d in documents
        ]

    assert shape(output) == shape(dt.name)
    assert zipfile.is_zipfile(output) == zipfile.is_zipfile(dt)
    assert figures(gt, output, margin_file).expected == figures(gt, dt, margin_file)


@pytest.mark.parametrize(("truth_kind", "found_kind"), list(zip(TRUTHS * 2, FOUND)))
def test_split_loses_nothing_and_shares_nothing(cli, truth_kind, found_kind):
    layouts = Layouts(*coco(images=120))
    files = "--gt", getattr(layouts, truth_kind)(), "--dt", getattr(layouts, found_kind)()
    result = cli.json("split", *files, "-o", "parts")
    parts = [
        ("--gt", result[name]["gt"], "--dt", result[name]["dt"]) for name in ("calibration", "test")
    ]
    whole, *halves = (cli.json("match", *some) for some in (files, *parts))
    for key in ("images", "pairs", "missed", "spurious", "ignored"):
        assert halves[0][key] + halves[1][key] == whole[key]
    assert halves[0]["images"] == 60
    cli.json("calibrate", *parts[0], "-o", "m.json")
    assert cli.json("evaluate", *parts[1], "--margins", "m.json")["overlap"]["images"] == 0


def test_both_sample_formats_give_the_same_margins():
    first, second = (cpb.calibrate(*sample("calibration", f)[1::2]) for f in ("coco", "bdd"))
    assert first.rule.groups[0].t.outer == pytest.approx(second.rule.groups[0].t.outer)
    assert first.summary.fingerprints == second.summary.fingerprints


def test_shuffled_records_give_the_same_margins():
    truth, detections = read(CALIBRATION[1]), read(CALIBRATION[3])
    truth = truth | {key: truth[key][::-1] for key in ("images", "annotations", "categories")}
    shuffled = saved(truth, sorted(detections, key=lambda d: d["score"]))
    for options in ({}, {"level": "recall"}):
        first, second = (
            cpb.calibrate(*files[1::2], **options) for files in (shuffled, CALIBRATION)
        )
        assert first.rule == second.rule


@pytest.mark.parametrize("kind", FOUND)
@pytest.mark.parametrize("size", [300, 5000])
def test_cutting_into_chunks_changes_nothing(kind, size, margin_file, monkeypatch):
    """The text in the records is made to mislead the guess of where to cut."""
    truth, detections = coco(images=30)
    bait = {"note": lambda d: '}}},{"a":"' * (d["image_id"] % 3), "parts": [{"a": {}}, {"b": 2}]}
    layouts = Layouts(truth, changed(detections, **bait))
    gt, dt = layouts.truth_frames(), getattr(layouts, kind)()
    whole = figures(gt, dt)
    cpb.apply(margin_file, dt, "whole")
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    monkeypatch.setattr(chunks, "PIECE_BYTES", size // 3)
    cpb.apply(margin_file, dt, "cut")
    assert figures(gt, dt).expected == whole
    assert (dt.parent / "cut").read_bytes() == (dt.parent / "whole").read_bytes()


def test_a_fault_in_a_late_chunk_is_placed_in_the_whole_file(cli, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    truth, detections = coco()
    detections[301]["score"] = "high"
    assert "record 302, field score" in cli.error("match", *saved(truth, detections))
    detections[301]["score"] = 0.123456
    save("dt.json", "\n".join(map(json.dumps, detections)).replace("0.123456", "0,5").encode())
    assert "line 302" in cli.error("match", "--gt", "gt.json", "--dt", "dt.json")
