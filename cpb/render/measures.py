"""Plain words for each measure of coverage."""

from cpb.data.boxes import SIDES
from cpb.evaluation.result import Evaluation
from cpb.render.blocks import Label
from cpb.render.margins import SIDE_WORDS, unit_noun
from cpb.support.text import percent, plural

_WORDS = {
    **{
        side: f"detected objects inside their box on the {word} ({side})"
        for side, word in zip(SIDES, SIDE_WORDS)
    },
    "box": "detected objects wholly inside their box",
    "label": "detected objects whose true class is in their label set",
    "box_and_label": "detected objects inside their box and in their label set",
    "inner": "detected objects that contain their inner box",
    "both": "detected objects between their inner and outer box",
    "objects": "all objects covered, missed ones included",
    "image": "images with at least {most} of their objects covered",
    "recall": "an image's objects covered, on average",
    "pixel": "an object's area covered, on average",
    "detected": "all objects detected",
}


def measure_label(name: str, beta: float) -> Label:
    return Label(_WORDS.get(name, name).format(most=percent(1 - beta)), name)


def promised_words(name: str, result: Evaluation) -> str:
    """What the promised figure is a share of."""
    words, guarantee = measure_label(name, result.beta), result.guarantee
    if guarantee is None or guarantee.chance is None:
        return words
    target = percent(result.coverage[name].target or 0)
    return f"{plural(unit_noun(guarantee))} that reach {target} ({words})"
