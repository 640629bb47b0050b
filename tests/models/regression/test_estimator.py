"""`ProportionRegressor` keeps scikit-learn's rules for seeds and for the names of features."""

import numpy as np
import pandas as pd
import pytest

from cb_models.regression import ProportionRegressor

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"dose": RNG.normal(size=40), "age": RNG.normal(size=40)})
Y = RNG.beta(5 * np.exp(TABLE.dose), 5)


def fit(x, **options):
    return ProportionRegressor("beta", **options).fit(x, Y)


def test_a_seed_may_be_none_or_a_generator():
    before = np.random.get_state()[1:3]  # noqa: NPY002
    one, other = (fit(TABLE, random_state=None).coef_ for _ in range(2))
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
    assert not np.array_equal(one, other)
    np.testing.assert_allclose(one, other, atol=0.05)
    twins = (fit(TABLE, random_state=np.random.RandomState(1)).coef_ for _ in range(2))
    np.testing.assert_array_equal(*twins)


def test_columns_match_by_name_or_with_a_warning_by_position():
    model = fit(TABLE)
    expected = model.predict(TABLE)
    assert model.feature_names_in_.tolist() == ["dose", "age"]
    np.testing.assert_allclose(model.predict(TABLE[["age", "dose"]]), expected)
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        np.testing.assert_allclose(model.predict(TABLE.to_numpy()), expected)

    model.fit(TABLE.to_numpy(), Y)
    assert not hasattr(model, "feature_names_in_")
    with pytest.warns(UserWarning, match="was fitted without feature names"):
        np.testing.assert_allclose(model.predict(TABLE), expected)
    with pytest.raises(
        ValueError, match="X has 1 features, but ProportionRegressor is expecting 2"
    ):
        model.predict(TABLE[["age"]])


def test_an_arrow_tables_columns_match_by_name():
    arrow = pytest.importorskip("pyarrow").table(TABLE)
    model = fit(arrow)
    assert model.feature_names_in_.tolist() == ["dose", "age"]
    swapped = arrow.select(["age", "dose"])
    np.testing.assert_allclose(model.predict(swapped), fit(TABLE).predict(TABLE))


def test_an_array_of_numbers_and_labels_follows_a_frame():
    table = TABLE.assign(site=["north", "south"] * 20)
    model = fit(table, formula="np.exp(dose) + site")
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(model.predict(table.to_numpy()), model.predict(table))


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_a_group_that_was_held_out_can_be_drawn():
    table, new = TABLE.assign(site=np.arange(40) % 5), TABLE.assign(site=9)
    model = ProportionRegressor("beta", formula="dose + (1 | site)").fit(table, Y)
    with pytest.raises(ValueError, match='unseen="draw"'):
        model.predict(new)
    expected = model.fit_.predict(new, unseen="draw")["mean"]
    np.testing.assert_allclose(model.set_params(unseen="draw").predict(new), expected)
