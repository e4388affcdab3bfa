"""How a detections file is to be read."""

from dataclasses import dataclass
from typing import Literal

from cpb.settings.field import Positive, setting

BoxFormat = Literal["xywh", "xyxy", "cxcywh", "yxyx", "yxhw"]


@dataclass(frozen=True, kw_only=True)
class ReadingSettings:
    box_format: BoxFormat | None = setting(
        None, "ORDER", "The detections' bbox: xywh (COCO's), xyxy, cxcywh, yxyx or yxhw."
    )
    normalised: bool = setting(
        False, None, "The detections' coordinates are shares of the image's size."
    )
    class_offset: int | None = setting(None, "N", "Add N to the detections' class ids.")
    dt_classes: tuple[str, ...] = setting(
        (), "NAMES", "Name the detector's class ids: coco, coco80, or a,b,c from id 0."
    )
    dt_index: str | None = setting(
        None, "FILE", "A COCO file with the images and classes that the detections refer to."
    )
    image_ids: Literal["ids", "stems"] | None = setting(
        None, "NAME", "What the detections' image ids are, if both fit: ids or (file) stems."
    )
    image_size: tuple[Positive, Positive] | None = setting(
        None, "WxH", "The size of images whose files give none, as in 1280x720."
    )

    def for_truth(self) -> "ReadingSettings":
        """The settings that concern the ground truth too. The rest describe the detections."""
        return ReadingSettings(image_size=self.image_size)
