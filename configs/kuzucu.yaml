# LaECE, LaACE and LRP as in Kuzucu et al. (ECCV 2024), for `cpb evaluate`.
# The paper also picks a score threshold for each class on separate data. cpb has one floor for
# all classes: to use such thresholds, filter the detections first and set the floor to 0.
confidence_floor: 0.3
confidence_iou: 0
confidence_cap: 100
confidence: [localisation]
laece_bins: 25
