"""Coverage on a new drive, with fixed margins and with updates from late labels.

Each KITTI video is left out of the calibration in turn. Every tenth frame of it is labelled, and
reaches `cpb.update` 30 frames later. Coverage is over all its frames, as they were enlarged.
"""

import json
from collections import defaultdict

import numpy as np
from real_data import files, print_table

import cpb
from cpb.conformal.coverage import Coverage
from cpb.io.joining.loading import load
from cpb.matching.labelled import Labelled
from cpb.render.blocks import decimal, whole

LABELLED_EVERY, DELAY = 10, 30


def by_image(records):
    grouped = defaultdict(list)
    for record in records:
        grouped[record["image_id"]].append(record)
    return grouped


class Recording:
    def __init__(self, gt, dt):
        self._truth = json.loads(gt.read_text())
        self._objects = by_image(self._truth["annotations"])
        self._detections = by_image(d for d in json.loads(dt.read_text()) if d["score"] >= 0.5)
        self.frames = sorted(self._truth["images"], key=lambda i: (i["sequence"], i["frame"]))

    def part(self, frames):
        """The truth and the detections of some frames."""
        objects = [one for frame in frames for one in self._objects[frame["id"]]]
        found = [one for frame in frames for one in self._detections[frame["id"]]]
        return self._truth | {"images": frames, "annotations": objects}, found


def follow(recording, frames, margins):
    """For each pair: whether it is covered with fixed margins, and with updated ones."""
    settings = margins.settings
    drive = Labelled(load(*recording.part(frames), settings, settings.threshold), settings)
    fixed = Coverage(drive, margins.rule, settings.beta).pairs["box"]
    updated = fixed.copy()
    for now in range(DELAY, len(frames), LABELLED_EVERY):
        truth, found = recording.part([frames[now - DELAY]])
        if found and not all(one["iscrowd"] for one in truth["annotations"]):
            margins = cpb.update(margins, truth, found)
            later = drive.matches.found.image >= now
            updated[later] = Coverage(drive, margins.rule, settings.beta).pairs["box"][later]
    return fixed, updated


def main():
    recording = Recording(*files("kitti_tracking"))
    videos = sorted({frame["sequence"] for frame in recording.frames})
    rows = []
    for unit in ("video", "image"):
        results = []
        for video in videos:
            others = [frame for frame in recording.frames if frame["sequence"] != video]
            own = [frame for frame in recording.frames if frame["sequence"] == video]
            margins = cpb.calibrate(*recording.part(others), unit=unit, score_threshold=0.5)
            results.append(follow(recording, own, margins))
        for name, covered in zip(("fixed", "updated"), zip(*results)):
            shares = np.array([one.mean() for one in covered])
            figures = (decimal(value, 3) for value in (shares.min(), shares.mean()))
            rows.append([f"--unit {unit}, {name}", *figures, whole(int((shares < 0.88).sum()))])
    columns = ["margins", "worst video", "mean over videos", "videos under 0.88"]
    print_table(
        f"Coverage on each of {len(videos)} KITTI videos, for a target of 0.9", columns, rows
    )


if __name__ == "__main__":
    main()
