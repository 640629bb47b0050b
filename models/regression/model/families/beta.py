"""The beta distribution, by its mean and its precision."""

from cb_ppl.core import beta
from cb_ppl.core.arrays import Array, namespace

from .. import links
from ..sites import Priors, Site
from .base import Family


class Beta(Family):
    name = "beta"
    prepare = staticmethod(beta.Beta.prepare)  # type: ignore[assignment]
    prepare_cells = staticmethod(beta.Beta.prepare_bins)

    def dispersion(self, priors: Priors) -> Site:
        # Within two sds, the default prior spans precisions from 0.05 to 8,000.
        prior = priors.pair(priors.label("precision"), (3, 3))
        return Site.of("precision", "LogNormal", prior, start=2.0)

    def law(self, predictor: Array, spread: Array) -> beta.Beta:
        law, _ = self.law_and_mean(predictor, spread)
        return law

    def law_and_mean(self, predictor: Array, spread: Array) -> tuple[beta.Beta, Array]:
        precision = namespace(predictor).exp(spread)
        mean, rest = links.mean_and_rest(self.link, predictor)
        return beta.Beta(precision * mean, precision * rest), mean
