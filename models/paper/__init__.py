"""The experiments of Loaiza-Ganem and Cunningham (NeurIPS 2019): one module for each part."""

# ruff: noqa: E402
from cb_ppl._extras import require

require("models")

from .sweep import reproduce

__all__ = ["reproduce"]
