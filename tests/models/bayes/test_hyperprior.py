"""The conjugate update of a group's prior."""

import numpy as np

from cb_models.bayes.hyperprior import pseudo_counts
from cb_ppl import core


def test_data_adds_its_log_likelihood_to_the_log_prior():
    x = np.random.default_rng(0).random(12)
    logits = np.linspace(-6, 6, 7)
    probs = 1 / (1 + np.exp(-logits))
    # A C-Beta's log density is linear in α, β and ν, with these coefficients.
    terms = np.array(
        [np.log(probs), np.log1p(-probs), core.log_prob(logits, 0.0) - np.log1p(-probs)]
    )
    prior = np.array(pseudo_counts(np.array(1.5), 4.0))
    posterior = np.array(pseudo_counts(np.array(1.5), 4.0, x.mean(), len(x)))
    log_likelihood = core.log_prob(logits, x[:, None]).sum(axis=0)
    np.testing.assert_allclose((posterior - prior) @ terms, log_likelihood, atol=1e-12)
