"""Whether confidence scores mean what they say, and repairing them."""
