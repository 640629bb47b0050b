"""Figure 1: the normalising constant, the density and the mean."""

import numpy as np

from cb_ppl import core
from cb_ppl.core.numerics import logit

from ..support.plotting import panels
from .findings import Claim, Findings, Section, verdict


def report(findings: Findings) -> Section:
    probs = np.arange(1, 1000) / 1000
    x = np.linspace(0, 1, 200)
    log_c = core.log_normalizing_constant(logit(probs))
    mean = core.mean(logit(probs))
    figure, (left, middle, right) = panels(1, 3, size=(3.2, 2.6))
    left.plot(probs, log_c)
    left.set(xlabel="λ", title="log C(λ)")
    for one in (0.1, 0.3, 0.5, 0.7, 0.9):
        middle.plot(x, np.exp(core.log_prob(logit(one), x)), label=f"λ = {one}")
    middle.set(xlabel="x", title="density")
    middle.legend(frameon=False, fontsize=7, loc="upper center")
    right.plot(probs, mean)
    right.plot(probs, probs, ":", color="0.5")
    right.set(xlabel="λ", title="mean μ(λ)")

    least = np.exp(log_c.min())
    at = probs[log_c.argmin()]
    holds = verdict(np.isclose(least, 2) and at == 0.5)
    claim = Claim("The least value of C(λ)", "2 at λ = 0.5", f"{least:g} at λ = {at:g}", holds)
    return Section("Figure 1", "The distribution itself.", figure, claims=[claim])
