"""The one module that speaks to ArviZ, in its versions 0.23 and 1.x."""

import io
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import cb_ppl

from ..files import write_with
from ..imports import keeping_seeds
from ..messages import progress_bar, warn_of_fit
from .engines import Draws

# ArviZ 0.23 announces 1.x with a FutureWarning.
with keeping_seeds(), warnings.catch_warnings(action="ignore", category=FutureWarning):
    import arviz as az

FORMAT_VERSION = 1
MAX_POINTWISE = 2**27
"""The most numbers in the pointwise log likelihood, and in the predictive draws."""
_OLD = az.__version__.startswith("0.")

Sample = dict[str, np.ndarray]
Variable = tuple[tuple[str, ...], np.ndarray]


def over_draws(
    function: Callable[[Sample], np.ndarray], values: Sample, size: int, progress: bool = True
) -> np.ndarray:
    """Apply a function of a few draws, which handles `size` numbers for each, to all draws."""
    chains, draws = next(iter(values.values())).shape[:2]
    flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
    step = max(1, 2**16 // size)
    result = None
    for start in progress_bar(range(0, chains * draws, step), "predicting", progress):
        part = function({name: value[start : start + step] for name, value in flat.items()})
        result = np.empty((chains * draws, *part.shape[1:])) if result is None else result
        result[start : start + step] = part
    assert result is not None
    return result.reshape(chains, draws, *result.shape[1:])


def to_arviz(
    draws: Draws,
    dims: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, Any],
    observed: Mapping[str, Variable],
    log_likelihood: Callable[[Sample], np.ndarray],
    predict: Callable[[Sample], np.ndarray],
    attrs: Mapping[str, Any],
    progress: bool,
) -> Any:
    """ArviZ data. `dims` names the axes of posterior variables that have any."""
    ((name, (data_dims, data)),) = observed.items()
    chains, count = next(iter(draws.values.values())).shape[:2]
    labels = {"chain": np.arange(chains), "draw": np.arange(count)}
    labels |= {dim: _storable(values) for dim, values in coords.items()}
    attrs = {**attrs, "cb_ppl_version": cb_ppl.__version__, "cb_ppl_format": FORMAT_VERSION}

    def group(variables: Mapping[str, Variable], lead: tuple[str, ...] = ("chain", "draw")) -> Any:
        dataset = xr.Dataset({k: ((*lead, *axes), v) for k, (axes, v) in variables.items()})
        known = [dim for dim in dataset.dims if dim in labels]
        dataset = dataset.assign_coords({d: labels[d][: dataset.sizes[d]] for d in known})
        return dataset.assign_attrs(attrs)

    stats = group({k: ((), v) for k, v in draws.stats.items()})
    if draws.losses is not None:
        stats["loss"] = "step", draws.losses
    groups = {
        "posterior": group({k: (dims.get(k, ()), v) for k, v in draws.values.items()}),
        "sample_stats": stats,
        "observed_data": group(observed, ()),
    }
    if chains * count * len(data) > MAX_POINTWISE:
        warn_of_fit(
            "The pointwise log likelihood is left out: it would hold over "
            f"{MAX_POINTWISE:,} numbers. Ask for fewer draws if you need LOO."
        )
    else:
        pointwise = over_draws(log_likelihood, draws.values, data.size, progress)
        groups["log_likelihood"] = group({name: (data_dims[:1], pointwise)})
    kept = max(1, MAX_POINTWISE // 8 // (chains * data.size))
    first = {k: v[:, :kept] for k, v in draws.values.items()}
    predicted = over_draws(predict, first, data.size, progress)
    groups["posterior_predictive"] = group({name: (data_dims, predicted)})

    idata = az.InferenceData(**groups) if _OLD else xr.DataTree.from_dict(groups)
    idata.attrs = dict(attrs)
    return idata


def _storable(labels: Any) -> np.ndarray:
    """NetCDF holds numbers and text."""
    values = np.asarray(pd.Index(labels).to_flat_index())
    return values if values.dtype.kind in "iuf" else np.array([str(value) for value in values])


def warn_of_diagnostics(idata: Any, draws: Draws) -> bool:
    """Warn where the sampler or the optimiser cannot be trusted; True if neither gives cause."""
    problems = []
    if not all(np.isfinite(value).all() for value in draws.values.values()):
        raise FloatingPointError("The fit gave values that are not finite. Try another method.")
    if draws.losses is not None:
        *_, before, last = np.array_split(draws.losses, 4)
        if len(last) < 25 or before.mean() - last.mean() > 1 + 4 * last.std() / len(last) ** 0.5:
            problems.append("SVI's loss had not settled (use more steps)")
    if "diverging" in draws.stats:
        if divergences := draws.stats["diverging"].sum():
            problems.append(f"{divergences} transitions diverged")
        rhat, ess = worst_diagnostics(idata)
        if rhat > 1.01:
            problems.append(f"R-hat reaches {rhat:.3f}")
        if ess < 100 * len(draws.stats["diverging"]):
            problems.append(f"the effective sample size is as low as {ess:.0f}")
    if problems:
        warn_of_fit(f"The diagnostics are poor: {'; '.join(problems)}.")
    return not problems


def worst_diagnostics(idata: Any) -> tuple[float, float]:
    """The largest R-hat and the smallest bulk effective sample size."""
    table = summary(idata)
    return table.r_hat.max(), table.ess.min()


def summary(idata: Any, names: list[str] | None = None, prob: float = 0.9) -> pd.DataFrame:
    """Mean, sd, a central interval, bulk ESS and R-hat, alike in every version of ArviZ."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    posterior = xr.Dataset(dict(idata.posterior.data_vars))
    posterior = posterior[names] if names else posterior
    over = ("chain", "draw")
    # A constant, such as a logit at its cap, has no R-hat; nor has a single chain.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        columns = {
            "mean": posterior.mean(over),
            "sd": posterior.std(over, ddof=1),
            f"{50 - 50 * prob:g}%": posterior.quantile(0.5 - prob / 2, over),
            f"{50 + 50 * prob:g}%": posterior.quantile(0.5 + prob / 2, over),
            "ess": az.ess(posterior),
            "r_hat": az.rhat(posterior)
            if posterior.sizes["chain"] > 1
            else np.nan * posterior.mean(over),
        }
    rows = []
    for name, variable in columns["mean"].items():
        labels = pd.MultiIndex.from_product([variable[d].values for d in variable.dims] or [[""]])
        index = [f"{name}[{', '.join(map(str, x))}]" if variable.dims else name for x in labels]
        rows.append(pd.DataFrame({k: np.ravel(v[name]) for k, v in columns.items()}, index))
    return pd.concat(rows)


def loo(idata: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's elpd by PSIS-LOO, and its Pareto k."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # callers report k
        result = az.loo(idata, pointwise=True)
    return np.ravel(result.loo_i if _OLD else result.elpd_i), np.ravel(result.pareto_k)


def write(idata: Any, path: Path) -> None:
    """By way of memory: HDF5 does not survive a disk that fills up under it."""

    def save(buffer: io.BytesIO) -> None:
        xr.Dataset(attrs=idata.attrs).to_netcdf(buffer, engine="h5netcdf")
        for name in idata.groups() if _OLD else idata.children:
            group = idata[name] if _OLD else idata[name].to_dataset()
            group.to_netcdf(buffer, mode="a", group=name, engine="h5netcdf")

    write_with(path, save)
