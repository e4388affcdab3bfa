from typing import Any

from msgspec.structs import asdict, replace

from cpb import files
from cpb.config import resolve
from cpb.files import PathLike
from cpb.inputs.loading import load
from cpb.matching import file, matches
from cpb.settings import MATCHING


class MatchResult(matches.Counts):
    classes: dict[str, matches.Counts]
    images: int
    settings: dict[str, Any]
    left_out: dict[str, int]


def match(
    gt: PathLike,
    dt: PathLike,
    output: PathLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> MatchResult:
    """Pair detections with true objects, and write the matches file if `output` is given."""
    settings, _ = resolve("match", options, config)
    settings = replace(settings, score_threshold=settings.threshold)
    files.protect([gt, dt, config, settings.dt_index], output)
    data = load(gt, dt, settings, settings.threshold)
    found = matches.match(data, settings.iou, settings.matcher)
    if output is not None:
        file.save(found, settings, output)
    return MatchResult(
        **asdict(found.counts()),
        classes=found.counts_by_class(),
        images=len(data.images),
        settings=settings.only(MATCHING),
        left_out=dict(data.left_out),
    )
