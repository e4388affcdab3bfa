"""What `--help` says about each setting: the name of its value (none for a switch), and its use."""

HELP: dict[str, tuple[str | None, str]] = {
    "box_format": ("ORDER", "The detections' bbox: xywh (COCO's), xyxy, cxcywh, yxyx or yxhw."),
    "normalised": (None, "The detections' coordinates are shares of the image's size."),
    "class_offset": ("N", "Add N to the detections' class ids."),
    "dt_classes": ("NAMES", "Name the detector's class ids: coco, coco80, or a,b,c from id 0."),
    "dt_index": ("FILE", "A COCO file with the images and classes that the detections refer to."),
    "image_size": ("WxH", "The size of images whose files give none, as in 1280x720."),
    "score_threshold": (
        "X",
        "Detections at or above it take part. Default: 0.5, or chosen from the data at levels "
        "image and recall.",
    ),
    "iou": ("X", "A pair needs at least this IoU."),
    "matcher": ("NAME", "hungarian (the largest total IoU) or greedy (COCO's rule)."),
    "classes": ("A,B", "Only these classes, by name or id."),
    "merge": ("NEW=A,B", "Treat classes as one, as in person=pedestrian,rider. Repeatable."),
    "alpha": ("X", "The risk: coverage is at least 1 - alpha."),
    "level": (
        "NAME",
        "What is covered: coordinate (each side), box (each detected object), image (most objects "
        "in most images) or recall (an image's objects on average). The last two count misses.",
    ),
    "method": ("NAME", "adaptive (learnt), additive (pixels) or multiplicative (shares of size)."),
    "correction": ("NAME", "bonferroni or max, for additive and multiplicative at level box."),
    "beta": ("X", "The share of an image's objects that may stay uncovered."),
    "unit": (
        "NAME",
        "One independent draw: box, image, video or any image field. Default: video if the truth "
        "names videos, else image.",
    ),
    "by": ("NAME", "Separate margins for each class or size band: class or size."),
    "size_bands": ("A,B", "Edges of the size bands, as predicted heights in pixels."),
    "delta": ("X", "Hold for all but this share of calibration sets, not only on average."),
    "inner": (None, "Also give a box that lies inside the object."),
    "clip": (None, "Keep boxes inside the image, and cover only the part of an object that is."),
    "scores": ("NAME", "Recalibrate confidence scores too: isotonic or platt."),
    "seed": ("N", "The seed of every random choice."),
    "confidence_floor": ("X", "Confidence metrics take raw scores from this up."),
    "confidence_iou": ("X", "For confidence, a detection is right from this IoU up."),
    "confidence_matcher": ("NAME", "The matcher for confidence: greedy or hungarian."),
    "confidence_cap": ("N", "For confidence, only the N best detections of an image."),
    "confidence_bins": ("N", "The bins of D-ECE and D-UCE."),
    "confidence_least_count": ("N", "D-ECE drops bins with fewer detections."),
    "confidence": (
        "A,B",
        "More on confidence: classes, bins, position, localisation (LaECE, LaACE, LRP).",
    ),
    "position_bins": ("N", "The bins on each axis of the position-aware D-ECE."),
    "position_least_count": ("N", "The position-aware D-ECE drops cells with fewer detections."),
    "laece_bins": ("N", "The bins of LaECE."),
    "slice": (
        "FIELD",
        "Also show coverage by score, or by an image or annotation field. Repeatable.",
    ),
    "worst": ("N", "List the N pairs and images that conform least."),
    "ap": (None, "Also compute COCO's AP."),
    "min_coverage": ("X", "Exit 3 if the promised coverage, as observed, is under X."),
    "max_excess_area": ("X", "Exit 3 if the excess area is over X (1 is 100%)."),
    "keep_rest": (
        None,
        "Keep the detections that the guarantee does not reach, with their own boxes.",
    ),
    "calibration_share": ("X", "The share of units to calibrate on."),
    "alphas": ("A,B", "The risks to try. Default: 0.3,0.1,0.05."),
    "methods": ("A,B", "The methods to try. Default: all three."),
    "splits": ("N", "How many splits. Default: 100, or 10 at levels image and recall."),
}
