"""Passing data in [0, 1] to a model that computes with fewer digits."""

from typing import Any

from cb_ppl.core.arrays import Array, into_open_interval, namespace


def narrowed(x: Array, dtype: Any) -> Array:
    """Round float64 data to `dtype`, so that a value inside (0, 1) stays inside.

    Plain rounding makes 1 − 1e-9 exactly 1 in float32, where a likelihood may have a mass, or no
    density at all. Data of any other type is returned as it is.
    """
    xp = namespace(x)
    if not hasattr(x, "dtype") or x.dtype != xp.float64 or x.dtype == dtype:
        return x
    rounded = xp.astype(x, dtype)
    inside = (x > 0) & (x < 1)
    return xp.where(inside, into_open_interval(rounded), rounded)
