"""Mixtures with orders of the user's own, empty columns, and values next to an end."""

import json
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from cb_models import DataWarning
from cb_models.inference.engines import load
from cb_models.mixture import CBMixture

from ...support import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
X = np.array([[0.45], [0.5], [0.55]])


def exact_log_density(x, order):
    """The log density of a mean of uniform numbers, by Irwin and Hall's sum in fractions."""
    total = order * Fraction(x)
    terms = (
        (-1) ** j * math.comb(order, j) * (total - j) ** (order - 1)
        for j in range(math.floor(total) + 1)
    )
    return math.log(order * sum(terms) / math.factorial(order - 1))


def pair_log_likelihood(backend, x, orders, traced=False):
    """What a pair with one flat cobin component gives the rows, in float32."""
    _, module = load(backend, "cb_models.mixture")
    start = {"weights": np.float32([1]), "logits": np.float32([[0]])}
    if backend == "pyro":
        import pyro
        import torch

        start = {name: torch.tensor(value) for name, value in start.items()}
        pair = module.Mixture(**start, likelihood="cobin", orders=orders)
        trace = pyro.poutine.trace(pyro.condition(pair.model, start)).get_trace(torch.tensor(x))
        return trace.nodes["x"]["fn"].log_prob(trace.nodes["x"]["value"]).sum().item()
    import jax
    from numpyro import handlers

    def total(orders):
        pair = module.Mixture(**start, likelihood="cobin", orders=orders)
        trace = handlers.trace(handlers.condition(pair.model, start)).get_trace(x)
        return trace["x"]["fn"].log_prob(trace["x"]["value"]).sum()

    return float((jax.jit(total) if traced else total)(np.array(orders)))


@pytest.mark.parametrize(
    ("order", "traced"), [(100, False), pytest.param(499, True, marks=pytest.mark.slow)]
)
def test_a_pair_takes_any_whole_order(backend, order, traced):
    expected = sum(exact_log_density(x, order) for x in X.ravel())
    found = pair_log_likelihood(backend, X, [float(order)], traced)
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("order", [0.0, 2.5, 501.0, math.nan])
def test_a_pair_refuses_other_orders(backend, order):
    with pytest.raises(ValueError, match=f"whole numbers from 1 to 500, not '{order}'"):
        pair_log_likelihood(backend, X, [order])


def test_a_value_next_to_an_end_keeps_its_density_in_float32(backend):
    found = pair_log_likelihood(backend, np.array([[1 - 1e-9]]), [2.0])
    assert found == pytest.approx(exact_log_density(1 - 2**-24, 2), rel=1e-5)


def stored_with_order(path, order):
    CBMixture(likelihood="cobin").fit(X).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"orders": [order]}))
    return CBMixture.load(path)


def test_a_stored_mixture_takes_any_whole_order(tmp_path):
    mixture = stored_with_order(tmp_path / "mixture.json", 100)
    expected = [exact_log_density(x, 100) for x in X.ravel()]
    np.testing.assert_allclose(mixture.score_samples(X), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"mixture\.json is damaged.*from 1 to 500"):
        stored_with_order(tmp_path / "mixture.json", 2.5)


def test_a_warm_start_moves_to_an_order_that_em_tries(tmp_path):
    mixture = stored_with_order(tmp_path / "mixture.json", 499)
    mixture.set_params(warm_start=True).fit(X)
    expected = np.mean([exact_log_density(x, 500) for x in X.ravel()])
    assert mixture.objectives_[0] == pytest.approx(expected)


def test_a_column_with_no_value_is_named():
    table = pd.DataFrame({"full": X.ravel(), "empty": np.nan, "once": [0.2, np.nan, np.nan]})
    with pytest.warns(DataWarning, match="columns 'empty' have no value"):
        CBMixture().fit(table)
    with pytest.warns(DataWarning, match="columns 'empty', 'once' have no value"):
        CBMixture().fit(table, sample_weight=[0, 1, 1])


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    CBMixture().fit(X).save("~/mixture.json")
    assert (tmp_path / "mixture.json").exists()
    assert CBMixture.load("~/mixture.json").means_ == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [5, 5]}, "weights must be at least 0 and add up to 1"),
        ({"weights": [1.5, -0.5]}, "weights must be at least 0 and add up to 1"),
        ({"weights": [1.0]}, "logits must have one row for each weight"),
        ({"logits": [[0.0, None, 0.0]] * 2}, "logits must be finite"),
        ({"orders": [2, 2]}, r"orders must have the shape \(3,\)"),
        ({"columns": ["a"]}, "3 columns, but 1 names"),
    ],
)
def test_stored_parameters_of_no_mixture_are_refused(tmp_path, change, message):
    stored = json.loads((FIXTURES / "mixture_v2.json").read_text())
    (tmp_path / "mixture.json").write_text(json.dumps(stored | change))
    with pytest.raises(ValueError, match=rf"mixture\.json is damaged.*{message}"):
        CBMixture.load(tmp_path / "mixture.json")
