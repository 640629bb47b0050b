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
