"""Load and match with hotcoco, at one IoU threshold and one area range."""

import sys

from hotcoco import COCO, COCOeval

truth = COCO(sys.argv[1])
run = COCOeval(truth, truth.load_res(sys.argv[2]), "bbox")
run.params.iou_thrs = [0.5]
run.params.area_rng = [[0, 1e10]]
run.params.area_rng_lbl = ["all"]
run.evaluate()
