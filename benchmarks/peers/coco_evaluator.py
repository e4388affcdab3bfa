"""Do with hotcoco or ultrafast-pycocotools what `cpb match` or `cpb evaluate --ap` does.

Usage: python coco_evaluator.py LIBRARY match|ap GT DT [--check]

Like cpb, it takes every detection, with one area range and no cap. The last line of output is
the AP or, with --check, the number of pairs. Counting them is extra work, which is not timed.
"""

import json
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

library, work, gt, dt, *check = sys.argv[1:]
peer = import_module(library)
truth = peer.COCO(gt)
run = peer.COCOeval(truth, truth.loadRes(dt), "bbox")
run.params.areaRng, run.params.areaRngLbl, run.params.maxDets = [[0, 1e10]], ["all"], [10**6]
if work == "match":
    run.params.iouThrs = [0.5]
run.evaluate()

if work == "ap":
    run.accumulate()
    precision = np.asarray(run.eval["precision"])
    print(json.dumps(precision[precision >= 0].mean()))
elif check:
    run.accumulate()
    annotations = json.loads(Path(gt).read_bytes())["annotations"]
    labels = [one["category_id"] for one in annotations if not one["iscrowd"]]
    # Both libraries give the recall of each class, which is its pairs over its objects.
    objects = np.bincount(labels, minlength=max(run.params.catIds) + 1)[run.params.catIds]
    print(round(np.ravel(run.eval["recall"]) @ objects))
