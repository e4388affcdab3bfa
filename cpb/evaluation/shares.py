"""An observed share, as results show it."""

from msgspec import Struct

from cpb.conformal.estimates import Estimate

FALSE_ALARMS = 0.05


class Share(Struct):
    observed: float | None  # None if there is nothing to count
    low: float | None  # with `high`, a 95% interval
    high: float | None
    n: int
    target: float | None = None
    below_target: bool = False  # on evidence, not on the observed value alone

    @classmethod
    def of(cls, found: Estimate, target: float | None = None, is_below: bool = False) -> "Share":
        if not found.n:
            return cls(None, None, None, 0, target)
        low, high = found.lower_bound(0.025), found.upper_bound(0.025)
        return cls(found.mean, low, high, found.n, target, is_below)
