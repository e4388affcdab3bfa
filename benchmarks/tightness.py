"""How large each method's boxes are, and how evenly they cover, on real detections."""

from statistics import geometric_mean

import numpy as np

from benchmarks.real_data import files, print_table
from cpb.api.compare import compare
from cpb.data.boxes import heights
from cpb.io.joining.loading import load
from cpb.matching.matches import match
from cpb.render.blocks import decimal, share
from cpb.settings.combined import Settings

LARGE = ["bdd100k_val", "coco_val2017", "voc2007", "widerface", "kaist"]
PROJECTS = [f"projects/{name}" for name in ("ppe", "dashcam", "signs", "space")]
UNSEEN = ["kaist/dets_mlpd", "kitti_tracking"]  # no constant of the model was chosen on these


def trials(name, alpha, most_images):
    data = load(*files(name), Settings(), 0.5)
    found = match(data, 0.5, "hungarian").found
    options = {
        "alphas": alpha,
        "size_bands": np.unique(np.quantile(heights(found.corners), [0.2, 0.4, 0.6, 0.8, 0.9])),
        "calibration_share": min(most_images / len(data.images), 0.5),
        "splits": 50,
    }
    # The paper takes each box as a unit, which gives its method its smallest margins.
    paper = compare(
        *files(name), methods="additive", correction="bonferroni", unit="box", **options
    )
    ours = compare(*files(name), methods="adaptive", unit="image", **options)
    return [next(t for t in one.trials if t.level == "box") for one in (ours, paper)]


def print_sets(title, tuned_on, unseen=(), alpha=0.1, most_images=np.inf):
    rows, ratios = [], []
    for name in [*tuned_on, *unseen]:
        both = trials(name, alpha, most_images)
        ratios.append(both[0].means["excess_area"] / both[1].means["excess_area"])
        rows.append([name, share(both[0].means["box"]), decimal(ratios[-1], 3)])
        for trial in both:
            rows[-1] += [share(trial.means["excess_area"]), share(trial.worst_band_coverage)]
    columns = ["set", "coverage", "ratio", "area", "worst band", "additive: area", "worst band"]
    print_table(title, columns, rows)
    print(f"Geometric mean of the first {len(tuned_on)} ratios: ", end="")
    print(f"{geometric_mean(ratios[: len(tuned_on)]):.3f}\n", flush=True)


print_sets("Alpha 0.1, on half of the images", LARGE, UNSEEN)
print_sets("Alpha 0.1, on at most 200 images", PROJECTS + LARGE[:4], UNSEEN, most_images=200)
print_sets("Alpha 0.01, on half of the images", LARGE[:4], alpha=0.01)
