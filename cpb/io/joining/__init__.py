"""Joining a truth file and a detections file into one `Dataset`."""
