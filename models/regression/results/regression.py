"""A fitted regression."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from cb_ppl.laws import Noise

from ...files import user_path
from ...inference import arviz
from ...threads import keeping_filters
from ..model.specification import Built, Specification, as_table
from . import criticism, pictures, storage
from .effects import Averager, interval_ends, spatial_terms, summarise
from .noise import SharedNoise
from .posterior import Posterior


@keeping_filters
class Regression:
    """What `regress` and `load_regression` return. Results are on the scale of 0 to 1.

    Attributes:
        log_likelihood: at the mode, with random effects integrated out; None unless by `laplace`.
        dropped: the number of rows that `missing="drop"` left out.
    """

    def __init__(
        self,
        idata: Any,
        _specification: Specification,
        _built: Built,
        _facts: dict[str, Any],
        _progress: bool = True,
    ) -> None:
        self._draws = idata
        self._specification = _specification
        self._built = _built
        self._facts = _facts
        self.log_likelihood, self.dropped = _facts.get("log_likelihood"), _facts["dropped"]
        variables = idata.posterior.data_vars.items()
        sample = {name: x.values.reshape(-1, *x.shape[2:]) for name, x in variables}
        self._posterior = Posterior(_built.model, sample, _progress)

    def __repr__(self) -> str:
        return "Regression({formula!r}, {family}, by {method})".format(
            **self._draws.posterior.attrs
        )

    @cached_property
    def idata(self) -> Any:
        """ArviZ data. Its pointwise likelihood and predictive draws are made on first use."""
        if hasattr(self._draws, "posterior_predictive"):
            return self._draws
        table, response, size = self._built.table, self._built.response, self._draws.posterior.sizes
        places = np.arange(len(self._posterior)).reshape(size["chain"], size["draw"])

        def log_likelihood() -> np.ndarray:
            return self._posterior.log_likelihood(table, response).reshape(*places.shape, -1)

        def predict(draws: int) -> np.ndarray:
            drawn = self._replicate(self._posterior.take(places[:, :draws].ravel()), table)
            return response.as_observed(drawn).reshape(len(places), -1, len(table))

        return arviz.with_pointwise(self._draws, log_likelihood, predict)

    @property
    def aic(self) -> float | None:
        """Akaike's information criterion, from `log_likelihood`; lower is better."""
        return self.log_likelihood and 2 * (self._facts["parameters"] - self.log_likelihood)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Each parameter's mean, sd, central interval, ESS and R-hat; not each random effect's.

        With flat priors, `mean` and `sd` are the estimate and its standard error.
        """
        hidden = ("coefficients", "group_effects", "gp_weights")
        names = [
            "coefficients",
            *sorted(n for n in self._posterior.sample if not n.startswith(hidden)),
        ]
        table = arviz.summary(self._draws, names, prob)
        terms = self._draws.posterior["term"].values.tolist()
        for name, pair in self._facts.get("estimates", {}).items():
            if (rows := table.index.str.partition("[").get_level_values(0) == name).any():
                table.loc[rows, ["mean", "sd"]] = np.reshape(pair, (2, -1)).T
        others = (f"({name})" if name in terms else name for name in table.index[len(terms) :])
        return table.set_axis([*terms, *others])

    def predict(
        self, new_data: Any, prob: float = 0.9, *, new_groups: bool = False, seed: int = 0
    ) -> pd.DataFrame:
        """For each new row: the `mean` with its interval, and `lower` and `upper` for a new value.

        Args:
            new_data: a data frame, or a mapping of columns, with the covariates.
            prob: of the central intervals.
            new_groups: each row belongs to new groups, and needs no columns for them.

        Returns:
            A data frame with the columns `mean`, `mean_lower`, `mean_upper`, `lower` and `upper`.

        Raises:
            ValueError: if a value is missing, or a level is new.
        """
        ends, table, law = interval_ends(prob), as_table(new_data), self._built.model.law
        if not len(table):
            raise ValueError("There are no rows to predict.")

        def summarised(_: Any, predictors: list[np.ndarray]) -> np.ndarray:
            mean, value = law.mean(predictors), law.draw(predictors, SharedNoise(seed))
            return np.array(
                [mean.mean(axis=0), *np.quantile(mean, ends, 0), *np.quantile(value, ends, 0)]
            )

        found = self._posterior.over_rows(table, summarised, new_groups=new_groups, seed=seed)
        return pd.DataFrame(
            found.T, table.index, ["mean", "mean_lower", "mean_upper", "lower", "upper"]
        )

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Average marginal effects on the mean response, with their `sd`, `lower` and `upper`.

        A number has its slope, and a factor a row for each level less the first. They are averaged
        over the fit's rows, or 2,000 of them, with each row in its own groups.
        """
        averager = Averager(self._built, self._posterior.at_most(1000), 2000)
        draws = {
            k: v for name in averager.covariates for k, v in averager.marginal_effects(name).items()
        }
        return summarise(draws, prob).rename_axis("covariate")

    def contrast(self, covariate: str, first: Any, second: Any, prob: float = 0.9) -> pd.Series:
        """The change in the average response when all rows go from one value to another."""
        averager = Averager(self._built, self._posterior.at_most(1000), 2000)
        before, after = (averager.mean_at({averager.known(covariate): x}) for x in (first, second))
        return summarise({f"{covariate}: {second} − {first}": after - before}, prob).iloc[0]

    def residuals(self, seed: int = 0) -> pd.Series:
        """Each row's randomised quantile residual, standard normal if the model is right."""
        ranks = self._ranks(np.arange(len(self._built.table)), 1000, seed)
        return pd.Series(ndtri(ranks), self._built.table.index, name="residual")

    def check_ends(self, prob: float = 0.9) -> pd.DataFrame:
        """The `observed` shares of 0s and of 1s, beside those of data sets drawn from the fit."""
        response, drawn = self._built.response, self._replicates(400)
        shares = {"zero": (drawn == 0).mean(axis=1), "one": (drawn == 1).mean(axis=1)}
        table = summarise(shares, prob).drop(columns="sd").rename(columns={"mean": "predicted"})
        return table.assign(observed=np.mean(response.at_ends(), axis=1)).iloc[:, [3, 0, 1, 2]]

    def prior_predictive(self, draws: int = 200, seed: int = 0) -> np.ndarray:
        """Data sets drawn from the priors alone, of shape (draws, rows).

        Raises:
            ValueError: if the priors are flat.
        """
        if self._specification.priors == "flat":
            raise ValueError(
                "Flat priors have no draws. Fit with the default priors to check those."
            )
        model, rng = self._built.model, np.random.default_rng(seed)
        sample = model.report({site.name: site.draw_prior(draws, rng) for site in model.sites})
        if model.order_prior is not None:
            sample["order"] = 1 + rng.choice(
                len(model.order_prior), draws, p=np.exp(model.order_prior)
            )
        return self._replicate(Posterior(model, sample), self._built.table, seed)

    def plot_effect(self, covariate: str, prob: float = 0.9, *, by: str | None = None) -> Figure:
        """The mean response along one covariate, averaged over the others, with partial residuals.

        `by` draws a curve for each level of a second covariate, or for three of its quantiles.
        """
        averager = Averager(self._built, self._posterior.at_most(250), 100)
        points = Averager(self._built, self._posterior.at_most(100), 2000)
        covariate, by = averager.known(covariate), by and averager.known(by)
        return pictures.effect(averager, points, covariate, by, prob)

    def plot_check(self) -> Figure:
        """The data beside data sets drawn from the fit, and each row against its fitted mean."""
        rows = self._some_rows()
        drawn = self._replicate(self._posterior.at_most(400), self._built.table.iloc[rows])
        return pictures.check(
            self._built.response.y.iloc[rows], self._built.response.as_observed(drawn)
        )

    def plot_prior_check(self) -> Figure:
        """The data beside data sets drawn from the priors."""
        return pictures.prior_check(self._built.response.y, self.prior_predictive(60))

    def plot_residuals(self) -> Figure:
        """The quantile residuals against the normal's quantiles, and against the fitted mean."""
        rows = self._some_rows()
        fitted = self._posterior.at_most(100).means(self._built.table.iloc[rows]).mean(axis=0)
        return pictures.residuals(ndtri(self._ranks(rows, 1000)), fitted)

    def plot_map(self) -> Figure:
        """The posterior mean and sd of the effect of a term `gp(east, north)`.

        Raises:
            ValueError: if the model has no such term.
        """
        if not (terms := spatial_terms(self._built.model)):
            raise ValueError("A map needs a term such as gp(east, north).")
        term: Any = terms[0]
        places = term.encoding.matrix(self._built.table)
        sample = self._posterior.at_most(400).sample
        names = [name.removeprefix("I(").removesuffix(")") for name in term.encoding.names]
        return pictures.surface(lambda x: term.value(sample, term.sines(x)), places, names)

    def save(self, folder: str | Path) -> None:
        """Write the model, its draws and the data's columns in use, for `load_regression`."""
        folder = user_path(folder)
        storage.write(folder, self.idata, self._specification, self._built.table, self._facts)

    def _some_rows(self, count: int = 5000) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(len(self._built.table))[:count])

    def _replicate(
        self, posterior: Posterior, table: pd.DataFrame, seed: int | None = None
    ) -> np.ndarray:
        noise = Noise(np.random.default_rng(self._facts["seed"] if seed is None else seed))
        return posterior.over_rows(table, lambda _, x: self._built.model.law.draw(x, noise))

    def _replicates(self, draws: int) -> np.ndarray:
        table = self._built.table.iloc[self._some_rows(20_000)]
        return self._built.response.as_observed(
            self._replicate(self._posterior.at_most(draws), table)
        )

    def _ranks(self, rows: np.ndarray, draws: int, seed: int = 0) -> np.ndarray:
        noise = Noise(np.random.default_rng(seed))
        response, law = self._built.response.take(rows), self._built.model.law

        def ranks(part: np.ndarray, predictors: list[np.ndarray]) -> np.ndarray:
            return criticism.ranks(response.take(part), law.draw(predictors, noise), noise.rng)

        return self._posterior.at_most(draws).over_rows(self._built.table.iloc[rows], ranks)

    def _criticise(self) -> None:
        law, rows, some = self._built.model.law, self._some_rows(1000), self._posterior.at_most(100)
        law.family.criticise(some.over_rows(self._built.table.iloc[rows[:100]], lambda _, x: x[1]))
        if len(some) >= 40:
            ranks, response = self._ranks(rows, 100), self._built.response.take(rows)
            criticism.warn_of_coverage(response, ranks, has_masses=bool(law.ends.labels))


@keeping_filters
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
    idata, specification, table, facts = storage.read(user_path(folder))
    return Regression(idata, specification, specification.build(table, trusted=trust), facts)
