# de Grancey et al. 2022, section 5: 75% of the pedestrians, in 90% of the images.
# With many misses the margin is infinite at this threshold; the refusal says what would work.
merge:
  pedestrian: [pedestrian, rider]
classes: [pedestrian]
score_threshold: 0.5
iou: 0.5
matcher: hungarian
alpha: 0.1
method: additive
level: image
beta: 0.25
unit: image

# For `cpb compare`.
methods: [additive]
