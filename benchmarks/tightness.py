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

SETS = ["bdd100k_val", "coco_val2017", "voc2007", "widerface", "kaist"]
UNSEEN = ["kaist/dets_mlpd", "kitti_tracking"]  # no constant of the model was chosen on these


def trials(name):
    found = match(load(*files(name), Settings(), 0.5), 0.5, "hungarian").found
    edges = np.unique(np.quantile(heights(found.corners), [0.2, 0.4, 0.6, 0.8, 0.9]))
    options = {"alphas": 0.1, "size_bands": edges, "correction": "bonferroni"}
    # The paper takes each box as a unit, which gives its methods their smallest margins.
    paper = compare(*files(name), methods="additive,multiplicative", unit="box", **options)
    ours = compare(*files(name), methods="adaptive", unit="image", **options)
    return {trial.method: trial for trial in ours.trials + paper.trials}


rows, ratios = [], {}
for name in SETS + UNSEEN:
    by_method = trials(name)
    area = {method: trial.means["excess_area"] for method, trial in by_method.items()}
    ratios[name] = {method: area[method] / area["additive"] for method in area}
    row = [name, share(by_method["adaptive"].means["box"]), decimal(ratios[name]["adaptive"], 3)]
    for method, trial in by_method.items():
        row += [share(area[method]), share(trial.worst_band_coverage)]
    rows.append(row)
columns = [heading for method in by_method for heading in (f"{method}: area", "worst band")]
print_table("Alpha 0.1, means over 100 splits", ["set", "coverage", "ratio", *columns], rows)
for method in ("adaptive", "multiplicative"):
    mean = geometric_mean(ratios[name][method] for name in SETS)
    print(f"{method}: {mean:.3f} of the additive excess area (geometric mean, first five sets)")
