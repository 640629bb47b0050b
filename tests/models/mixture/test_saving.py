import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from cb_models import DataWarning
from cb_models.mixture import CBMixture

from ...support import FIXTURES
from .samples import (
    BETA_TRUTH,
    NEAR_HALF,
    beta_log_density,
    beta_mixture,
    beta_rows,
    cb_log_density,
    cb_mixture,
    default,
    exact_log_density,
    recovered,
    tight,
    with_boundaries,
)

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def test_saving_and_loading(tmp_path):
    x, path = pd.DataFrame(cb_mixture(0)[0]).add_prefix("c"), tmp_path / "mixture.json"
    mixture = CBMixture(np.int64(3), random_state=0).fit(x)
    mixture.save(path)
    loaded = CBMixture.load(path)
    assert loaded.get_params() == mixture.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(x), mixture.predict_proba(x))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(x.iloc[:, ::-1])
    text = path.read_text()
    for damaged, message in (
        (text[:200], "truncated"),
        (json.dumps(json.loads(text) | {"version": 99}), "newer"),
        (text.replace('"cb"', '"gamma"'), "likelihood must be one of"),
    ):
        path.write_text(damaged)
        with pytest.raises(ValueError, match=message):
            CBMixture.load(path)


def test_a_mixture_of_format_1_still_opens():
    mixture = CBMixture.load(FIXTURES / "mixture_v1.json")
    stored, x = json.loads((FIXTURES / "mixture_v1.json").read_text()), cb_mixture(0)[0]
    exact = cb_log_density(x, stored["weights"], np.array(stored["logits"]))
    np.testing.assert_allclose(mixture.score_samples(x), exact)
    assert recovered(mixture, 0)


def test_a_mixture_of_format_2_still_opens():
    mixture, x = CBMixture.load(FIXTURES / "mixture_v2.json"), tight()
    np.testing.assert_allclose(mixture.means_, [x[:180].mean(0), x[180:].mean(0)])
    assert mixture.score(x) == pytest.approx(mixture.objectives_[-1])


def test_a_mixture_of_format_3_still_opens():
    stored, x = json.loads((FIXTURES / "mixture_v3.json").read_text()), beta_rows()
    exact = beta_log_density(
        x, stored["weights"], {name: np.array(stored[name]) for name in BETA_TRUTH}
    )
    mixture = CBMixture.load(FIXTURES / "mixture_v3.json")
    np.testing.assert_allclose(mixture.score_samples(x), exact, atol=1e-9)


def test_stored_precisions_are_checked(tmp_path):
    x, path = beta_rows(), tmp_path / "mixture.json"
    fit = beta_mixture(2).fit(x)
    fit.save(path)
    stored = json.loads(path.read_text())
    assert CBMixture.load(path).bic(x) == fit.bic(x)
    path.write_text(json.dumps(stored | {"log_precisions": [1.0, 2.0, 3.0, 4.0]}))
    with pytest.raises(ValueError, match=r"damaged.*log_precisions must have the shape"):
        CBMixture.load(path)


def inflated_beta_log_density(x, stored):
    """The log density of each row under a stored beta mixture with inflation."""
    names = "logits", "log_precisions", "zero_logits", "one_logits"
    logits, log_precisions, zero, one = (np.array(stored[name]) for name in names)
    zero, one, inside = softmax([zero, one, 0 * one], axis=0)
    a, b = np.exp(log_precisions) * expit([logits, -logits])
    x = x[:, None]
    log_probs = np.select([x == 0, x == 1], [zero, one], inside * stats.beta.pdf(x, a, b))
    return logsumexp(np.nansum(np.log(log_probs), axis=-1), b=stored["weights"], axis=1)


def test_a_mixture_of_format_4_still_opens():
    path, x = FIXTURES / "mixture_v4.json", with_boundaries()
    exact = inflated_beta_log_density(x, json.loads(path.read_text()))
    mixture = CBMixture.load(path)
    np.testing.assert_allclose(mixture.score_samples(x), exact, atol=1e-9)
    # A weight; and in both components five betas, five masses at 0 and one at 1.
    assert mixture.bic(x) == pytest.approx(33 * np.log(300) - 2 * exact.sum())


def test_the_choice_is_saved(tmp_path):
    x, path = with_boundaries(), tmp_path / "mixture.json"
    fit = default(2).fit(x)
    fit.save(path)
    loaded = CBMixture.load(path)
    assert (loaded.likelihood, loaded.likelihood_) == ("auto", "beta-inflated")
    assert loaded.bic(x) == fit.bic(x)
    with pytest.warns(DataWarning, match="no such exact"):
        assert loaded.score(np.ones((1, 5))) == fit.score(np.ones((1, 5)))


def stored_with_order(path, order):
    CBMixture(likelihood="cobin").fit(NEAR_HALF).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"orders": [order]}))
    return CBMixture.load(path)


def test_a_stored_mixture_takes_any_whole_order(tmp_path):
    mixture = stored_with_order(tmp_path / "mixture.json", 100)
    expected = [exact_log_density(x, 100) for x in NEAR_HALF.ravel()]
    np.testing.assert_allclose(mixture.score_samples(NEAR_HALF), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"mixture\.json is damaged.*from 1 to 500"):
        stored_with_order(tmp_path / "mixture.json", 2.5)


def test_a_warm_start_moves_to_an_order_that_em_tries(tmp_path):
    mixture = stored_with_order(tmp_path / "mixture.json", 499)
    mixture.set_params(warm_start=True).fit(NEAR_HALF)
    expected = np.mean([exact_log_density(x, 500) for x in NEAR_HALF.ravel()])
    assert mixture.objectives_[0] == pytest.approx(expected)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    CBMixture().fit(NEAR_HALF).save("~/mixture.json")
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
