"""What goes into the exported rule, and what comes out. The fields' names are the graph's."""

from typing import NamedTuple

from cpb.support.arrays import Floats, Ints, Mask


class Inputs(NamedTuple):
    boxes: Floats  # corners
    scores: Floats
    classes: Ints  # the detector's ids
    image_sizes: Floats  # width and height; zeros where unknown


class Outputs(NamedTuple):
    conformal_boxes: Floats  # a row that is not kept holds its own box
    conformal_scores: Floats
    kept: Mask
    inner_boxes: Floats | None = None  # with --inner; NaN where there is none

    def by_name(self) -> dict[str, Floats | Mask]:
        return {name: values for name, values in self._asdict().items() if values is not None}
