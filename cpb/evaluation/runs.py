"""Several detections files side by side. Files that share a name are runs of one model."""

from collections.abc import Iterable
from statistics import fmean, stdev

from msgspec import Struct

from cpb.evaluation.result import Evaluation
from cpb.support.results import Result


class Run(Struct):
    name: str
    file: str
    evaluation: Evaluation

    @property
    def title(self) -> str:
        return self.file if self.name == self.file else f"{self.name} ({self.file})"


class Spread(Struct):
    mean: float
    sd: float | None  # the sample standard deviation; None for a single value

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread | None":
        """None unless every value is known."""
        every = list(values)
        known = [value for value in every if value is not None]
        if not known or len(known) < len(every):
            return None
        return cls(fmean(known), stdev(known) if len(known) > 1 else None)


class Row(Struct):
    name: str
    runs: int
    coverage: dict[str, Spread | None]
    excess_area: Spread | None
    d_ece: Spread | None
    d_uce: Spread | None
    d_ece_recalibrated: Spread | None
    ap: Spread | None


class Runs(Result):
    rows: list[Row]
    runs: list[Run]

    @classmethod
    def of(cls, runs: list[Run]) -> "Runs":
        names = dict.fromkeys(run.name for run in runs)
        return cls([_row(n, [r.evaluation for r in runs if r.name == n]) for n in names], runs)


def _row(name: str, results: list[Evaluation]) -> Row:
    scores = [result.scores for result in results]
    repaired = [one.recalibrated if one else None for one in scores]
    return Row(
        name,
        len(results),
        {key: Spread.of(r.coverage[key].observed for r in results) for key in results[0].coverage},
        Spread.of(result.excess_area for result in results),
        Spread.of(one.d_ece if one else None for one in scores),
        Spread.of(one.d_uce if one else None for one in scores),
        Spread.of(one.d_ece if one else None for one in repaired),
        Spread.of(result.ap.ap if result.ap else None for result in results),
    )
