"""COCO and BDD100K files: the only code that knows their layouts and box conventions."""
