"""Pascal VOC XML as ground truth."""

import sys
from pathlib import Path

import pytest

import cpb
from cpb.io.formats.voc import format as voc_format
from cpb.io.joining.truth import read_truth
from cpb.settings.reading import ReadingSettings
from tests.helpers import save


def voc_object(name="cat", box=(11, 21, 50, 80), extra=""):
    sides = "".join(f"<{s}>{v}</{s}>" for s, v in zip(("xmin", "ymin", "xmax", "ymax"), box))
    return f"<object>{extra}<name>{name}</name><bndbox>{sides}</bndbox></object>"


def annotation(*objects):
    size = "<size><width>640</width><height>480</height></size>"
    return f"<annotation><filename>stale.jpg</filename>{size}{''.join(objects)}</annotation>"


def truth_of(text):
    save("gt/a.xml", text if isinstance(text, bytes) else text.encode())
    return read_truth("gt", ReadingSettings())


def found(*boxes, image="a.jpg"):
    common = {"file_name": image, "category_name": "cat", "score": 0.9}
    return save("dt.json", [common | {"bbox": box} for box in boxes])


def test_pixels_count_from_one_and_a_part_is_no_object():
    hand = voc_object("hand", (1, 1, 5, 5)).replace("object>", "part>")
    truth = truth_of(annotation(voc_object(box=(11, 21.5, 50, 80), extra=hand)))
    assert truth.objects.corners.tolist() == [[10, 20.5, 50, 80]]
    assert (truth.images.names, truth.classes.names) == (["a"], ["cat"])
    assert truth.images.sizes.tolist() == [[640, 480]]


def test_a_difficult_object_excuses_only_a_detection_that_pairs_with_it():
    difficult = voc_object(box=(101, 101, 300, 300), extra="<difficult>1</difficult>")
    truth_of(annotation(voc_object(), difficult))
    dt = found([10, 20, 40, 60], [100, 100, 200, 200], [110, 110, 20, 20])
    counts = cpb.evaluate("gt", dt).counts
    assert (counts.pairs, counts.missed, counts.spurious) == (1, 0, 1)


def test_cvat_rotation_turns_the_box():
    turned = "<attribute><name>rotation</name><value>90.0</value></attribute>"
    truth = truth_of(annotation(voc_object(extra=f"<attributes>{turned}</attributes>")))
    assert truth.objects.corners.tolist() == [[0, 30, 60, 70]]


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("UTF-8", "utf-16"), ("latin1", "latin1")],
)
def test_encodings(declared, encoding):
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n{annotation(voc_object("élan"))}'
    assert truth_of(text.encode(encoding)).classes.names == ["élan"]


def entity_bomb():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    return f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{entities}]>{annotation(voc_object("&e12;"))}'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (entity_bomb(), "declares the XML entity 'e0'"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "b.txt">]><annotation>&e;</annotation>', "XML entity"),
        (annotation(voc_object())[:-9], "is not valid XML"),
        (annotation(voc_object(), voc_object(box=(1, "2,5", 3, 4))), "object 2: <ymin> is '2,5'"),
        (annotation(voc_object(box=(1, 2, 3))), "<ymax> is missing"),
        (annotation(voc_object(box=(1, 2, 3, 1e12))), "beyond"),
        (annotation(voc_object("")), "no <name>"),
        (annotation(voc_object(extra="<difficult>2</difficult>")), "not 0 or 1"),
        ("<project/>", "not Pascal VOC"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(cli, text, message):
    save("gt/a.xml", annotation().encode())
    save("gt/b.xml", text.encode())
    finished = cli("match", "--gt", "gt", "--dt", found([1, 1, 5, 5]))
    assert finished.code == 1 and "b.xml" in finished.err and message in finished.err


def test_an_empty_file_is_named(cli):
    save("gt/a.xml", b"")
    assert "a.xml is not valid XML" in cli("match", "--gt", "gt", "--dt", found([1, 1, 5, 5])).err


def test_xml_is_refused_as_detections(cli, margin_file):
    truth_of(annotation(voc_object()))
    assert "no scores" in cli("match", "--gt", "gt", "--dt", "gt").err
    assert "no scores" in cli("apply", "--margins", margin_file, "--dt", "gt/a.xml", "-o", "b").err


def test_a_large_folder_shows_progress_and_keeps_its_fields(monkeypatch, capsys):
    monkeypatch.setattr(voc_format, "_FILES_PER_BATCH", 2)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for number in range(9):
        objects = [voc_object(extra=f"<pose>p{number}</pose>")] if number > 1 else []
        save(f"gt/Annotations/{number}.xml", annotation(*objects).encode())
    truth = read_truth("gt", ReadingSettings(), frozenset({"pose"}))
    assert "Reading 9 XML files" in capsys.readouterr().err
    poses = [truth.file.listing.tags[tag]["pose"] for tag in truth.objects.tag]
    assert poses == [f"p{truth.images.names[image]}" for image in truth.objects.image]
    assert len(poses) == 7


def test_split_copies_each_file_unchanged_into_one_part():
    for number in range(8):
        text = annotation(voc_object(box=(1 + 60 * number, 1, 50 + 60 * number, 50)))
        save(f"gt/Annotations/{number}.XML", f"<!-- mine -->{text}".encode())
    result = cpb.split("gt", found([0, 0, 50, 50], image="0.jpg"), "parts")
    copies = [p for part in (result.calibration, result.test) for p in Path(part.gt).glob("*/*")]
    assert sorted(path.name for path in copies) == [f"{number}.XML" for number in range(8)]
    assert all(p.read_bytes() == Path("gt/Annotations", p.name).read_bytes() for p in copies)
