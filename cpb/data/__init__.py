"""The core types: boxes, images, classes, data sets and units."""
