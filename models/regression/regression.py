"""A fitted regression."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from cb_ppl.core.noise import NumPyNoise

from ..inference import arviz
from ..inference.arviz import InferenceData
from ..support.files import user_path
from ..support.messages import warn_of_data
from .averages import Averager
from .boundaries import Boundary
from .effects import (
    Grid,
    Names,
    as_list,
    average_change,
    marginal_effects,
    marginal_means,
    pairwise_contrasts,
)
from .model import Designs
from .plots import check_figure, effect_figure, map_figure, prior_check_figure, residual_figure
from .posterior import Estimated, Facts, Fitted, Posterior, summarise, typical_rows
from .predict import choose_groups, new_designs, own_designs, predict_with_intervals
from .report import Report, akaike_criterion, explained_variance, parameter_summary
from .residuals import predictive_ranks
from .significance import (
    check_same_rows,
    likelihood_ratio,
    wald_against,
    wald_tests,
    why_not_nested,
)
from .specification import Built, Specification, as_table
from .storage import read_folder, write_folder

# These limits trade the noise in a picture or a check against its time.
_PLOTTED_ROWS = 5000
_REPLICATED_ROWS, _REPLICATES = 20_000, 400
_PRIOR_REPLICATES = 60
_DRAWS_FOR_FITTED, _DRAWS_FOR_MAP = 100, 400

_LARGE_BYTES = 10**8
"""Saving more pointwise arrays than this gets a warning."""


class Regression:
    """What `regress` and `load_regression` return. Results are on the scale of 0 to 1.

    `print(fit)` shows a report, and so does a notebook.

    Attributes:
        log_likelihood: at the mode, with random effects integrated out; None unless by `laplace`,
            and for the fractional family.
        dropped: the number of rows that `missing="drop"` left out.
    """

    def __init__(
        self,
        idata: InferenceData,
        _specification: Specification,
        _built: Built,
        _facts: Facts,
        _progress: bool = True,
    ) -> None:
        self._draws = idata
        self._specification = _specification
        self._built = _built
        self._facts = _facts
        self.log_likelihood = _facts.get("log_likelihood")
        self.dropped = _facts["dropped"]
        self._posterior = Posterior.of(_built.model, idata, _progress, _facts.get("estimates"))

    def __repr__(self) -> str:
        return "Regression({formula!r}, {family}, by {method})".format(
            **self._draws.posterior.attrs
        )

    def __str__(self) -> str:
        return self._report.text()

    def _repr_html_(self) -> str:
        return self._report.html()

    @cached_property
    def _report(self) -> Report:
        fitted = Fitted(self._draws, self._specification, self._built, self._facts)
        return Report.of(fitted, self.r2())

    @cached_property
    def idata(self) -> Any:
        """The ArviZ data. Its pointwise likelihood and predictive draws are made on first use.

        The log likelihood includes a row's weight, so ArviZ's LOO leaves out all copies of a row,
        where `compare` leaves out one. A fractional logit's draws are no posterior: use `compare`
        for it.
        """
        if hasattr(self._draws, "posterior_predictive"):
            return self._draws
        built = self._built
        rows = self._all_rows()
        size = self._draws.posterior.sizes
        indices = np.arange(len(self._posterior)).reshape(size["chain"], size["draw"])

        def log_likelihood() -> np.ndarray:
            log_probs = self._posterior.log_likelihood(built.designs, built.response, rows)
            return log_probs.reshape(*indices.shape, -1)

        def predict(draws: int) -> np.ndarray:
            drawn = self._replicate(self._posterior.take(indices[:, :draws].ravel()), rows)
            return built.response.as_observed(drawn).reshape(len(indices), -1, len(rows))

        return arviz.with_pointwise(self._draws, log_likelihood, predict)

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion, from `log_likelihood`; lower is better."""
        return None if self.log_likelihood is None else akaike_criterion(self._facts)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate the mean, sd, interval, ESS and R-hat of all but the single random effects.

        Unless the fit is Bayesian, `mean` and `sd` are the estimate and its standard error, and a
        coefficient's interval is Wald's.
        """
        return parameter_summary(self._draws, self._facts, prob)

    def predict(
        self,
        new_data: Any = None,
        prob: float = 0.9,
        *,
        new_groups: bool = False,
        seed: Any = 0,
        unseen: str = "error",
        groups: bool = True,
    ) -> pd.DataFrame:
        """Predict each row's `mean` with its interval, and `lower` and `upper` for a new value.

        Args:
            new_data: a data frame, or a mapping of columns, with the covariates. Without it, the
                fit's own rows are predicted.
            prob: of the central intervals.
            new_groups: each row belongs to new groups, and needs no columns for them.
            unseen: for a group's level that the fit has not seen, raise an `error`, or `draw` its
                effects. Known levels keep theirs, so a new plot keeps the effect of its site.
            groups: if False, the groups' effects are 0, and need no columns. A `gp` term stays.

        Returns:
            A data frame with the columns `mean`, `mean_lower`, `mean_upper`, `lower` and `upper`.

        Raises:
            ValueError: if a value is missing, a level is new, or a row is not estimable.
        """
        if not isinstance(seed, Integral):  # None, a generator, or whatever else NumPy takes
            seed = int(np.random.default_rng(seed).integers(2**63))
        which = choose_groups(groups, new_groups, unseen)
        table = self._built.table if new_data is None else as_table(new_data)
        if not len(table):
            raise ValueError("There are no rows to predict.")
        parts: Iterable[Designs] = [own_designs(self._built.designs, which)]
        if new_data is not None:
            parts = new_designs(self._built.model, table, which)
        return predict_with_intervals(self._posterior, parts, table.index, prob, seed)

    def effects(self, prob: float = 0.9, *, over: str = "population") -> pd.DataFrame:
        """Compute average marginal effects on the mean response, with `sd`, `lower` and `upper`.

        A number gets its slope, a column of 0s and 1s the change from 0 to 1, and a factor each
        level minus the first. So does a number that stands for levels, as in `C(year - 2000)`. They
        are averaged over the fitted rows with their weights, and `over` is as for `means`.

        Dates get no row; use `contrast`. A term that jumps, such as `I(x > 5)`, gives a warning and
        the slope between the jumps, or the whole change if there is no slope. An infinite slope, as
        `sqrt(x)` has at 0, gives a warning and NaN.

        Up to 1,000 draws are averaged over at most 2,000 distinct rows. With more rows, the error
        of that subset is measured against all rows at the estimates, and subtracted.
        """
        return marginal_effects(Averager(self._built, self._posterior, over), prob)

    def contrast(
        self,
        covariate: str,
        first: Any,
        second: Any,
        prob: float = 0.9,
        *,
        over: str = "population",
    ) -> pd.Series:
        """Compute the change in the average response as all rows go from one value to another."""
        averager = Averager(self._built, self._posterior, over)
        found = average_change(averager, averager.known(covariate), first, second)
        return summarise(found, pd.Index([f"{covariate}: {second} − {first}"]), prob).iloc[0]

    def means(
        self,
        covariates: Names,
        prob: float = 0.9,
        *,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        simultaneous: bool = False,
        over: str = "population",
    ) -> pd.DataFrame:
        """Compute marginal means: the average response when all rows are given the same values.

        Args:
            covariates: one name or several. Each combination of their values gets a row.
            prob: of the central intervals.
            by: more covariates, which come first in the index.
            at: the values of some of them. By default a factor takes all its levels, and a number
                its values if it has at most ten, or else its quartiles.
            simultaneous: widen the intervals so that all of them hold together with `prob`.
            over: in a mixed model, the `population` from which the groups were sampled, or only
                the `observed` groups.

        Returns:
            The columns `mean`, `sd`, `lower` and `upper`. `mean` is taken at the estimates, or in
            a Bayesian fit averaged over the draws. A mean that needs a combination of levels that
            an interaction never saw is NaN.
        """
        averager = Averager(self._built, self._posterior, over)
        grid = Grid.of(averager, [*as_list(by), *as_list(covariates)], at)
        return marginal_means(averager, grid, prob, simultaneous)

    def contrasts(
        self,
        covariate: str,
        prob: float = 0.9,
        *,
        by: Names = None,
        at: Mapping[str, Any] | None = None,
        simultaneous: bool = False,
        over: str = "population",
    ) -> pd.DataFrame:
        """Contrast the `means`: each level minus each earlier one, within each level of `by`.

        The other arguments and the columns are those of `means`. A row is labelled as `b − a`.
        """
        if not isinstance(covariate, str):
            raise TypeError("contrasts takes the name of one covariate. Give any others as `by`.")
        averager = Averager(self._built, self._posterior, over)
        grid = Grid.of(averager, [*as_list(by), covariate], at)
        return pairwise_contrasts(averager, grid, prob, simultaneous)

    def tests(self) -> pd.DataFrame:
        """Test each fixed term by a joint Wald test of type II: `statistic`, `df` and `p`.

        The terms of other formulas are labelled as `dispersion: x` and `zeros: x`. Groups and `gp`
        terms are random, and have no row. If terms share a part that is not a term itself, as
        `a:x + b:x` share `x`, the first one includes that part.

        Raises:
            ValueError: if the fit is Bayesian.
        """
        self._require_estimates()
        return wald_tests(self._built, self._posterior, self._facts)

    def test_against(self, smaller: "Regression") -> pd.Series:
        """Test a nested fit by the likelihood ratio, and return `statistic`, `df` and `p`.

        A variance of 0 lies on a boundary, so the p of a random term is up to twice too large. The
        fractional family has no likelihood, and tests the further fixed terms as `tests` does.

        Raises:
            ValueError: if either fit is Bayesian, if they are of other rows, or if
                this model does not contain the smaller one.
        """
        if not isinstance(smaller, Regression):
            raise TypeError("test_against takes a fit: call regress with the smaller formula.")
        for fit in (self, smaller):
            fit._require_estimates()
        check_same_rows(self._built, smaller._built)
        if cause := why_not_nested(smaller._built, self._built):
            is_reversed = not why_not_nested(self._built, smaller._built)
            advice = "Call larger.test_against(smaller)" if is_reversed else "Use aic or compare()"
            raise ValueError(
                f"The smaller fit is not nested in this one: it has {cause}. {advice}."
            )
        if self._specification.is_fractional:
            return wald_against(self._built, self._posterior, self._facts, smaller._built)
        return likelihood_ratio(self._facts, smaller._facts)

    def _require_estimates(self) -> None:
        if not self._posterior.has_estimates:
            raise ValueError(
                'Tests need the fractional family, or maximum likelihood: method="laplace" and '
                'priors="flat". '
                "With priors, read the intervals, or use compare()."
            )

    def r2(self) -> pd.Series:
        """Compute the proportion of the response's variance that the model explains.

        `marginal` is that of the fixed terms, and `conditional` adds the groups' effects. Both
        are variances under the fit, after Nakagawa and Schielzeth; the manual defines them.
        """
        return explained_variance(self._built, self._posterior)

    def residuals(self, seed: int = 0) -> pd.Series:
        """Compute each row's randomised quantile residual, standard normal if the model fits.

        For the fractional and beta families they come from the cdf, and reach ±7.9. For the others
        they are ranks among 1,000 draws, and reach about ±3.3.
        """
        ranks = predictive_ranks(self._built, self._posterior, self._all_rows(), seed)
        return pd.Series(ndtri(ranks), self._built.table.index, name="residual")

    def check_ends(self, prob: float = 0.9) -> pd.DataFrame:
        """Compare the `observed` proportions of 0s and 1s with those in data drawn from the fit."""
        response = self._built.response
        drawn = self._replicates(self._typical(_REPLICATED_ROWS))
        proportions = np.array([(drawn == boundary.value).mean(axis=1) for boundary in Boundary])
        labels = pd.Index([boundary.label for boundary in Boundary])
        table = summarise(Estimated(proportions.mean(axis=1), proportions), labels, prob)
        table = table.drop(columns="sd").rename(columns={"mean": "predicted"})
        table.insert(
            0, "observed", np.average(response.at_boundaries(), axis=1, weights=response.weights)
        )
        return table

    def prior_predictive(self, draws: int = 200, seed: int = 0) -> np.ndarray:
        """Draw data sets from the priors alone, in the shape (draws, rows).

        Raises:
            ValueError: if the priors are flat, as the fractional family's are.
        """
        return self._replicate(self._prior(draws, seed), self._all_rows(), seed)

    def plot_effect(
        self,
        covariate: str,
        prob: float = 0.9,
        *,
        by: str | None = None,
        residuals: bool = True,
        over: str = "population",
    ) -> Figure:
        """Plot the mean response along a covariate, averaged over others, with partial residuals.

        `by` draws a curve for each level of a second covariate, or for three of its quantiles.
        `residuals=False` leaves the dots out, and `over` is as for `means`.
        """
        averager = Averager(self._built, self._posterior, over)
        covariate = averager.known(covariate)
        if by:
            by = averager.known(by)
        return effect_figure(averager, covariate, by, prob, residuals)

    def plot_check(self) -> Figure:
        """Plot the data beside data sets drawn from the fit, and each row against its mean."""
        rows = self._typical(_PLOTTED_ROWS)
        return check_figure(self._built.response.y.iloc[rows], self._replicates(rows))

    def plot_prior_check(self) -> Figure:
        """Plot the data beside data sets drawn from the priors."""
        rows = self._typical(_PLOTTED_ROWS)
        drawn = self._replicate(self._prior(_PRIOR_REPLICATES, seed=0), rows, seed=0)
        return prior_check_figure(self._built.response.y.iloc[rows], drawn)

    def plot_residuals(self) -> Figure:
        """Plot the quantile residuals in a normal QQ plot, and against the fitted means.

        At most 5,000 rows are shown, chosen in proportion to their weights. The envelope treats
        weights as counts, so it is too narrow for survey weights.
        """
        rows = self._typical(_PLOTTED_ROWS)
        ranks = predictive_ranks(self._built, self._posterior, rows)
        fitted = self._posterior.at_most(_DRAWS_FOR_FITTED).fitted(self._built.designs, rows)
        return residual_figure(ndtri(ranks), fitted)

    def plot_map(self) -> Figure:
        """Map the posterior mean and sd of the effect of a term `gp(east, north)`.

        Raises:
            ValueError: if the model has no such term.
        """
        if not (terms := self._built.model.spatial_terms):
            raise ValueError("A map needs a term such as gp(east, north).")
        term = terms[0]
        locations = term.encoding.matrix(self._built.table)
        sample = self._posterior.at_most(_DRAWS_FOR_MAP).sample
        names = [name.removeprefix("I(").removesuffix(")") for name in term.encoding.names]
        return map_figure(lambda x: term.value(sample, term.sines(x)), locations, names)

    def save(self, folder: str | Path, *, pointwise: bool = True) -> None:
        """Write the model, its draws and the data's columns in use, for `load_regression`.

        An earlier fit in the folder is replaced as a whole or not at all, and other files stay.
        Two processes must not save to one folder at once.

        Args:
            folder: it is made if need be.
            pointwise: also store each row's log likelihood and predictive draws, as ArviZ's LOO
                needs them in posterior.nc. They take 16 bytes for each row and draw. Without them,
                a loaded fit makes them on first use.
        """
        size = arviz.pointwise_bytes(len(self._posterior), len(self._built.table))
        if pointwise and size > _LARGE_BYTES:
            warn_of_data(
                f"The fit's pointwise arrays take about {size / 1e6:,.0f} MB. To leave them out, "
                "pass pointwise=False (--no-pointwise): they are then made on first use."
            )
        idata = self.idata if pointwise else arviz.without_pointwise(self._draws)
        fitted = Fitted(idata, self._specification, self._built, self._facts)
        write_folder(user_path(folder), fitted)

    def _all_rows(self) -> np.ndarray:
        return np.arange(len(self._built.table))

    def _typical(self, most: int) -> np.ndarray:
        return typical_rows(self._built, self._posterior, most)

    def _prior(self, draws: int, seed: int) -> Posterior:
        """Draw the reported parameters from their priors."""
        if self._specification.has_estimates:
            raise ValueError(
                'The fractional family and priors="flat" have no priors to draw from. Name a '
                "family such as the beta, with its default priors or your own."
            )
        model = self._built.model
        rng = np.random.default_rng(seed)
        sample = model.report({site.name: site.draw_prior(draws, rng) for site in model.sites})
        if model.order_prior is not None:
            probabilities = np.exp(model.order_prior)
            sample["order"] = 1 + rng.choice(len(probabilities), draws, p=probabilities)
        return Posterior(model, sample)

    def _replicate(
        self, posterior: Posterior, rows: np.ndarray, seed: int | None = None
    ) -> np.ndarray:
        """Draw a response for each of these draws and rows, by default with the fit's seed."""
        noise = NumPyNoise(np.random.default_rng(self._facts["seed"] if seed is None else seed))
        distribution = self._built.model.distribution
        return posterior.over_rows(
            self._built.designs, rows, lambda _, x: distribution.draw(x, noise)
        )

    def _replicates(self, rows: np.ndarray) -> np.ndarray:
        """Draw data sets from the fit, rounded as the data was."""
        drawn = self._replicate(self._posterior.at_most(_REPLICATES), rows)
        return self._built.response.as_observed(drawn)


def load_regression(folder: str | Path, *, trust: bool = False) -> Regression:
    """Open what `Regression.save`, or `cb-ppl regress`, wrote.

    Args:
        folder: the fit's folder.
        trust: a formula is code. Without this, one with anything but arithmetic and known
            transforms is refused.

    Returns:
        The `Regression`, which predicts as the saved one did.

    Raises:
        ValueError: if a file is damaged or from a newer release, or the formula is not trusted.
    """
    return Regression(*read_folder(user_path(folder), trust))
