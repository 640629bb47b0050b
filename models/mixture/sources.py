"""Choosing the class that reads a kind of data a block at a time."""

from typing import Any

import numpy as np

from .rows import MappedRows, Rows, is_dask_array, is_dask_frame


def rows_of(x: Any, weights: Any = None) -> Rows:
    """Put an array, a table, a mapped file or a Dask collection behind the class that reads it."""
    if isinstance(x, Rows):
        return x
    if is_dask_array(x) or is_dask_frame(x):
        from .partitioned import PartitionedRows  # only now is Dask needed

        return PartitionedRows(x, weights)
    if isinstance(x, np.memmap) and x.ndim == 2 and x.size and x.dtype.kind in "fiub":
        return MappedRows(x, weights)
    return Rows(x, weights)
