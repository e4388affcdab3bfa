# The D-ECE protocol of netcal's detection examples (Küppers et al. 2020), for `cpb evaluate`.
confidence_floor: 0.3
confidence_iou: 0.5   # the examples also report 0.75
confidence_bins: 20
confidence_least_count: 8
confidence: [position]
position_bins: 5
position_least_count: 8
