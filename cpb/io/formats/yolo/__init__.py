"""YOLO projects as Ultralytics reads them, and the text files that its `save_txt` writes."""
