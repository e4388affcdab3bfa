"""Split conformal calibration, on arrays. docs/guarantees.md has the mathematics."""
