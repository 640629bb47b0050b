"""The beta distribution, by its mean and its precision."""

from cb_ppl import laws
from cb_ppl.core.arrays import Array, namespace

from ..sites import Priors, Site
from .base import Family


class Beta(Family):
    name = "beta"
    prepare = staticmethod(laws.Beta.prepare)  # type: ignore[assignment]
    prepare_cells = staticmethod(laws.Beta.prepare_cells)

    def dispersion(self, priors: Priors) -> Site:
        prior = priors.pair(priors.label("precision"), (3, 3))
        return Site.of("precision", "LogNormal", prior, start=2.0)

    def law(self, predictor: Array, spread: Array) -> laws.Beta:
        precision = namespace(predictor).exp(spread)
        return laws.Beta(precision * self.mean(predictor), precision * self.mean(-predictor))
