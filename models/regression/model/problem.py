"""A model with its data, as the samplers take it."""

from dataclasses import dataclass
from typing import Self

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import logsumexp

from .likelihood import Likelihood, SharedOrder
from .model import Designs, Model
from .sites import Values


@dataclass(frozen=True)
class Problem:
    """The one argument of the models for Pyro and NumPyro."""

    model: Model
    designs: Designs
    likelihood: Likelihood | SharedOrder

    @classmethod
    def for_sampling(cls, model: Model, designs: Designs, likelihood: Likelihood) -> Self:
        """Make the problem, with cobin's order summed out."""
        if model.order_prior is None:
            return cls(model, designs, likelihood)
        return cls(model, designs, SharedOrder.of(likelihood, model.order_prior))

    def log_likelihood(self, values: Values) -> Array:
        """Compute the log likelihood of all rows together."""
        predictors = self.model.predictors_at(values, self.designs)
        if isinstance(self.likelihood, SharedOrder):
            return logsumexp(self.likelihood.log_probs(predictors))
        return namespace(predictors.mean).sum(self.likelihood.log_prob(predictors), axis=-1)
