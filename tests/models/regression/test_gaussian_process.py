"""What a fit with a `gp` term says beyond its data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from cb_models import FitWarning

from .support import coefficients, draws_of, laplace, respond

pytestmark = pytest.mark.filterwarnings("error::cb_models.DataWarning")

X = np.linspace(0, 10, 120)
DATA = pd.DataFrame({"x": X, "y": respond(0.6 * np.sin(1.5 * X), precision=200)})
PLACES = np.array([10, 10.5, 11, 12, 13.5, 15])


@cache
def curve(family):
    return laplace("y ~ gp(x)", DATA, family)


def widths(table, lower, upper):
    return (logit(table[upper]) - logit(table[lower])).to_numpy()


def test_the_intervals_are_those_of_the_exact_process():
    fit = curve("beta")
    draws = draws_of(fit)
    sd, length = (np.median(draws[name]) for name in ("gp_sd", "gp_range"))
    both = np.r_[X, PLACES]
    distance = np.sqrt(3) * abs(both[:, None] - both) / length
    kernel = 2.5**2 + sd**2 * (1 + distance) * np.exp(-distance)  # the intercept's prior too
    noise = np.diag(1 / (200 * DATA.y * (1 - DATA.y)))
    across = kernel[: len(X), len(X) :]
    explained = across * np.linalg.solve(kernel[: len(X), : len(X)] + noise, across)
    exact = 2 * 1.645 * np.sqrt(kernel.diagonal()[len(X) :] - explained.sum(axis=0))

    predicted = widths(fit.predict({"x": PLACES}), "mean_lower", "mean_upper")
    np.testing.assert_allclose(predicted, exact, rtol=0.15)
    averaged = widths(fit.means("x", at={"x": PLACES}), "lower", "upper")
    np.testing.assert_allclose(averaged, exact, rtol=0.15)


def test_the_means_are_still_those_of_the_sines():
    fit = curve("beta")
    (term,) = fit._built.model.processes
    sines = draws_of(fit)["gp_weights"] @ term.sines(PLACES[:, None]).T
    expected = expit(coefficients(fit)["Intercept"] + sines).mean(axis=0)
    np.testing.assert_allclose(fit.predict({"x": PLACES})["mean"], expected)
    np.testing.assert_allclose(fit.means("x", at={"x": PLACES})["mean"], expected)


def test_a_row_does_not_depend_on_the_others_and_the_two_sides_are_independent():
    fit = curve("fractional")
    together = fit.predict({"x": [5, 14, -4]})
    alone = pd.concat([fit.predict({"x": [x]}) for x in (5, 14, -4)])
    np.testing.assert_allclose(together, alone)
    sds = fit.means("x", at={"x": [-5, 15]}).sd
    assert sds.max() < fit.contrast("x", -5, 15).sd < sds.sum()


def test_a_map_widens_towards_its_side_and_its_corner():
    east, north = np.indices((12, 12)).reshape(2, -1) / 11
    y = respond(0.6 * np.sin(7 * east) * np.cos(6 * north), precision=200)
    table = pd.DataFrame({"east": east, "north": north, "y": y})
    fit = laplace("y ~ gp(east, north, k=60)", table, "beta")
    out = np.array([1, 1.04, 1.08, 1.119])
    for along in (out, np.full(4, 0.5)):
        found = widths(fit.predict({"east": out, "north": along}), "mean_lower", "mean_upper")
        assert (np.diff(found) > 0).all()


def test_the_tests_say_that_they_leave_a_process_out():
    with pytest.warns(FitWarning, match="leave out each gp term"):
        assert curve("fractional").tests().empty
