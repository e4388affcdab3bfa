import math
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

import cpb.render.files  # noqa: F401 (says how the result is shown)
from cpb.data.boxes import is_empty
from cpb.data.keys import FullImageKey, ImageKey
from cpb.io.inputs import Input, path_of
from cpb.io.joining.loading import join_detections, open_truth, refuse_misreading
from cpb.io.parts import Part, SplitResult, Splittable
from cpb.matching.scenes import find_units
from cpb.settings.config import resolve
from cpb.support import files
from cpb.support.errors import UnsupportedError
from cpb.support.paths import PathLike
from cpb.support.text import counted


def split(
    gt: Input, dt: Input, output: PathLike, *, config: PathLike | None = None, **options: Any
) -> SplitResult:
    """Write calibration and test files into the folder `output`, never cutting through a unit."""
    settings, _ = resolve("split", options, config)
    inputs = {"gt": Splittable(gt, is_truth=True), "dt": Splittable(dt, is_truth=False)}
    targets = {
        (part, role): given.target(Path(output), f"{part}_{role}")
        for part in ("calibration", "test")
        for role, given in inputs.items()
    }
    files.protect_all([path_of(gt), path_of(dt), config, settings.dt_index], targets.values())
    pair = join_detections(open_truth(gt, settings), dt, settings, -math.inf)
    pair.file.convention.check_box_format(settings.box_format, pair.file.label)
    truth, listing = pair.truth, pair.file.listing
    refuse_misreading(pair, settings, pair.with_detector_ids(truth.classes))
    objects = truth.objects[(truth.objects.image >= 0) & ~is_empty(truth.objects.corners)]
    units, every = find_units(truth.images, objects, settings.unit), np.arange(len(truth.images))
    random = np.random.default_rng([settings.seed, 2])
    calibration = units.draw(every, settings.calibration_share, random)
    if calibration.all() or not calibration.any():
        raise UnsupportedError(
            f"{truth.file.label} has {counted(units.count, units.noun)}, too few to split at "
            f"a share of {settings.calibration_share:g}. Label more, or use --unit image "
            "to test on more images of these same ones."
        )
    parts, true_keys = [], [image.key for image in truth.file.listing.images]
    for name, chosen in (("calibration", calibration), ("test", ~calibration)):
        chosen = np.append(chosen, False)  # for -1, an image that the truth does not list
        keys: dict[str, dict[ImageKey, FullImageKey]] = {
            "gt": {key: key for key in compress(true_keys, chosen)},
            "dt": {
                key: true_keys[image]
                for key, image in zip(listing.image_keys, pair.image_of_key.tolist())
                if chosen[image]
            },
        }
        gt_part, dt_part = (
            str(given.write_subset(targets[name, role], keys[role], settings))
            for role, given in inputs.items()
        )
        parts.append(
            Part(
                gt_part,
                dt_part,
                units=len(np.unique(units.of_image[chosen[:-1]])),
                images=int(chosen.sum()),
                objects=int(chosen[truth.objects.image].sum()),
                detections=int(chosen[pair.image].sum()),
            )
        )
    left_out = Counter(
        on_unlisted_images=int((pair.image < 0).sum()),
        objects_on_unlisted_images=sum(
            int((b.image < 0).sum()) for b in (truth.objects, truth.regions)
        ),
    )
    return SplitResult(
        "image" if units.name == "box" else units.noun, parts[0], parts[1], dict(+left_out)
    )
