"""Calls from several threads leave the process as it was."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from cb_models import FitWarning
from cb_models.bayes import fit_lambda
from cb_models.regression import regress

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=60), "g": list("abc") * 20, "y": RNG.random(60)})


def test_fits_leave_the_warning_filters():
    def fit(_):
        return regress("y ~ x + g", TABLE, "cb", method="laplace", draws=20, progress=False)

    fit(0)  # a first call imports libraries, which add filters of their own
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fit, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before


def test_a_warning_points_at_the_users_line():
    with pytest.warns(FitWarning, match="prior outweighs") as caught:
        fit_lambda(np.array([0.98, 0.99, 0.995]), (1, 1, 0), dispersion=1, draws=10)
    assert caught[0].filename == __file__
