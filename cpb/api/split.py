import math
from collections import Counter
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

import cpb.render.files  # noqa: F401 (says how the result is shown)
from cpb.data.boxes import is_empty
from cpb.data.keys import ImageKey
from cpb.io.joining.loading import check, join, open_truth
from cpb.io.json.subsets import subset
from cpb.io.json.writing import mirror
from cpb.io.parts import Part, SplitResult
from cpb.io.sources import is_zip
from cpb.matching.scenes import find_units
from cpb.settings.config import resolve
from cpb.support import files
from cpb.support.errors import UnsupportedError, UsageError
from cpb.support.paths import PathLike
from cpb.support.text import counted


def split(
    gt: PathLike, dt: PathLike, output: PathLike, *, config: PathLike | None = None, **options: Any
) -> SplitResult:
    """Write calibration and test files into the folder `output`, never cutting through a unit."""
    settings, _ = resolve("split", options, config)
    sources = {"gt": Path(gt), "dt": Path(dt)}
    targets = {
        (part, role): _target(Path(output), f"{part}_{role}", source)
        for part in ("calibration", "test")
        for role, source in sources.items()
    }
    files.protect_all([gt, dt, config, settings.dt_index], targets.values())
    joined = join(open_truth(gt, settings), dt, settings, -math.inf)
    joined.file.convention.check_box_format(settings.box_format, joined.file.label)
    truth, listing = joined.truth, joined.file.listing
    found = check(joined, settings, joined.index.classes(truth.classes()))
    objects = truth.objects[(truth.objects.image >= 0) & ~is_empty(truth.objects.corners)]
    units, every = find_units(truth.images, objects, settings.unit), np.arange(len(truth.images))
    random = np.random.default_rng([settings.seed, 2])
    calibration = units.draw(every, settings.calibration_share, random)
    if calibration.all() or not calibration.any():
        raise UnsupportedError(
            f"{gt} has {counted(units.count, units.noun)}, too few to split at "
            f"a share of {settings.calibration_share:g}. Label more, or use --unit image "
            "to test on more images of these same ones."
        )
    parts = []
    for name, chosen in (("calibration", calibration), ("test", ~calibration)):
        chosen = np.append(chosen, False)  # for -1, an image that the truth does not list
        keys: dict[str, set[ImageKey]] = {
            "gt": {image.key for image in compress(truth.file.listing.images, chosen)},
            "dt": set(compress(listing.image_keys, chosen[joined.image_of_key])),
        }
        for role, source in sources.items():
            mirror(source, targets[name, role], partial(subset, images=keys[role]))
        parts.append(
            Part(
                *(str(targets[name, "gt"]), str(targets[name, "dt"])),
                units=len(np.unique(units.of_image[chosen[:-1]])),
                images=int(chosen.sum()),
                objects=int(chosen[truth.objects.image].sum()),
                detections=int(chosen[found].sum()),
            )
        )
    left_out = Counter(
        on_unlisted_images=int((found < 0).sum()),
        objects_on_unlisted_images=sum(
            int((b.image < 0).sum()) for b in (truth.objects, truth.regions)
        ),
    )
    return SplitResult(
        "image" if units.name == "box" else units.noun, parts[0], parts[1], dict(+left_out)
    )


def _target(folder: Path, stem: str, source: Path) -> Path:
    if source.is_dir():
        if (folder / stem).exists():  # files of an earlier split would end up in both parts
            raise UsageError(
                f"{folder / stem} exists. Remove it, or choose another folder with -o."
            )
        return folder / stem
    if source.exists() and not source.is_file():
        raise UsageError(
            f"{source} is a pipe, and split reads its inputs twice. Save it to a file."
        )
    name = source.name.lower()
    suffix = ".jsonl" if name.removesuffix(".gz").endswith((".jsonl", ".ndjson")) else ".json"
    return folder / (stem + (".zip" if is_zip(source) else suffix + ".gz" * name.endswith(".gz")))
