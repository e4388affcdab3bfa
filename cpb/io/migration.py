"""Opening margin files of format version 1.

Version 1 stopped margins at fixed coordinates ("walls") and trimmed them to whole pixels. Both
could lose coverage, so they are dropped. Every box still contains the one that version 1 gave.
"""

from typing import Any

# Version 1 slowed a side at a wall to a tenth, from 0.8 of the expected t on. Without the wall, the
# side passes that stop at this mix of the expected and the calibrated t.
_EXPECTED_SHARE, _CALIBRATED_SHARE = 0.92, 0.1
_MULTIPLICATIVE_BASE = {"across_power": 1, "along_power": 0, "doubt_power": 0}


def from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """The parsed file, changed in place to version 2."""
    rule, summary = content["rule"], content["summary"]
    shape = rule["shape"]
    shape.pop("whole_pixels", None)
    if shape["kind"] == "learned":
        shape["base"] = _MULTIPLICATIVE_BASE
        expected, walls = shape.pop("expected_t", 0), shape.pop("walls", [None] * 4)
        for group in rule["groups"]:
            group["t"]["outer"] = [
                t if wall is None else max(t, _EXPECTED_SHARE * expected + _CALIBRATED_SHARE * t)
                for t, wall in zip(group["t"]["outer"], walls)
            ]
    rule["clip"] = content["settings"].get("clip", False)
    if size := summary["image_size"]:
        rule["picture_sizes"] = {"smallest": size, "largest": size}

    guarantee = content["guarantee"]
    guarantee["weighs_units_equally"] = "equally" in guarantee["sentence"]
    guarantee["sentence"] = guarantee["sentence"].replace(" or pool that", " that")
    if guarantee["unit"] == "box" and content["settings"].get("level") in ("coordinate", "box"):
        guarantee["basis"] = "approximate"
    if guarantee["basis"] == "approximate" and not guarantee["caveat"]:
        guarantee["caveat"] = "It rests on simulation. Calibrate again for a theorem."
    return content | {"version": 2}
