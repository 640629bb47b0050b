"""`regress`: from a formula to a fitted regression."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cb_ppl import core
from cb_ppl.core import cobin
from cb_ppl.core.irwin_hall import MAX_ORDER

from ..inference import arviz
from ..inference.engines import Draws, Effort, choose_backend, load
from ..messages import one_of, warn_of_fit
from ..threads import in_turn
from . import criticism, links
from .design import Design
from .families import FAMILIES, Response, Sample, draw_orders
from .problem import Problem, pose, starting_point
from .result import Regression, linear_predictor

METHODS = ("nuts", "svi")


@in_turn()
def regress(
    formula: str,
    data: Any,
    family: str = "micobin",
    link: str = "logit",
    group: str | None = None,
    method: str = "nuts",
    backend: str | None = None,
    seed: int = 0,
    *,
    priors: Mapping[str, Any] | None = None,
    max_order: int = cobin.DEFAULT_MAX_ORDER,
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    steps: int = 2000,
    progress: bool = True,
) -> Regression:
    """Bayesian regression of a response in [0, 1].

    Args:
        formula: in formulaic's language, such as `"y ~ x * C(site) + np.log(z)"`.
        data: a data frame, or a mapping of columns.
        family: `micobin` and `cb` allow exact 0s and 1s; `cobin` and `beta` do not.
        link: `logit` of the mean, or `cobit`, where the linear predictor is the CB's logit η.
        group: a column whose levels each get a random intercept.
        method: `nuts` or `svi`.
        backend: `numpyro` or `pyro`; the first that is installed by default.
        priors: replacements by name, in your units. A term takes a normal's (mean, sd);
            `dispersion` a beta's two shapes; `precision` the (mean, sd) of its logarithm;
            `order` one weight for each order; `group_sd` the scale of a half-normal. Where a term
            has one of those four names, the other is written in brackets: `(precision)`.
        max_order: the largest order of cobin and micobin; at most 500.
        chains, warmup, draws: NUTS's effort. SVI gives as many independent draws.
        steps: SVI's effort.

    >>> data = {"y": [0.0, 0.2, 0.3, 0.6, 0.7, 1.0], "x": [1, 2, 3, 4, 5, 6]}
    >>> fit = regress("y ~ x", data, family="cb", chains=2, draws=200, progress=False)
    >>> list(fit.summary().index)
    ['Intercept', 'x']
    """
    one_of("family", family, FAMILIES)
    one_of("link", link, links.LINKS)
    one_of("method", method, METHODS)
    if max_order not in range(1, MAX_ORDER + 1):
        raise ValueError(f"max_order must be a whole number from 1 to {MAX_ORDER}.")
    effort, backend = Effort(chains, warmup, draws, steps, seed, progress), choose_backend(backend)
    design = Design.build(formula, data, group)
    criticism.check_ends(design, family)
    criticism.check_separation(design, link, priors or {})
    problem, scaling = pose(design, family, link, priors or {}, max_order)
    rng = np.random.default_rng(seed)

    result = _sample(problem, method, backend, effort, rng)
    values = result.values
    values["coefficients"] = scaling.to_user(values["coefficients"])
    if group is not None:
        values["group_sd"] = problem.unit * values["group_sd"]
        values["group_effects"] = values["group_sd"][..., None] * values["group_effects"]
    predictor = partial(linear_predictor, design.x, design.codes)

    def orders(sample: Sample) -> np.ndarray:
        tilt = core.log_prob(links.logits(link, predictor(sample)), problem.y).sum(axis=1)
        log_probs = problem.dispersion_prior + np.outer(tilt, np.arange(1, max_order + 1))
        return draw_orders(log_probs, 1, rng)[:, 0]

    if family == "cobin":
        values["order"] = arviz.over_draws(orders, values, len(problem.y), progress).astype(int)
    _warn_of_largest_order(values, max_order)

    response = Response(family, link, max_order)
    idata = arviz.to_arviz(
        result,
        {"coefficients": ("term",), "group_effects": ("group",)},
        {"row": design.y.index, "term": design.terms} | ({"group": design.levels} if group else {}),
        {"y": (("row",), problem.y)},
        lambda sample: response.log_prob(predictor(sample), sample, problem.y),
        lambda sample: response.draw(predictor(sample), sample, rng),
        {"formula": formula, "family": family, "link": link, "method": method, "backend": backend},
        progress,
    )
    arviz.warn_of_diagnostics(idata, result)
    criticism.warn_of_coverage(problem.y, np.vstack(idata.posterior_predictive["y"].values))
    return Regression(idata, design, response)


def _sample(
    problem: Problem, method: str, backend: str, effort: Effort, rng: np.random.Generator
) -> Draws:
    engine, models = load(backend, __package__)
    with engine.isolated(float, effort.seed):
        model = partial(models.model, problem.convert(engine.array))
        if method == "nuts":
            starts = [starting_point(problem, rng, jitter=0.3) for _ in range(effort.chains)]
            return engine.nuts(model, starts, effort, dense=["coefficients"])
        start = starting_point(problem, rng, jitter=0.0)
        shapes = {name: value.shape for name, value in start.items()}
        return engine.svi(
            model, engine.normal_guide(model, start), shapes, effort, 0.03, particles=4
        )


def _warn_of_largest_order(values: Sample, max_order: int) -> None:
    pressed = "order" in values and (values["order"] > 0.95 * max_order).mean() > 0.05
    if "dispersion" in values:
        pressed = cobin.truncated_mass(values["dispersion"], max_order).mean() > 0.05
    if pressed:
        warn_of_fit(
            f"The fit presses against the largest order, {max_order}: the data may be less spread "
            f"than this allows. Raise max_order (up to {MAX_ORDER}), or try the beta family."
        )
