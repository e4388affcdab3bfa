"""Guessing where a data set's annotations end never changes what is read."""

import json

import pytest

import cpb
from cpb.io.formats.json import document
from tests.helpers import changed, coco, save

TRUTH, FOUND = coco()
ANNOTATIONS = TRUTH["annotations"]
LAYOUTS = {
    "usual": TRUTH,
    "annotations first": {"annotations": ANNOTATIONS} | TRUTH,
    "a list of objects in the last one": TRUTH | {"annotations": changed(ANNOTATIONS, notes=[{}])},
    "image_id in a later list": TRUTH | {"captions": [{"image_id": 1, "bbox": [0, 0, 5, 5]}]},
    "a nested key of that name": {"old": {"annotations": ANNOTATIONS[:5]}} | TRUTH,
    "brackets in text": TRUTH | {"annotations": changed(ANNOTATIONS, note='}], "x": [{')},
}


@pytest.fixture
def guessing(monkeypatch):
    monkeypatch.setattr(document, "LEAST_BYTES_FOR_A_GUESS", 0)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_result_is_the_same(request, layout, indent):
    expected = cpb.match(TRUTH, FOUND)
    request.getfixturevalue("guessing")
    text = json.dumps(LAYOUTS[layout], indent=indent).encode()
    assert cpb.match(save("gt.json", text), FOUND) == expected


@pytest.mark.parametrize("layout", ["usual", "annotations first"])
def test_the_guess_hits_in_ordinary_files(guessing, layout):
    guess = document.guess_data_set("gt.json", json.dumps(LAYOUTS[layout]).encode())
    assert json.loads(b"[%b]" % guess.records.view) == ANNOTATIONS


def test_a_fault_is_named_as_without_a_guess(guessing):
    damaged = [*ANNOTATIONS[:2], ANNOTATIONS[2] | {"bbox": [1, 2]}, *ANNOTATIONS[3:]]
    with pytest.raises(cpb.DataError, match="record 3 of annotations"):
        cpb.match(save("gt.json", TRUTH | {"annotations": damaged}), FOUND)
