# de Grancey et al. 2022, section 4.2: each side of a pedestrian's box, taken alone.
merge:
  pedestrian: [pedestrian, rider]
classes: [pedestrian]
score_threshold: 0.5
iou: 0.5
matcher: hungarian
alpha: 0.1
method: additive
level: coordinate
unit: box

# For `cpb compare`: Table 1 and Figure 4.
methods: [additive]
alphas: [0.3, 0.1, 0.05]
