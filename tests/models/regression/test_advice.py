"""Errors name the right place, their advice works, and pictures say what they show."""

import re
from decimal import Decimal

import pytest

from cb_models.data import read_table
from cb_models.regression.significance import likelihood_ratio

from .support import generate, laplace


def test_the_advice_for_rs_natural_spline_fits():
    with pytest.raises(ValueError, match="not a known function") as caught:
        laplace("y ~ ns(x, 4)", generate())
    advised = re.search(r"Write (.*)\.$", str(caught.value))[1]
    assert laplace(f"y ~ {advised}", generate()).tests().df.tolist() == [4]


def test_text_in_a_covariate_is_named_by_its_row_in_the_file(tmp_path):
    (tmp_path / "t.csv").write_text("y,x\n0.1,1\n0.2,2\n0.3,3\n0.4,high\n0.5,5\n")
    with pytest.raises(ValueError, match="'x', row 5: 'high' is text"):
        laplace("y ~ x", read_table(tmp_path / "t.csv"))


def test_decimals_are_no_factor_unless_they_are_called_one():
    table = generate().assign(dose=[Decimal("0.5"), Decimal("1.5"), Decimal(4)] * 48)
    with pytest.raises(ValueError, match=r"'dose' holds Decimal.*C\(dose\)"):
        laplace("y ~ dose", table)
    assert laplace("y ~ C(dose)", table).tests().df.tolist() == [2]


def test_a_search_that_missed_the_maximum_gives_no_test():
    larger = {"log_likelihood": 9.0, "parameters": 3}
    with pytest.raises(ValueError, match="local maximum"):
        likelihood_ratio(larger, {"log_likelihood": 10.0, "parameters": 2})


@pytest.mark.parametrize("by", [None, "soil"])
def test_the_dots_of_an_effect_are_labelled_once(by):
    (legend,) = laplace("y ~ x * soil", generate()).plot_effect("x", by=by).legends
    assert [text.get_text() for text in legend.texts].count("partial residuals") == 1
