"""The experiments of Loaiza-Ganem and Cunningham (NeurIPS 2019)."""

# ruff: noqa: E402
from cb_ppl._extras import require

require("models")

from .report import reproduce

__all__ = ["reproduce"]
