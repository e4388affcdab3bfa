"""What a margin file was made from, for people."""

from cpb.conformal.margins import Margins
from cpb.conformal.pictures import PictureSizes
from cpb.render.blocks import Block, Cell, Table
from cpb.support.text import counted, listed


def provenance_blocks(margins: Margins) -> list[Block]:
    provenance = margins.provenance
    classes = f"Classes: {listed(margins.classes.names, 20)}."
    if provenance is None:
        return [
            "This file is from format version 1, which did not record its inputs. "
            f"{_sizes_note(margins.rule.picture_sizes)} {classes}"
        ]
    rows: list[list[Cell]] = [
        [one.role, one.name or "(in memory, or a pipe)", one.sha256 or "-"]
        for one in provenance.inputs
    ]
    return [
        f"Calibrated by cpb {provenance.cpb_version} on {counted(provenance.images, 'image')}, "
        f"with {counted(provenance.objects, 'object')} and "
        f"{counted(provenance.detections, 'detection')} at a score of "
        f"{margins.settings.threshold:g} or more. "
        f"{_sizes_note(provenance.picture_sizes)} {classes}",
        Table("The calibration's inputs", ["", "name", "SHA-256"], rows),
    ]


def _sizes_note(sizes: PictureSizes | None) -> str:
    if sizes is None:
        return "The pictures' sizes are not recorded."
    (least_width, least_height), (width, height) = sizes.smallest, sizes.largest
    if sizes.smallest == sizes.largest:
        return f"The pictures were {width:g}x{height:g} px."
    return (
        f"The pictures were {least_width:g} to {width:g} px wide, and {least_height:g} to "
        f"{height:g} px high."
    )
