"""How often the gate, the slice marks and `drift` fire, rightly and wrongly."""

from dataclasses import replace

import numpy as np

from benchmarks.real_data import files, print_table
from cpb.conformal.calibration import calibrate_margins
from cpb.evaluation.claim import units_of_test_set
from cpb.evaluation.drift import find_drift
from cpb.evaluation.result import evaluate_coverage, find_coverage
from cpb.evaluation.verdict import FAILING
from cpb.io.joining.loading import load
from cpb.matching.scenes import find_units
from cpb.render.blocks import share, whole
from cpb.settings.combined import Settings
from cpb.support.errors import UnsupportedError
from cpb.support.parallel import in_processes

SPLITS = 200


def read(name):
    return load(*files(name), Settings(), 0.5)


def alarms(calibration, test, settings, claimed_alpha=None):
    """The gate's failing and confirming, marks on any slice and on the tallest band, and drift."""
    margins = calibrate_margins(calibration, settings)
    settings = replace(margins.settings, alpha=claimed_alpha or settings.alpha)
    margins.settings = settings
    coverage, units = (
        find_coverage(test, settings, margins),
        units_of_test_set(test, settings, margins),
    )
    result = evaluate_coverage(test, coverage, units, settings, margins)
    marks = [one.coverage.below_target for some in result.slices.values() for one in some]
    # A part keeps the whole table of images, so the detection rate is left out here.
    drifted = find_drift(margins, test.detections, test.images, None, test.left_out).drifted
    return result.verdict in FAILING, result.verdict == "consistent", any(marks), marks[-1], drifted


def over_splits(title, data, settings, claimed_alpha=None, other=None):
    """`other` supplies the test half, if it is not to come from `data` as well."""
    units = find_units(data.images, data.objects, settings.unit)

    def one(seed):
        half = units.draw(np.arange(len(data.images)), 0.5, np.random.default_rng([7, seed]))
        test = (other or data).on_images(~half)
        try:
            return alarms(data.on_images(half), test, settings, claimed_alpha)
        except UnsupportedError:
            return None

    done = [found for found in in_processes(one, range(SPLITS)) if found]
    return [title, whole(len(done)), *map(share, np.mean(done, axis=0).tolist())]


by_image = Settings(unit="image")
faces, voc, kaist = read("widerface"), read("voc2007"), read("kaist")
is_kept = np.random.default_rng(0).random(len(voc.detections)) < 0.8
thinned = replace(voc, detections=voc.detections[is_kept])
night = np.array(kaist.images.field("timeofday")) == "night"
rows = [
    over_splits("honest: widerface", faces, by_image),
    over_splits("honest: voc2007", voc, by_image),
    over_splits("honest: kaist", kaist, by_image),
    over_splits(
        "honest: kitti_tracking by video, alpha 0.25", read("kitti_tracking"), Settings(alpha=0.25)
    ),
    over_splits("honest: projects/ppe by scene", read("projects/ppe"), Settings()),
    over_splits("voc2007, 5 points under target", voc, replace(by_image, alpha=0.15), 0.1),
    over_splits("voc2007, a fifth of the detections gone", voc, by_image, other=thinned),
    over_splits("widerface, the paper's margins", faces, Settings(unit="box", method="additive")),
    over_splits(
        "kaist, day to night", kaist.on_images(~night), by_image, other=kaist.on_images(night)
    ),
    over_splits(
        "kaist, night to day", kaist.on_images(night), by_image, other=kaist.on_images(~night)
    ),
    over_splits("kaist, one detector to the other", kaist, by_image, other=read("kaist/dets_mlpd")),
]
columns = [
    "case",
    "splits",
    "gate fails",
    "consistent",
    "any slice marked",
    "tallest marked",
    "drift",
]
print_table("Share of splits in which each fires", columns, rows)
