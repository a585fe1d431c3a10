"""`Tracked`: an exact result, and how far from it a correct kernel may be."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ..formats import Array, as_dtype, encode


class Tracked:
    """What a reference returns. An output passes between `low` and `high`, each rounded to its format."""

    # Makes NumPy's operators refuse a Tracked, where they would otherwise drop its bound.
    __array_ufunc__ = None

    def __init__(self, value: Array, low: Array, high: Array) -> None:
        #: The exact result, in float64.
        self.value = value
        self.low, self.high = low, high

    @classmethod
    def around(cls, value: Array, bound: Array) -> Tracked:
        """Within `bound` of `value`. A NaN or an infinity has to be met exactly."""
        exact = (bound == 0) | ~np.isfinite(value)
        bound = np.where(np.isnan(bound), np.inf, bound)
        with np.errstate(invalid="ignore", over="ignore"):
            return cls(value, np.where(exact, value, value - bound), np.where(exact, value, value + bound))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def bound(self) -> Array:
        """The largest error of each element before the output's own rounding. Never NaN."""
        with np.errstate(invalid="ignore"):
            return np.where(
                np.isfinite(self.value), np.maximum(self.high - self.value, self.value - self.low), 0.0
            )

    def rounded(self, dtype: Any) -> Array:
        """The nearest values of `dtype`, as a NumPy array."""
        return np.array(encode(self.value, as_dtype(dtype)))

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            "a Tracked is not a plain array, as that would drop its bound; use .value or .rounded(dtype)"
        )

    def __repr__(self) -> str:
        return f"<Tracked {list(self.shape)}>"
