"""After the fit too, a weight of k is k copies of the row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cb_models.regression import compare

from .support import laplace, respond

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def both_ways(formula, data, **options):
    copies = data.loc[data.index.repeat(data.w)]
    options = {"ends": "inflated", "draws": 200, "priors": "flat", **options}
    weighted = laplace(formula, data, "beta", weights="w", **options)
    return weighted, laplace(formula, copies, "beta", **options)


def table(rows, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "g": rng.choice(list("abc"), rows)})
    data["y"] = respond(data.x - (data.g == "b"), 10) * (rng.random(rows) > 0.1)
    return data.assign(w=np.where(data.y == 0, 6, rng.integers(0, 4, rows)))


@pytest.mark.parametrize("rows", [80, pytest.param(6000, marks=pytest.mark.slow)])
def test_effects_and_checks(rows):
    weighted, copied = both_ways("y ~ x * g", table(rows, rows))
    for result in ("effects", "check_ends"):
        found, expected = (getattr(fit, result)() for fit in (weighted, copied))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3)
    assert weighted.check_ends().observed["zero"] > 0.2
    for plot in ("plot_check", "plot_residuals"):
        found, expected = (getattr(fit, plot)().axes[0].lines for fit in (weighted, copied))
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one.get_xydata(), other.get_xydata(), atol=2e-3)


@pytest.mark.parametrize("resolution", [None, 0.01])
def test_comparisons(resolution):
    data = table(80, 0)
    weighted, copied = zip(*(both_ways(f, data) for f in ("y ~ x", "y ~ x + g")), strict=True)
    found, expected = (compare(fits, resolution=resolution) for fits in (weighted, copied))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_a_comparison_has_the_sums_and_errors_of_its_rows():
    """Under tight priors no row moves the fit, so its elpd is its log likelihood."""
    y = np.random.default_rng(0).beta(2, 3, 50)
    fits, log_probs = {}, {}
    for name, mean in {"near": 0.4, "far": 0.5}.items():
        priors = {"Intercept": (np.log(mean / (1 - mean)), 1e-4), "precision": (np.log(5), 1e-4)}
        fits[name] = laplace("y ~ 1", {"y": y}, "beta", priors=priors, draws=200)
        log_probs[name] = stats.beta.logpdf(y, 5 * mean, 5 * (1 - mean))
    found, gaps = compare(fits).loc["far"], log_probs["far"] - log_probs["near"]
    expected = [
        f(x) for x in (log_probs["far"], gaps) for f in (np.sum, lambda x: x.std() * 50**0.5)
    ]
    np.testing.assert_allclose(found[:4], expected, rtol=1e-3)
