"""A regression: a law, and for each of its predictors a list of terms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array, logsumexp, namespace

from .likelihood import Likelihood, ResponseLaw, SharedOrder
from .sites import Site, Values
from .terms.base import RandomTerm, Term
from .terms.fixed import Fixed
from .terms.gaussian_process import GaussianProcess
from .terms.group import Group

Designs = tuple[tuple[Any, ...], ...]
"""For each predictor, the design of each of its terms."""


@dataclass(frozen=True)
class Model:
    law: ResponseLaw
    predictors: tuple[tuple[Term, ...], ...]
    """The mean's, the dispersion's, and one for each parameter of the ends."""
    order_prior: np.ndarray | None = field(compare=False)

    @property
    def terms(self) -> list[Term]:
        return [term for terms in self.predictors for term in terms]

    @property
    def random_terms(self) -> list[RandomTerm]:
        return [term for term in self.terms if isinstance(term, RandomTerm)]

    @property
    def fixed_terms(self) -> dict[str, Fixed]:
        """By the option that gave each formula, which for the mean's is empty."""
        return {term.of: term for term in self.terms if isinstance(term, Fixed)}

    @property
    def groups(self) -> list[Group]:
        return [term for term in self.terms if isinstance(term, Group)]

    @property
    def spatial_terms(self) -> list[GaussianProcess]:
        return [t for t in self.terms if isinstance(t, GaussianProcess) and t.box.shape[1] == 2]

    @property
    def sites(self) -> list[Site]:
        return [site for term in self.terms for site in term.sites]

    @property
    def sampled_sites(self) -> list[Site]:
        """Without an order, which samplers sum out."""
        return [s for s in self.sites if not (self.law.family.has_order and s.name == "order")]

    def designs(
        self, table: pd.DataFrame, design: Callable[[Term, pd.DataFrame], Any] | None = None
    ) -> Designs:
        """For new rows. `design` takes the place of each term's own method."""
        design = design or (lambda term, rows: term.design(rows))
        return tuple(tuple(design(term, table) for term in terms) for terms in self.predictors)

    def predictors_at(self, values: Values, designs: Designs) -> list[Array]:
        """From the sites' values. A predictor whose sites are not among them is 0."""
        return [
            sum(
                term.value(term.report(values), design)
                for term, design in zip(terms, rows, strict=True)
                if all(site.name in values for site in term.sites)
            )
            + 0 * values["coefficients"][..., :1]
            for terms, rows in zip(self.predictors, designs, strict=True)
        ]

    def report(self, values: Values) -> Values:
        """NumPy draws of the sites, as the posterior shows them."""
        mean, dispersion, *ends = self.predictors
        reported: Values = {}
        for term in (*mean, *dispersion):
            own = term.report(values)
            reported |= self.law.family.report(own) if term is next(iter(dispersion), None) else own
        if self.law.ends.has_formulas:
            return reported | {
                name: x for (term,) in ends for name, x in term.report(values).items()
            }
        free = [site.free(values[site.name]) for (term,) in ends for site in term.sites]
        return reported | (self.law.ends.report(free) if free else {})

    def predictors_of(self, sample: Values, designs: Designs) -> list[np.ndarray]:
        """From reported draws along one axis."""
        family: Any = self.law.family
        mean = spread = np.zeros((len(sample["coefficients"]), 1))
        for term, design in zip(self.predictors[0], designs[0], strict=True):
            mean = mean + term.value(sample, design)
        if family.has_order:
            spread = family.spread_of(sample["order"])[:, None]
        elif self.predictors[1]:
            pairs = zip(self.predictors[1], designs[1], strict=True)
            spread = spread + sum(term.value(sample, design) for term, design in pairs)
        if self.law.ends.has_formulas:
            of_ends = zip(self.predictors[2:], designs[2:], strict=True)
            return [mean, spread, *(term.value(sample, design) for (term,), (design,) in of_ends)]
        ends = self.law.ends.from_report(sample) if self.law.ends.labels else []
        return [mean, spread, *(free[:, None] for free in ends)]

    def axes(self) -> dict[str, dict[str, Any]]:
        axes = {name: axis for term in self.terms for name, axis in term.axes().items()}
        return axes | {
            name: {"end": self.law.ends.labels} for name in ("cutpoints", "end_probabilities")
        }

    def labels(self) -> dict[str, Any]:
        """The labels along each axis."""
        return {axis: labels for axes in self.axes().values() for axis, labels in axes.items()}


@dataclass(frozen=True)
class Problem:
    """A model with its data, as the back ends take it."""

    model: Model
    designs: Designs
    likelihood: Likelihood | SharedOrder

    @classmethod
    def for_sampling(cls, model: Model, designs: Designs, likelihood: Likelihood) -> "Problem":
        if model.order_prior is None:
            return cls(model, designs, likelihood)
        return cls(model, designs, SharedOrder.of(likelihood, model.order_prior))

    def log_likelihood(self, values: Values) -> Array:
        """Of all rows together."""
        predictors = self.model.predictors_at(values, self.designs)
        if isinstance(self.likelihood, SharedOrder):
            return logsumexp(self.likelihood.log_probs(predictors))
        return namespace(predictors[0]).sum(self.likelihood.log_prob(predictors), axis=-1)
