"""Pairing detections with true objects, within each image and class."""
