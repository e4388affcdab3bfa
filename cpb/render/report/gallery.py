"""Truth, detections and conformal boxes, drawn on photographs or on blank frames."""

from typing import NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from cpb.conformal.coverage import Coverage
from cpb.evaluation.examples import WORST_PAIR, Example
from cpb.render.report.drawing import SKY, YELLOW, Drawing
from cpb.render.report.photographs import Photographs
from cpb.support.arrays import Floats
from cpb.support.text import counted

_ASPECT, _BLANK = 4 / 3, "#3a3f45"


class Line(NamedTuple):
    meaning: str
    colour: str
    width: float
    dashes: tuple[float, ...] = ()


LINES = {
    "conformal": Line("conformal box", "#2fe0a8", 1.9),
    "true": Line("true object", YELLOW, 1.1),
    "found": Line("detection", SKY, 1.1, (6, 1.5)),
    "missed": Line("missed object", "#ff8fd0", 1.7, (1, 1.3)),
    "false": Line("false detection", "#ff6b3d", 1.7, (3, 2.2)),
    "ignored": Line("ignore region, or a detection in one", "#c4c4c4", 0.7, (5, 2, 1, 2)),
}


def overlay(number: int, example: Example, coverage: Coverage, photos: Photographs) -> Drawing:
    matches, data, image = coverage.matches, coverage.matches.data, example.image
    objects, found = data.objects.image == image, data.detections.image == image
    regions = data.regions.corners[data.regions.image == image]
    boxes = {
        "ignored": np.vstack([regions, data.detections.corners[found & matches.ignored]]),
        "conformal": coverage.boxes.outer[found],
        "true": data.objects.corners[objects & ~matches.missed],
        "found": data.detections.corners[found & matches.paired],
        "missed": data.objects.corners[objects & matches.missed],
        "false": data.detections.corners[found & matches.spurious],
    }
    photo, size = photos.open(image), data.images.sizes[image]
    if np.isnan(size).any():
        size = np.array(photo[1]) if photo else 1.05 * np.vstack([*boxes.values()])[:, 2:].max(0)

    figure = Figure((4.4, 4.4 / _ASPECT), facecolor="#1d2023")
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    if photo:
        axes.imshow(photo[0], extent=(0, size[0], size[1], 0), aspect="auto")
    else:
        axes.fill([0, size[0], size[0], 0], [0, 0, size[1], size[1]], color=_BLANK)
    x0, y0, x1, y1 = _window(example.focus, size, bool(photo))
    axes.set(xlim=(x0, x1), ylim=(y1, y0))
    if example.kind == WORST_PAIR:
        axes.fill(example.focus[[0, 2, 2, 0]], example.focus[[1, 1, 3, 3]], color=YELLOW, alpha=0.2)
    thinning = 1 if objects.sum() < 40 else 0.55
    for kind, corners in boxes.items():
        line, outlines = LINES[kind], corners[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        width, style = line.width * thinning, (0, line.dashes) if line.dashes else "-"
        if photo:  # a dark edge keeps lines visible on any picture
            axes.add_collection(PolyCollection([*outlines], fc="none", ec="#0008", lw=width + 1))
        axes.add_collection(
            PolyCollection([*outlines], fc="none", ec=line.colour, lw=width, ls=style)
        )

    caption = (
        f"{example.kind}: {data.images.title(image)}. {int(coverage.objects[objects].sum()):,} of "
        f"{counted(int(objects.sum()), 'object')} covered; {len(boxes['missed']):,} missed, "
        f"{counted(len(boxes['false']), 'false detection')}."
    )
    if example.kind == WORST_PAIR:
        caption += " Its object is shaded."
    if x1 - x0 < size[0] or y1 - y0 < size[1]:
        caption += " Part of the picture is shown."
    name = f"example-{number:02}-{example.kind.lower().replace(' ', '-')}"
    return Drawing(name, figure, caption, is_picture=True)


def _window(focus: Floats, size: Floats, has_photo: bool) -> Floats:
    """A view of the focus with its surroundings, within the picture as far as it can be."""
    shape = np.array([_ASPECT, 1])
    around = 2.5 * ((focus[2:] - focus[:2]) / shape).max()
    border = 0.02 * size  # so that a line on the picture's edge shows
    size = size + 2 * border
    whole = (size / shape).max()
    extent = shape * np.clip(around, whole * (0.4 if has_photo else 0.2), whole)
    start = np.clip((focus[:2] + focus[2:] - extent) / 2 + border, 0, size - extent)
    start = np.where(extent > size, (size - extent) / 2, start) - border
    return np.concatenate([start, start + extent])
