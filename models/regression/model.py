"""A regression model: the response's distribution, and the terms of each predictor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import logsumexp

from .boundaries import BoundariesWithSites
from .families import Cobin
from .gaussian_process import GaussianProcess
from .groups import Group
from .likelihood import (
    PREDICTIVE_COEFFICIENTS,
    ByPredictor,
    Likelihood,
    Predictive,
    Predictors,
    ResponseDistribution,
    SharedOrder,
)
from .priors import Site, Values
from .terms import Axes, AxisLabels, Design, Fixed, GroupDesign, RandomTerm, Term, as_matrix

Designs = ByPredictor[tuple[Design, ...]]
"""For each predictor, the design of each of its terms."""
TermsWithDesigns = list[tuple[Term, Design]]


@dataclass(frozen=True)
class Model:
    """Everything that a fit needs, except the rows."""

    distribution: ResponseDistribution
    predictors: ByPredictor[tuple[Term, ...]]
    """The terms of each predictor. Where it has a formula, its coefficients come first."""
    order_prior: np.ndarray | None = field(compare=False)  # None in a sampler's copy; see `Term`
    """For cobin, the log prior probability of each order."""

    @classmethod
    def of(
        cls,
        distribution: ResponseDistribution,
        paired: ByPredictor[TermsWithDesigns],
        order_prior: np.ndarray | None = None,
    ) -> tuple[Self, Designs]:
        """Make a model from terms that come with their designs, and return those too."""
        terms = paired.map(lambda pairs: tuple(term for term, _ in pairs))
        designs = paired.map(lambda pairs: tuple(design for _, design in pairs))
        return cls(distribution, terms, order_prior), designs

    @property
    def terms(self) -> list[Term]:
        return [term for terms in self.predictors for term in terms]

    @property
    def random_terms(self) -> list[RandomTerm]:
        return [term for term in self.terms if isinstance(term, RandomTerm)]

    @property
    def fixed_terms(self) -> dict[str, Fixed]:
        """The fixed terms, by the option that gave their formula. The mean's has the key ""."""
        return {term.of: term for term in self.terms if isinstance(term, Fixed)}

    @property
    def groups(self) -> list[Group]:
        return [term for term in self.terms if isinstance(term, Group)]

    @property
    def processes(self) -> list[GaussianProcess]:
        return [term for term in self.terms if isinstance(term, GaussianProcess)]

    @property
    def spatial_terms(self) -> list[GaussianProcess]:
        return [term for term in self.processes if term.dimensions == 2]

    @property
    def sites(self) -> list[Site]:
        return [site for term in self.terms for site in term.sites]

    @property
    def sampled_sites(self) -> list[Site]:
        """All sites but cobin's order, which samplers sum out."""
        if isinstance(self.distribution.family, Cobin):
            return [site for site in self.sites if site.name != "order"]
        return self.sites

    def designs(
        self,
        table: pd.DataFrame,
        design: Callable[[Term, pd.DataFrame], Design] = lambda term, rows: term.design(rows),
    ) -> Designs:
        """Make the designs of new rows. `design` replaces each term's own method."""
        return self.predictors.map(lambda terms: tuple(design(term, table) for term in terms))

    def paired(self, designs: Designs) -> ByPredictor[TermsWithDesigns]:
        """Pair each term with its design."""
        return ByPredictor.of(
            list(zip(terms, of_terms, strict=True))
            for terms, of_terms in zip(self.predictors, designs, strict=True)
        )

    def fixed_matrices(self, designs: Designs) -> dict[str, np.ndarray]:
        """Find the design of each of the `fixed_terms`."""
        pairs = (pair for of_predictor in self.paired(designs) for pair in of_predictor)
        return {term.of: as_matrix(design) for term, design in pairs if isinstance(term, Fixed)}

    def group_designs(self, designs: Designs) -> Iterator[tuple[Group, GroupDesign]]:
        """Yield each of the `groups` with its design."""
        for term, design in self.paired(designs).mean:
            if isinstance(term, Group) and isinstance(design, GroupDesign):
                yield term, design

    def predictors_at(self, values: Values, designs: Designs) -> Predictors:
        """Compute the predictors from the sites' values. Terms that have none are left out."""
        predictors = []
        for pairs in self.paired(designs):
            total = sum(
                term.value(term.report(values), design)
                for term, design in pairs
                if all(site.name in values for site in term.sites)
            )
            # This makes an empty sum an array too, of the values' library and leading axes.
            predictors.append(total + 0 * values["coefficients"][..., :1])
        return ByPredictor.of(predictors)

    def report(self, values: Values) -> Values:
        """Turn NumPy draws of the sites into the parameters that the posterior shows."""
        reported: Values = {}
        for term in self.predictors.mean:
            reported |= term.report(values)
        for term in self.predictors.dispersion:
            reported |= self.distribution.family.report(term.report(values))
        of_boundaries = [term for (term,) in self.predictors.boundaries]
        if isinstance(self.distribution.boundaries, BoundariesWithSites):
            free = [
                site.unconstrain(values[site.name]) for term in of_boundaries for site in term.sites
            ]
            return reported | self.distribution.boundaries.report(free)
        for term in of_boundaries:
            reported |= term.report(values)
        return reported

    def predictors_of(self, sample: Values, designs: Designs) -> Predictors:
        """Compute the predictors from reported draws, which run along one axis."""
        zeros = np.zeros((len(sample["coefficients"]), 1))
        paired = self.paired(designs)

        def total(pairs: TermsWithDesigns) -> np.ndarray:
            return sum((term.value(sample, design) for term, design in pairs), zeros)

        if isinstance(self.distribution, Predictive):
            x = as_matrix(designs.mean[0])
            return self.distribution.predictors(
                total(paired.mean), x, sample[PREDICTIVE_COEFFICIENTS]
            )
        if isinstance(self.distribution.family, Cobin):
            dispersion = self.distribution.family.dispersion_of(sample["order"])[:, None]
        else:
            dispersion = total(paired.dispersion)
        if isinstance(self.distribution.boundaries, BoundariesWithSites):
            boundaries = [
                free[:, None] for free in self.distribution.boundaries.from_report(sample)
            ]
        else:
            boundaries = [term.value(sample, design) for ((term, design),) in paired.boundaries]
        return ByPredictor(total(paired.mean), dispersion, tuple(boundaries))

    def axes(self) -> Axes:
        """Name and label the axes of every array that may be reported."""
        axes = {name: axis for term in self.terms for name, axis in term.axes().items()}
        for name in ("cutpoints", "end_probabilities"):
            axes[name] = {"end": self.distribution.boundaries.labels}
        if isinstance(self.distribution, Predictive):
            axes |= self.distribution.axes(self.fixed_terms[""].encoding.names)
        return axes

    def labels(self) -> dict[str, AxisLabels]:
        """Return the labels along each axis."""
        return {axis: labels for axes in self.axes().values() for axis, labels in axes.items()}


@dataclass(frozen=True)
class Problem:
    """A model with its data: the one argument of the Pyro and NumPyro models."""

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
