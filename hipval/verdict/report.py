"""`Report`, and the errors that carry one."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

REPORT_VERSION = 1


class Failure(NamedTuple):
    """One wrong element, with the range that would have passed."""

    at: tuple[int, ...]
    actual: float
    expected: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class Report:
    """The outcome of a comparison. It is true only for a pass."""

    verdict: Literal["pass", "fail", "inconclusive"]
    #: The device on which a hipval kernel wrote the output, or else where the output lives.
    device: str
    dtype: str
    shape: tuple[int, ...]
    #: What elements were held to.
    rule: str
    judged: int
    failures: int
    #: Elements where zero would pass, although it is not the right value.
    undecided: int
    #: Their share of the result's total magnitude. Above a half, the verdict is inconclusive.
    undecided_share: float
    #: The mean error that would still have passed, as a share of the mean magnitude.
    blind_spot: float
    #: The failures that lie furthest out.
    worst: tuple[Failure, ...]
    #: The lowest and highest failing index on each axis.
    region: tuple[tuple[int, int], ...]

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        lines = [
            f"{self.verdict.upper()}: {self.dtype}{list(self.shape)} from {self.device}, held to {self.rule}"
        ]
        if self.verdict == "fail":
            region = ", ".join(f"{low}:{high + 1}" for low, high in self.region)
            lines.append(
                f"{self.failures} of {self.judged} elements are wrong, all within [{region}]. The worst:"
            )
            lines += [f"  {_describe(failure)}" for failure in self.worst]
        elif self.verdict == "pass":
            missed = f"Errors of up to {self.blind_spot:.3g} of the signal would have passed too"
            lines.append(
                f"All {self.judged} elements pass. {missed if self.blind_spot else 'No other values would'}."
            )
        elif not self.judged:
            lines.append("`ignore` leaves no element to judge.")
        else:
            lines.append(
                f"No element is wrong, but zero would also pass at {self.undecided} of {self.judged}, "
                f"which hold {self.undecided_share:.0%} of the result's magnitude. For a decisive check use "
                "shorter sums, inputs that cancel less, or a reference's bound in place of a tolerance."
            )
        return "\n".join(lines)

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes."""
        fields = asdict(self) | {"worst": [failure._asdict() for failure in self.worst]}
        return _strict({"version": REPORT_VERSION, **fields})

    def to_json(self) -> str:
        """Strict JSON: a NaN or an infinity is the string "nan", "inf" or "-inf"."""
        return json.dumps(self.to_dict(), allow_nan=False)


class _Verdict(AssertionError):
    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class Mismatch(_Verdict):
    """Some element is wrong. `.report` says which."""


class Inconclusive(_Verdict):
    """No element is wrong, but the check was too loose to mean much. `.report` says how loose."""


def _describe(failure: Failure) -> str:
    at, actual, expected, low, high = failure
    allowed = f"{low!r} to {high!r}" if low < high else f"only {low!r}"
    return f"{list(at)} is {actual!r}, expected {expected!r}, allowed {allowed}"


def _strict(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _strict(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_strict(value) for value in item]
    return str(item) if isinstance(item, float) and not math.isfinite(item) else item
