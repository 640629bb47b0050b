"""Regression for proportions."""

from ..imports import keeping_seeds
from .fit import regress
from .results.comparison import compare
from .results.regression import Regression, load_regression

with keeping_seeds():
    from .estimator import ProportionRegressor

__all__ = ["ProportionRegressor", "Regression", "compare", "load_regression", "regress"]
