# cpb's defaults. Copy this file, change what you need, and pass it with --config.
# One file serves every command. A flag beats the file. docs/commands.md lists every key.

# Matching
# score_threshold: 0.5   # unset: 0.5, or chosen from the data at levels image, recall and pixel
iou: 0.5
matcher: hungarian       # or greedy, COCO's rule
# classes: [car, pedestrian]
# merge:
#   pedestrian: [pedestrian, rider]

# The guarantee
alpha: 0.1               # coverage is at least 1 - alpha
level: box               # or coordinate; image, recall and pixel also count missed objects
method: adaptive         # or additive (pixels), multiplicative (shares of the box's size)
# correction: bonferroni # or max; for additive and multiplicative at level box
beta: 0.25               # the share of an image's objects that may stay uncovered
# unit: image            # unset: video or scene if there are any, else image
# by: size               # or class: separate margins for each group
size_bands: [32, 96]     # predicted heights, in pixels
# delta: 0.05            # hold for 95% of calibration sets, not only on average
inner: false             # also give a box that lies inside the object
clip: false              # keep boxes inside the image
# scores: isotonic       # or platt: recalibrate confidence scores too
seed: 0
