"""torch's cobin draws that need no gradient, against means of SciPy's truncated exponentials."""

import numpy as np
import pytest
import torch
from scipy import stats

from cb_ppl.torch import ContinuousBinomial

DRAWS = 3000
ORDERS = [1, 2, 7, 100, 500]


@pytest.mark.parametrize("logit", [-5000.0, -3.0, 0.0, 1e-6, 40.0])
def test_draws_of_several_orders_at_once(logit):
    torch.manual_seed(0)
    draws = ContinuousBinomial(torch.tensor(ORDERS), logits=logit).sample((DRAWS,))
    rate = abs(logit)
    distance = stats.truncexpon(rate, scale=1 / rate) if logit else stats.uniform()
    singles = distance.rvs((DRAWS, max(ORDERS)), random_state=np.random.default_rng(0))
    for order, found in zip(ORDERS, draws.T.numpy(), strict=True):
        means = singles[:, :order].mean(axis=1)
        assert stats.ks_2samp(found, 1 - means if logit > 0 else means).pvalue > 1e-3


def test_draws_need_no_exact_expm1_from_an_accelerator(monkeypatch):
    """Apple's is exp(x) − 1, which put the draws at small logits on a boundary."""
    import array_api_compat.torch as xp

    from cb_ppl.core import numerics
    from cb_ppl.torch import ContinuousBernoulli, ContinuousBinomial

    x = torch.linspace(-3, 3, 1001) ** 5 / 50
    exact = x.double().expm1().float()
    monkeypatch.setattr(numerics, "on_accelerator", lambda x: True)
    monkeypatch.setattr(xp, "expm1", lambda x: x.exp() - 1)
    torch.testing.assert_close(numerics.expm1(x), exact, rtol=4e-7, atol=0)
    logits = torch.full((4000,), 1e-9)
    for d in (ContinuousBernoulli(logits=logits), ContinuousBinomial(2, logits=logits)):
        assert abs(d.sample().mean() - 0.5) < 0.03
