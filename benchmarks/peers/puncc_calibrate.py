"""Calibrate with puncc, with the glue that a user has to write: read, group and match."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from deel.puncc.api.prediction import IdPredictor
from deel.puncc.api.utils import hungarian_assignment
from deel.puncc.object_detection import SplitBoxWise


def grouped(records):
    groups = defaultdict(list)
    for record in records:
        x, y, width, height = record["bbox"]
        groups[record["image_id"], record["category_id"]].append([x, y, x + width, y + height])
    return groups


truth, detections = (json.loads(Path(name).read_bytes()) for name in sys.argv[1:])
true = grouped(a for a in truth["annotations"] if not a["iscrowd"])
found = grouped(d for d in detections if d["score"] >= 0.5)
pairs = [
    hungarian_assignment(np.array(boxes), np.array(true[key]))
    for key, boxes in found.items()
    if key in true
]
predicted, labelled = (np.concatenate([p[side] for p in pairs if len(p[0])]) for side in (0, 1))
predictor = SplitBoxWise(IdPredictor(), method="additive", train=False)
predictor.fit(X_calib=predicted, y_calib=labelled)
print(predictor.predict(predicted[:1], alpha=0.1))
