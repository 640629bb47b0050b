import numpy as np
import pytest
from scipy import stats

from cb_models import FitWarning
from cb_models.inference import arviz
from cb_models.inference.engines import Draws

NORMAL = np.random.default_rng(0).normal(size=(4, 2000, 2))
CALM = {"diverging": np.zeros((4, 2000), bool)}


def result(draws):
    observed = {"x": (("row",), np.array([0.1, 0.2]))}
    return arviz.to_arviz(draws, {"b": ("term",)}, {"term": ["dose", "age"]}, observed, {})


def is_trusted(draws):
    return arviz.warn_of_diagnostics(result(draws), draws)


def test_a_stored_result_has_the_summary_of_its_distribution(tmp_path):
    arviz.write(result(Draws({"b": NORMAL * [1, 2] + [0, 5]})), tmp_path / "posterior.nc")
    table = arviz.summary(arviz.read(tmp_path / "posterior.nc"), prob=0.8)
    assert list(table.index) == ["b[dose]", "b[age]"]
    expected = [5, 2, *stats.norm(5, 2).interval(0.8)]
    np.testing.assert_allclose(table.loc["b[age]", ["mean", "sd", "10%", "90%"]], expected, 0.03)


def test_chains_that_disagree_warn():
    assert is_trusted(Draws({"b": NORMAL}, CALM))
    with pytest.warns(FitWarning, match="R-hat reaches"):
        assert not is_trusted(Draws({"b": NORMAL + np.arange(4)[:, None, None]}, CALM))


def test_a_loss_that_still_falls_warns():
    noise = NORMAL[0, :, 0]
    assert is_trusted(Draws({"b": NORMAL}, losses=noise))
    with pytest.warns(FitWarning, match="had not settled"):
        assert not is_trusted(Draws({"b": NORMAL}, losses=noise - np.linspace(0, 20, 2000)))


def test_blocks_of_draws_keep_their_order():
    sums = arviz.over_draws(lambda few: few["b"].sum(axis=-1), {"b": NORMAL}, 100, progress=False)
    np.testing.assert_array_equal(sums, NORMAL.sum(axis=-1))
