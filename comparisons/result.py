"""What every comparison returns: a verdict, and the checks behind it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exactpost.analytic.exact import Exact
    from exactpost.arrays import Array
    from exactpost.comparisons.draws import Draws


class Verdict(StrEnum):
    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        return max(verdicts, key=list(cls).index)


@dataclass(frozen=True)
class Check:
    """One statistic of one parameter (or pair), against its exact value.

    `expected`, `found` and `error` (a standard error) are in the user's units. `gap` is free of
    units: in exact sds for a mean, relative for an sd. `bound` is the largest gap that the
    evidence leaves possible. The check fails when `p_value` is below `level`, its share of alpha.
    NaN marks what does not apply.
    """

    parameter: str
    statistic: str
    verdict: Verdict
    expected: float
    found: float
    error: float
    gap: float
    bound: float
    p_value: float
    level: float


@dataclass(frozen=True, eq=False)
class Result:
    """A verdict, its `reason` in a plain sentence, and everything needed to show why.

    `notes` are likely causes and what went unchecked. `draws_needed` is about how many draws in
    all would decide an inconclusive result. `parts` are the results that this one combines, such
    as one for each engine.
    """

    verdict: Verdict
    reason: str
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    alpha: float | None = None
    mean: Mapping[str, "Array"] = field(default_factory=dict)
    sd: Mapping[str, "Array"] = field(default_factory=dict)
    draws_needed: int | None = None
    draws: "Draws | None" = None
    exact: "Exact | None" = None
    parts: Mapping[str, "Result"] = field(default_factory=dict)
