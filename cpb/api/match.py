from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

import cpb.render.matches  # noqa: F401 (says how the result is shown)
from cpb.io import matches_file as file
from cpb.io.inputs import Input, path_of
from cpb.io.joining.loading import load
from cpb.matching import matches
from cpb.matching.matches import MatchResult
from cpb.settings.commands import MATCHING
from cpb.settings.config import resolve
from cpb.support import files
from cpb.support.paths import PathLike


def match(
    gt: Input,
    dt: Input,
    output: PathLike | None = None,
    *,
    config: PathLike | None = None,
    **options: Any,
) -> MatchResult:
    """Pair detections with true objects, and write the matches file if `output` is given."""
    settings, _ = resolve("match", options, config)
    settings = replace(settings, score_threshold=settings.threshold)
    files.protect([path_of(gt), path_of(dt), config, settings.dt_index], output)
    data = load(gt, dt, settings, settings.threshold)
    found = matches.match(data, settings.iou, settings.matcher)
    if output is not None:
        file.save(found, settings, output)
    return MatchResult(
        **asdict(found.counts()),
        confusions=found.confusions(settings.iou),
        classes=found.counts_by_class(),
        images=len(data.images),
        settings=settings.only(MATCHING),
        left_out=dict(data.left_out),
    )
