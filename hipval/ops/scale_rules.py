"""The rules by which a block's scale follows from its largest magnitude."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..formats import Array, DType, Format, binade, format_of, integer_range, round_unbounded


class ElementRange(NamedTuple):
    max: float
    #: The spacing in the top binade, as a share of that binade's start.
    eps: float

    @classmethod
    def of(cls, dtype: DType) -> ElementRange:
        if format := format_of(dtype):
            return cls(format.max, format.eps)
        largest = integer_range(dtype)[1]
        return cls(largest, 2 / (largest + 1))


class ScaleRule(NamedTuple):
    ideal: Callable[[Array, ElementRange], Array]
    #: How the ideal scale is rounded to the scale's format.
    direction: Callable[[Array], Array]

    def scales(self, largest: Array, element: ElementRange, scale: Format) -> Array:
        """As if the format had no upper limit, and never zero."""
        wanted = np.maximum(self.ideal(largest, element), scale.min_positive)
        return round_unbounded(wanted, scale, self.direction)

    @property
    def divides(self) -> bool:
        """The other rules only look at bits, so a kernel follows them exactly."""
        return self.ideal is _ratio


def _floor(largest: Array, element: ElementRange) -> Array:
    return binade(largest) / float(binade(np.array(element.max, float)))


def _even(largest: Array, element: ElementRange) -> Array:
    rounds_up = largest >= binade(largest) * (2 - element.eps / 2)
    return _floor(largest, element) * np.where(rounds_up, 2.0, 1.0)


def _ratio(largest: Array, element: ElementRange) -> Array:
    return largest / element.max


SCALE_RULES = {
    "floor": ScaleRule(_floor, np.rint),
    "ceil": ScaleRule(_ratio, np.ceil),
    "even": ScaleRule(_even, np.rint),
    "amax": ScaleRule(_ratio, np.rint),
}


def scale_rule_named(name: str) -> ScaleRule:
    if name not in SCALE_RULES:
        raise ValueError(f"scale_rule is {name!r}, but must be one of {', '.join(SCALE_RULES)}")
    return SCALE_RULES[name]
