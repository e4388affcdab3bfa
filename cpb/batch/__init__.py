"""Writing conformalized detections: one file, a pipe, or a batch of files."""
