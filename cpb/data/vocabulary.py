"""The class names that COCO and BDD100K define."""

from cpb.support.text import fold_name

BDD_TRACKED_CLASSES = (
    "pedestrian",
    "rider",
    "car",
    "truck",
    "bus",
    "train",
    "motorcycle",
    "bicycle",
)
BDD_CLASSES = (*BDD_TRACKED_CLASSES, "traffic light", "traffic sign")
BDD_REGIONS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
BDD_SYNONYMS = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle"}
BDD_RENAMES = BDD_SYNONYMS | {"van": "car", "caravan": "car"}

_COCO_NAMES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,"
    "backpack,umbrella,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,"
    "baseball glove,skateboard,surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,"
    "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,keyboard,cell phone,microwave,"
    "oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
_UNUSED_COCO_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_COCO_IDS = [id for id in range(1, 91) if id not in _UNUSED_COCO_IDS]

_PRESETS = {"coco": _COCO_IDS, "coco80": list(range(80))}


def plain_name(name: str) -> str:
    """A class's name without its letter case, or the spaces and punctuation typed after it."""
    return fold_name(name).rstrip(" .,;:\0") or fold_name(name)


def detector_classes(dt_classes: tuple[str, ...]) -> dict[str, str]:
    """The name of each class id, from `--dt-classes`: a preset, or names counted from 0."""
    preset = _PRESETS.get(",".join(dt_classes).lower())
    named = enumerate(dt_classes) if preset is None else zip(preset, _COCO_NAMES.split(","))
    return {str(id): name for id, name in named}
