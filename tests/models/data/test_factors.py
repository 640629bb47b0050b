"""Levels that a reader would take for one get a warning."""

import pandas as pd
import pytest

from cb_models import DataWarning
from cb_models.bayes.fit import _group_codes
from cb_models.regression.specification import Specification

Y = pd.Series([0.1, 0.4, 0.3, 0.8])
PAIRS = [("North", "north"), ("Caf\u00e9", "Cafe\u0301"), ("north", "north ")]


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("term", ["site", "C(site)", "(1 | site)"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_lookalikes_in_a_formula(term, pair, dtype):
    data = pd.DataFrame({"y": Y, "site": pd.Series(pair * 2, dtype=dtype)})
    with pytest.warns(DataWarning, match="'site' has levels that differ only in case") as caught:
        Specification(f"y ~ {term}").build(data)
    assert all(ascii(level) in str(caught[0].message) for level in pair)


def test_lookalikes_among_the_groups_of_lambda():
    with pytest.warns(DataWarning, match="'North' and 'north'"):
        codes, _ = _group_codes(PAIRS[0] * 2, Y, Y.to_numpy())
    assert list(codes) == [0, 1, 0, 1]
