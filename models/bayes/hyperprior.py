"""The priors and formulas that all methods of `fit_lambda` share."""

import math
from typing import NamedTuple

from cb_ppl import core
from cb_ppl.core.arrays import Array, namespace

Prior = tuple[float, float, float]
"""The α, β and ν of a C-Beta."""


class LogNormal(NamedTuple):
    loc: float
    scale: float

    @property
    def log_range(self) -> tuple[float, float]:
        """Return where a grid looks for the log. Ample data can carry it far into a tail."""
        return self.loc - 10 * self.scale, self.loc + 10 * self.scale


FLAT = (1e-20, 1e-20, 0.0)
"""The default prior is flat in the logit, under which the posterior mean is the sample mean."""
LOG_DISPERSION = 3.0, 0.0, 2.0
"""The degrees of freedom, location and scale of its Student prior, which is centred on a CB's."""
LIKENESS = LogNormal(math.log(20), 1.5)
"""How many values the groups' typical dispersion is worth to each of them."""
STRENGTH = LogNormal(0.0, 3.0)
"""How many values the population's mean is worth to each group. Groups then differ by a twentieth
to twenty times as much as values within them do, with a probability of 95%."""


def pseudo_counts(logits: Array, strength: Array) -> tuple[Array, Array, Array]:
    """Return (α, β, ν) worth `strength` observations at the mean μ(logits)."""
    return strength * core.mean(logits), strength * core.mean(-logits), strength


def quasi_log_likelihood(
    logits: Array, log_dispersion: Array, estimate: Array, found: Array, rows: Array
) -> Array:
    """Score a column by its maximum-likelihood logit, and the dispersion that is `found` in it.

    In the logit this is the CB's likelihood, with each value weighted by 1 / dispersion. In the
    dispersion it is that of a normal sample's variance (Nelder and Pregibon, 1987).
    """
    deviance = 2 * rows * core.kl_divergence(estimate, logits) + (rows - 1) * found
    return -(deviance * namespace(logits).exp(-log_dispersion) + rows * log_dispersion) / 2
