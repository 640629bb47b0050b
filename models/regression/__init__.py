"""Regression for proportions."""

# ruff: noqa: E402
from cb_ppl._extras import require

require("models")

from ..support.state import keeping_seeds
from .comparison import compare
from .fit import regress
from .regression import Regression, load_regression

with keeping_seeds():
    from .estimator import ProportionRegressor

__all__ = ["ProportionRegressor", "Regression", "compare", "load_regression", "regress"]
