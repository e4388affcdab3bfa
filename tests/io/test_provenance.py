"""The hash of a YOLO project follows its labels."""

from pathlib import Path

import pytest
from PIL import Image

from cpb.io.provenance import recording_provenance
from tests.helpers import save, street


@pytest.mark.parametrize("given", ["data.yaml", ".", "images/val", "labels/val"])
def test_the_hash_changes_with_a_label_and_not_with_the_folder(given):
    def inputs_of(folder, width):
        save(f"{folder}/data.yaml", b"val: images/val\nnames: [car]\n")
        save(f"{folder}/labels/val/a.txt", f"0 0.5 0.5 {width} 0.2\n".encode())
        Path(folder, "images/val").mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(f"{folder}/images/val/a.png")
        with recording_provenance({"ground truth": Path(folder, given)}, street(0, 1)) as recorded:
            return [one.sha256 for one in recorded(0.5).inputs]

    assert inputs_of("first", 0.2) == inputs_of("copy", 0.2) != inputs_of("edited", 0.3)
