"""How much of the picture levels image and recall flag, against the paper's rule."""

from benchmarks.real_data import files, print_table
from cpb.api.compare import compare
from cpb.render.blocks import decimal, share


def trial(name, **options):
    return compare(*files(name), alphas=0.2, unit="image", splits=40, **options).trials[0]


rows = []
for name in ("kaist", "kaist/dets_mlpd", "voc2007", "widerface"):
    paper = trial(name, level="image", methods="additive", score_threshold=0.1)
    image, recall = (trial(name, level=level, methods="adaptive") for level in ("image", "recall"))
    flagged = [one.means["flagged_share"] for one in (paper, image, recall)]
    row = [name, share(flagged[0]), share(flagged[1]), decimal(flagged[1] / flagged[0], 2)]
    row += [share(image.coverage.mean), decimal(image.means["boxes_per_image"], 1)]
    rows.append([*row, share(flagged[2]), share(recall.coverage.mean)])
columns = ["set", "paper: flagged", "image: flagged", "ratio", "coverage", "boxes an image"]
print_table("Alpha 0.2, means over 40 splits", [*columns, "recall: flagged", "coverage"], rows)
