"""Reading and checking data. Nothing here needs torch or JAX."""

# ruff: noqa: E402
from cb_ppl._extras import require

require("models")

from .items import Dataset, Items, warp
from .loading import load_data
from .tables import read_table

__all__ = ["Dataset", "Items", "load_data", "read_table", "warp"]
