"""Errors, array tools, parallel work, text and safe writes. Nothing here knows of boxes."""
