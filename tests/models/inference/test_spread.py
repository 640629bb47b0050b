import warnings

import numpy as np
import pytest

from cb_models import FitWarning
from cb_models.inference import spread
from cb_ppl import core


def check(x):
    logits = core.inverse_mean(x.mean(axis=0, keepdims=True))
    counts = np.full(logits.shape, len(x))
    spread.warn(logits, counts, len(x) * x.var(axis=0, keepdims=True), None, "so take cobin")


@pytest.mark.parametrize("logit", [0.0, 3.0, -30.0])
def test_the_cbs_own_draws_seldom_get_a_warning(logit):
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(300):
            check(core.icdf(np.array(logit), rng.random((100, 1))))
    assert len(caught) <= 2


def test_a_mean_of_four_uniform_values_has_a_quarter_of_the_variance():
    x = np.random.default_rng(0).random((20_000, 1, 4)).mean(axis=-1)
    with pytest.warns(FitWarning, match="variance is 0.25 times the model's, so take cobin"):
        check(x)
