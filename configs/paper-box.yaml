# de Grancey et al. 2022, section 4.3: whole pedestrian boxes, with Bonferroni's correction.
merge:
  pedestrian: [pedestrian, rider]
classes: [pedestrian]
score_threshold: 0.5
iou: 0.5
matcher: hungarian
alpha: 0.1
method: additive
level: box
correction: bonferroni
unit: box
size_bands: [150]  # section 6 calls a taller pedestrian near

# For `cpb compare`: Table 1 and Figure 4.
methods: [additive]
alphas: [0.3, 0.1, 0.05]
