"""What counts as one independent draw: a box, an image, a video or any image field."""

from dataclasses import dataclass

import numpy as np

from cpb.arrays import looked_up, marked
from cpb.boxes import Ints, Mask
from cpb.errors import DataError
from cpb.images import Images
from cpb.settings import Settings
from cpb.text import folded, listed


@dataclass(frozen=True)
class Units:
    name: str
    images: Images
    of_image: Ints
    labels: list[str]  # the names of the videos or field values, which are the first units

    @classmethod
    def of(cls, images: Images, unit: str | None) -> "Units":
        name = folded(unit) if unit else "video" if any(images.videos) else "image"
        if name in ("box", "image"):
            return cls(name, images, np.arange(len(images)), [])
        values = images.field(name)
        if values is None:
            choices = ["box", "image", *(["video"] * any(images.videos)), *images.field_names()]
            raise DataError(
                f"--unit {unit}: no image of the truth has that field. "
                f"Choose from: {listed(choices, 20)}."
            )
        labels = sorted({value for value in values if value is not None})
        numbers: dict[str | None, int] = {label: at for at, label in enumerate(labels)}
        of_image = looked_up(numbers | {None: -1}, values)
        if (alone := of_image < 0).any():  # an image without a value is a unit by itself
            of_image[alone] = len(labels) + images.ranks[alone]
        return cls(name, images, of_image, labels)

    def as_in(self, settings: Settings) -> "Units":
        """The units of the same images under settings that may name another."""
        same = settings.unit is None or folded(settings.unit) == self.name
        return self if same else Units.of(self.images, settings.unit)

    @property
    def noun(self) -> str:
        return self.name if self.name in ("box", "image", "video") else f"{self.name} group"

    def of_boxes(self, image: Ints) -> Ints:
        """The unit of each box, given its image."""
        return np.arange(len(image)) if self.name == "box" else self.of_image[image]

    def in_fixed_order(self) -> Ints:
        """Like `of_image`, with numbers that do not depend on the order of the file."""
        return self.of_image if self.labels else self.images.ranks

    def drawn(self, among: Ints, share: float, random: np.random.Generator) -> Mask:
        """A mask of whole images: a random `share` of the units that hold the images `among`."""
        unit = self.in_fixed_order()
        count = int(unit.max()) + 1
        present = np.flatnonzero(marked(unit[among], count))
        chosen = random.permutation(present)[: round(share * len(present))]
        return marked(chosen, count)[unit]
