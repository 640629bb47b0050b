import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.validation import check_is_fitted

from benchmarks.calibration import clusters
from benchmarks.calibration.data import NOISES
from cb_models import DataWarning, FitWarning
from cb_models.mixture import CBMixture

from ...support import shared
from .samples import (
    LABELS,
    NEAR_HALF,
    OTHERS,
    cb_log_density,
    cb_mixture,
    default,
    narrow,
    overlapping,
    quiet,
    recovered,
)


@pytest.mark.parametrize("seed", range(10))
def test_em_recovers_the_components_and_never_falls(seed):
    x, _ = cb_mixture(seed)
    mixture = CBMixture(3, likelihood="cb", random_state=seed, tol=1e-10).fit(x)
    assert mixture.converged_
    assert recovered(mixture, seed)
    assert np.diff(mixture.objectives_).min() > -1e-12


def test_missing_cells_are_summed_out():
    x, _ = cb_mixture(1, 2000)
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    x[0] = np.nan
    mixture = CBMixture(3, random_state=0).fit(x)
    assert recovered(mixture, 1, x)
    np.testing.assert_allclose(
        mixture.score_samples(x), cb_log_density(x, mixture.weights_, mixture.logits_), atol=1e-12
    )
    np.testing.assert_allclose(mixture.predict_proba(x)[0], mixture.weights_)


def test_constant_columns_sit_at_the_cap():
    x = np.column_stack([cb_mixture(0)[0], np.zeros(500), np.ones(500)]).astype(np.float32)
    with pytest.warns(FitWarning, match="6 of 36 logits sit at the cap of 1000"):
        mixture = CBMixture(3, likelihood="cb", random_state=0, tol=1e-9).fit(x)
    np.testing.assert_array_equal(mixture.logits_[:, -2:], [[-1000, 1000]] * 3)
    assert np.isfinite(mixture.score(x))
    assert np.diff(mixture.objectives_).min() > -1e-11


def test_empty_components_are_reported():
    with pytest.warns(FitWarning, match="are empty"):
        CBMixture(3, random_state=0).fit(np.repeat([[0.01] * 30, [0.99] * 30], 100, axis=0))


def test_it_works_in_scikit_learn():
    x, _ = cb_mixture(0)
    pipeline = make_pipeline(MinMaxScaler(clip=True), CBMixture(n_init=2, random_state=0))
    search = GridSearchCV(pipeline, {"cbmixture__n_components": [1, 2, 3]}, cv=2).fit(100 * x)
    assert search.best_params_ == {"cbmixture__n_components": 3}


def test_criteria_and_samples():
    x, _ = cb_mixture(0)
    mixture = CBMixture(3, random_state=0).fit(x)
    assert mixture.aic(x) == pytest.approx(2 * 32 - 1000 * mixture.score(x))
    assert mixture.bic(x) == pytest.approx(np.log(500) * 32 - 1000 * mixture.score(x))
    rows, labels = mixture.sample(20_000)
    np.testing.assert_allclose(rows[labels == 2].mean(axis=0), mixture.means_[2], atol=0.02)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[0.1, 1.2]], {}, "Column 1, row 0: 1.2 lies outside"),
        ([[0.1], [0.2]], {"n_components": 3}, r"more components \(3\) than rows \(2\)"),
        ([0.1, 0.2], {}, "rows, columns"),
        ([[0.1]], {"method": "svi", "prior": stats.norm()}, "The prior must be"),
        ([[0.1]], {"max_logit": np.inf}, "max_logit"),
        ([[0.1]], {"method": "svi", "likelihood": "bernoulli"}, "likelihood"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        CBMixture(**options).fit(x)


def test_scaled_and_masked_tables_are_taken():
    rng = np.random.default_rng(0)
    scaled = [MinMaxScaler().fit_transform(rng.normal(size=(30, 8))) for _ in range(5)]
    assert max(map(np.max, scaled)) > 1
    assert all(np.isfinite(CBMixture().fit(x).score(x)) for x in scaled)
    masked = np.ma.masked_greater([[0.1], [0.3], [9]], 1)
    assert CBMixture(likelihood="cb").fit(masked).means_.item() == pytest.approx(0.2)


def test_a_failed_fit_is_no_fit():
    mixture = CBMixture(2).fit([[0.1], [0.9]])
    with pytest.raises(ValueError, match="more components"):
        mixture.fit([[0.1]])
    with pytest.raises(NotFittedError):
        check_is_fitted(mixture)


@quiet
@pytest.mark.parametrize("likelihood", ["cb", *OTHERS])
def test_a_weight_is_a_count_and_a_warm_start_goes_on(likelihood):
    x = OTHERS.get(likelihood, lambda: cb_mixture(0)[0])()
    counts = np.random.default_rng(0).integers(4, size=len(x))
    options = {"likelihood": likelihood, "n_init": 1, "tol": -np.inf, "random_state": 0}
    weighted, repeated = (
        CBMixture(2, warm_start=True, max_iter=3, **options).fit(x) for _ in range(2)
    )
    weighted.fit(x, sample_weight=counts)
    repeated.fit(x.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.logits_, repeated.logits_, rtol=1e-9)
    assert weighted.bic(x, counts) == pytest.approx(repeated.bic(x.repeat(counts, axis=0)))
    twice = CBMixture(2, warm_start=True, max_iter=3, **options).fit(x).fit(x)
    np.testing.assert_allclose(twice.logits_, CBMixture(2, max_iter=6, **options).fit(x).logits_)
    with pytest.raises(ValueError, match="warm_start needs"):
        twice.set_params(n_components=3).fit(x)


@quiet
def test_a_column_with_no_value_is_named():
    table = pd.DataFrame(
        {"full": NEAR_HALF.ravel(), "empty": np.nan, "once": [0.2, np.nan, np.nan]}
    )
    with pytest.warns(DataWarning, match="columns 'empty' have no value"):
        CBMixture().fit(table)
    with pytest.warns(DataWarning, match="columns 'empty', 'once' have no value"):
        CBMixture().fit(table, sample_weight=[0, 1, 1])


def best_count(x):
    return 1 + np.argmin([default(count).fit(x).bic(x) for count in (1, 2, 3)])


@pytest.mark.filterwarnings("error::cb_models.FitWarning")
@pytest.mark.parametrize(("zeros", "chosen"), [(0, "beta"), (0.01, "beta-inflated")])
def test_narrow_clusters_are_found(zeros, chosen):
    x = narrow(zeros)
    fit = default(2).fit(x)
    assert (fit.likelihood, fit.likelihood_) == ("auto", chosen)
    np.testing.assert_array_equal(fit.predict(x), LABELS)
    assert best_count(x) == 2


def test_one_u_shaped_cluster_is_one_component():
    assert best_count(np.random.default_rng(0).beta(0.3, 0.5, (300, 5))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_cb_data_gets_the_cb(seed):
    x = overlapping(seed)
    fit = default(2).fit(x)
    assert fit.likelihood_ == "cb"
    np.testing.assert_array_equal(fit.logits_, default(2, likelihood="cb").fit(x).logits_)
    x[::10, 0] = 0
    assert default(2).fit(x).likelihood_ == "cb-inflated"


def test_binary_data_gets_inflation_at_its_proportions():
    x = (narrow() > 0.4).astype(float)
    fit = default(2).fit(x)
    assert fit.likelihood_ == "cb-inflated"
    np.testing.assert_allclose(fit.means_, pd.DataFrame(x).groupby(LABELS).mean(), atol=0.01)


def test_olive_oils_fall_into_their_areas():
    olive = pd.read_csv(shared("data/proportions/olive.csv"))
    acids = olive.select_dtypes("number")
    assert best_count(acids) == 3
    fit = default(9).fit(acids)
    assert fit.likelihood_ == "beta-inflated"
    assert adjusted_rand_score(olive.area, fit.predict(acids)) > 0.55  # the CB has 0.38


@pytest.mark.parametrize("likelihood", ["auto", "cb"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_tiny_means_are_not_capped(likelihood, mirrored):
    x = np.random.default_rng(0).exponential(np.array([2e-5, 5e-4])[LABELS, None], (300, 5))
    means = default(2, likelihood=likelihood).fit(1 - x if mirrored else x).means_
    expected = pd.DataFrame(x).groupby(LABELS).mean()
    np.testing.assert_allclose(1 - means if mirrored else means, expected, rtol=0.02)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize(
    "noise",
    [
        name if name in ("skewed", "rounded") else pytest.param(name, marks=pytest.mark.slow)
        for name in NOISES
    ],
)
def test_the_default_is_near_the_best_family(noise):
    scores = clusters.by_family(*clusters.simulate(noise, seed=0), seed=0, starts=2)
    del scores["chosen"]
    assert scores["default"] > max(scores.values()) - 0.05


@pytest.mark.parametrize("ties", ["rounded", "imputed"])
def test_ties_make_no_components(ties):
    x = np.random.default_rng(0).beta(6, 10, (300, 3))
    if ties == "rounded":
        x = x.round(1)
    else:
        x[:30, 0] = x[30:, 0].mean()
    assert best_count(x) == 1


@pytest.mark.parametrize("value", [0, 1e-7, 0.3, 1])
def test_a_constant_column_changes_nothing(value):
    for x, family in ((narrow(), "beta"), (overlapping(), "cb")):
        wider = np.column_stack([x, np.full(len(x), value)])
        plain, fit = default(2).fit(x), default(2).fit(wider)
        assert fit.likelihood_ == family + ("-inflated" if value in (0, 1) else "")
        assert fit.n_parameters_ == plain.n_parameters_
        np.testing.assert_allclose(fit.predict_proba(wider), plain.predict_proba(x), atol=0.03)
        np.testing.assert_allclose(fit.means_[:, -1], value, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("zeros", [0, 0.01])
def test_a_boundary_that_only_new_rows_have_is_scored_with_a_warning(zeros):
    x = narrow(zeros)
    x[:, 0] = narrow()[:, 0]
    fit, new, moved = default(2).fit(x), x[:2].copy(), x[:2].copy()
    new[:, 0] = 0, 1
    moved[:, 0] = x[:, 0].min() / 2, (1 + x[:, 0].max()) / 2
    with pytest.warns(DataWarning, match="no such exact 0s or 1s in the columns '0'"):
        np.testing.assert_allclose(fit.score_samples(new), fit.score_samples(moved))


@pytest.mark.filterwarnings("ignore::cb_models.DataWarning")
def test_a_boundary_in_a_column_that_had_no_value_is_scored():
    x = narrow()
    x[:, 0] = np.nan
    fit = default(2).fit(x)
    x[:, 0] = 0
    np.testing.assert_array_equal(fit.predict(x), LABELS)
    assert np.isfinite(fit.score(x))


def test_a_warm_start_keeps_its_family_and_gains_inflation():
    fit = default(2, warm_start=True).fit(narrow())
    assert fit.fit(narrow(0.05)).likelihood_ == "beta-inflated"
    np.testing.assert_allclose(fit.means_, default(2).fit(narrow(0.05)).means_, atol=1e-4)
    assert fit.fit(narrow()).likelihood_ == "beta-inflated"


def test_weights_that_add_up_to_one_change_no_choice():
    x = np.random.default_rng(0).random((120, 2))
    plain, weighted = (
        CBMixture(2, n_init=2, random_state=0).fit(x, sample_weight=weights)
        for weights in (None, np.full(120, 1 / 120))
    )
    assert (weighted.likelihood_, weighted.n_parameters_) == (plain.likelihood_, 5)
