"""The experiments of Loaiza-Ganem and Cunningham (NeurIPS 2019): one module for each part."""

from .sweep import reproduce

__all__ = ["reproduce"]
