"""What `cpb apply` does with fixed margins, as a plain json-and-NumPy script."""

import json
import sys
from pathlib import Path

import numpy as np

kept = [d for d in json.loads(Path(sys.argv[1]).read_bytes()) if d["score"] >= 0.5]
boxes = (np.array([d["bbox"] for d in kept]) + np.array([-5, -5, 10, 10])).round(2)
for detection, box in zip(kept, boxes.tolist()):
    detection["bbox_original"], detection["bbox"] = detection["bbox"], box
Path(sys.argv[2]).write_text(json.dumps(kept))
