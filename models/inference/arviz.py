"""The only module that uses ArviZ. It hides the differences between 0.23 and 1.x."""

import io
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import h5netcdf
import numpy as np
import pandas as pd
import xarray as xr

import cb_ppl

from ..support.files import write_atomically
from ..support.messages import progress_bar, warn_of_fit
from ..support.state import ignoring, keeping_seeds
from .engines import Draws

# ArviZ 0.23 announces 1.x with a FutureWarning.
with keeping_seeds(), ignoring(FutureWarning):
    import arviz as az

_FORMAT_VERSION = 1
MAX_POINTWISE = 2**27
"""The most numbers in the pointwise log likelihood, which then takes 1 GiB."""
_MAX_PREDICTIVE = MAX_POINTWISE // 8
_NUMBERS_AT_ONCE = 2**16
"""This many stay in the processor's cache."""
_MAX_RHAT = 1.01
_MIN_ESS_PER_CHAIN = 100
"""These two limits are those of Vehtari and colleagues (2021)."""
_MIN_LOSSES = 25
"""With fewer in a quarter of SVI's steps, their mean is too noisy to show convergence."""
_OLD = az.__version__.startswith("0.")

Sample = dict[str, np.ndarray]
Variable = tuple[tuple[str, ...], np.ndarray]
"""The names of an array's axes, and the array."""


class InferenceData(Protocol):
    """What we use of both ArviZ 0.x's class of this name and the `DataTree` of 1.x."""

    attrs: dict[str, Any]
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    observed_data: xr.Dataset
    log_likelihood: xr.Dataset
    posterior_predictive: xr.Dataset


def over_draws(
    function: Callable[[Sample], np.ndarray], values: Sample, size: int, progress: bool = True
) -> np.ndarray:
    """Apply a function of a few draws, which handles `size` numbers for each, to all draws."""
    chains, draws = next(iter(values.values())).shape[:2]
    flat = {name: value.reshape(-1, *value.shape[2:]) for name, value in values.items()}
    step = max(1, _NUMBERS_AT_ONCE // size)
    result = None
    for start in progress_bar(range(0, chains * draws, step), "predicting", progress):
        part = function({name: value[start : start + step] for name, value in flat.items()})
        if result is None:
            result = np.empty((chains * draws, *part.shape[1:]))
        result[start : start + step] = part
    assert result is not None
    return result.reshape(chains, draws, *result.shape[1:])


def to_arviz(
    draws: Draws,
    dims: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, Any],
    observed: Mapping[str, Variable],
    attrs: Mapping[str, Any],
) -> InferenceData:
    """Make ArviZ data with no pointwise groups. `dims` names the axes of variables with any.

    ArviZ's `from_dict` takes other arguments in 0.23 and 1.x, and stamps each group with the time.
    """
    chains, count = next(iter(draws.values.values())).shape[:2]
    labels = {"chain": np.arange(chains), "draw": np.arange(count)}
    labels |= {dim: _storable(values) for dim, values in coords.items()}
    attrs = {**attrs, "cb_ppl_version": cb_ppl.__version__, "cb_ppl_format": _FORMAT_VERSION}

    def group(variables: Mapping[str, Variable], lead: tuple[str, ...] = ("chain", "draw")) -> Any:
        arrays = {name: ((*lead, *axes), x) for name, (axes, x) in variables.items()}
        dataset = xr.Dataset(arrays)
        return dataset.assign_coords({dim: labels[dim] for dim in dataset.dims if dim in labels})

    stats = group({name: ((), x) for name, x in draws.stats.items()})
    if draws.losses is not None:
        stats["loss"] = "step", draws.losses
    posterior = group({name: (dims.get(name, ()), x) for name, x in draws.values.items()})
    groups = {"posterior": posterior, "sample_stats": stats, "observed_data": group(observed, ())}
    return _assemble(groups, attrs)


def _assemble(groups: Mapping[str, xr.Dataset], attrs: Mapping[str, Any]) -> Any:
    groups = {name: group.assign_attrs(attrs) for name, group in groups.items() if group.data_vars}
    idata = az.InferenceData(**groups) if _OLD else xr.DataTree.from_dict(groups)
    idata.attrs = dict(attrs)
    return idata


def _groups(idata: Any) -> dict[str, xr.Dataset]:
    if _OLD:
        return {name: idata[name] for name in idata.groups()}
    return {name: child.to_dataset() for name, child in idata.children.items()}


def labelled(dataset: xr.Dataset, coords: Mapping[str, Any]) -> xr.Dataset:
    return dataset.assign_coords({dim: _storable(labels) for dim, labels in coords.items()})


def with_posterior(idata: InferenceData, posterior: xr.Dataset) -> InferenceData:
    return _assemble(_groups(idata) | {"posterior": posterior}, idata.attrs)


def without_pointwise(idata: InferenceData) -> InferenceData:
    pointwise = "log_likelihood", "posterior_predictive"
    groups = {name: group for name, group in _groups(idata).items() if name not in pointwise}
    return _assemble(groups, idata.attrs)


def pointwise_bytes(draws: int, rows: int) -> int:
    """Estimate how much `with_pointwise` adds."""
    log_likelihoods = draws * rows if draws * rows <= MAX_POINTWISE else 0
    return 8 * (log_likelihoods + min(draws * rows, _MAX_PREDICTIVE))


def with_pointwise(
    idata: InferenceData,
    log_likelihood: Callable[[], np.ndarray],
    predict: Callable[[int], np.ndarray],
) -> InferenceData:
    """Add each row's log likelihood, and data sets drawn from each chain's first draws."""
    groups = _groups(idata)
    [(name, data)] = groups["observed_data"].data_vars.items()
    sizes = groups["posterior"].sizes

    def group(values: np.ndarray, dims: tuple[Any, ...]) -> xr.Dataset:
        coords = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])}
        coords |= {dim: data[dim].values for dim in dims if dim in data.coords}
        return xr.Dataset({name: (("chain", "draw", *dims), values)}, coords)

    if sizes["chain"] * sizes["draw"] * len(data) > MAX_POINTWISE:
        warn_of_fit(
            "The pointwise log likelihood is left out: it would hold over "
            f"{MAX_POINTWISE:,} numbers. Ask for fewer draws if you need LOO."
        )
    else:
        groups["log_likelihood"] = group(log_likelihood(), data.dims[:1])
    kept = max(1, _MAX_PREDICTIVE // (sizes["chain"] * data.size))
    groups["posterior_predictive"] = group(predict(kept), data.dims)
    return _assemble(groups, idata.attrs)


def with_pointwise_of(
    idata: InferenceData,
    values: Sample,
    log_likelihood: Callable[[Sample], np.ndarray],
    predict: Callable[[Sample], np.ndarray],
    progress: bool,
) -> InferenceData:
    """Call `with_pointwise` with functions that handle a few draws at a time."""
    (size,) = (data.size for data in idata.observed_data.data_vars.values())

    def all_log_likelihoods() -> np.ndarray:
        return over_draws(log_likelihood, values, size, progress)

    def predict_first(kept: int) -> np.ndarray:
        first = {name: value[:, :kept] for name, value in values.items()}
        return over_draws(predict, first, size, progress)

    return with_pointwise(idata, all_log_likelihoods, predict_first)


def _storable(labels: Any) -> np.ndarray:
    """NetCDF holds numbers and text."""
    values = np.asarray(pd.Index(labels).to_flat_index())
    return values if values.dtype.kind in "iuf" else np.array([str(value) for value in values])


def spelt(labels: Any) -> pd.Index:
    """Return labels as text, which is the same before and after a file has held them."""
    return pd.Index([str(label) for label in _storable(labels)])


def _has_settled(losses: np.ndarray) -> bool:
    """True if the last quarter gained no more than a nat, plus four standard errors."""
    *_, before, last = np.array_split(losses, 4)
    if len(last) < _MIN_LOSSES:
        return False
    error = last.std() / len(last) ** 0.5
    is_falling = before.mean() - last.mean() > 1 + 4 * error
    return not is_falling


def warn_of_diagnostics(idata: InferenceData, draws: Draws) -> bool:
    """Warn if the sampler or the optimiser cannot be trusted. Return True if it can."""
    problems = []
    if not all(np.isfinite(value).all() for value in draws.values.values()):
        raise FloatingPointError("The fit gave values that are not finite. Try another method.")
    if draws.losses is not None and not _has_settled(draws.losses):
        problems.append("SVI's loss had not settled (use more steps)")
    if "diverging" in draws.stats:
        if divergences := draws.stats["diverging"].sum():
            problems.append(f"{divergences} transitions diverged")
        rhat, ess = worst_diagnostics(idata)
        if rhat > _MAX_RHAT:
            problems.append(f"R-hat reaches {rhat:.3f}")
        if ess < _MIN_ESS_PER_CHAIN * len(draws.stats["diverging"]):
            problems.append(f"the effective sample size is as low as {ess:.0f}")
    if problems:
        warn_of_fit(f"The diagnostics are poor: {'; '.join(problems)}.")
    return not problems


def worst_diagnostics(idata: InferenceData) -> tuple[float, float]:
    """Return the largest R-hat and the smallest bulk effective sample size."""
    table = summary(idata)
    return table.r_hat.max(), table.ess.min()


def _row_names(variable: xr.DataArray) -> list[str]:
    """Name each element of a variable, as in `logits[2, red]`."""
    if not variable.dims:
        return [str(variable.name)]
    labels = pd.MultiIndex.from_product([variable[dim].values for dim in variable.dims])
    return [f"{variable.name}[{', '.join(map(str, index))}]" for index in labels]


def summary(
    idata: InferenceData, names: list[str] | None = None, prob: float = 0.9
) -> pd.DataFrame:
    """Tabulate mean, sd, a central interval, bulk ESS and R-hat, alike in every ArviZ."""
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, not {prob}.")
    posterior = xr.Dataset(dict(idata.posterior.data_vars))
    posterior = posterior[names] if names else posterior
    over = ("chain", "draw")
    # A constant, such as a logit at its cap, has no R-hat; nor has a single chain.
    with ignoring(RuntimeWarning):
        columns = {
            "mean": posterior.mean(over),
            "sd": posterior.std(over, ddof=1),
            f"{50 - 50 * prob:g}%": posterior.quantile(0.5 - prob / 2, over),
            f"{50 + 50 * prob:g}%": posterior.quantile(0.5 + prob / 2, over),
            "ess": az.ess(posterior),
        }
        has_chains = posterior.sizes["chain"] > 1
        columns["r_hat"] = az.rhat(posterior) if has_chains else np.nan * columns["mean"]
    rows = []
    for name, variable in columns["mean"].items():
        cells = {heading: np.ravel(column[name]) for heading, column in columns.items()}
        rows.append(pd.DataFrame(cells, _row_names(variable)))
    return pd.concat(rows)


def loo(idata: InferenceData) -> tuple[np.ndarray, np.ndarray]:
    """Return each observation's elpd by PSIS-LOO, and its Pareto k."""
    with ignoring(UserWarning):  # callers report k
        result = az.loo(idata, pointwise=True)
    return np.ravel(result.loo_i if _OLD else result.elpd_i), np.ravel(result.pareto_k)


def smoothed_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return PSIS's normalised log weights for ratios of shape (draws, rows), and each row's k."""
    with ignoring(Warning):
        if _OLD:
            log_weights, k = az.psislw(log_ratios.T.copy())
        else:  # 1.x takes the log likelihood, which is minus the ratio
            log_weights, k = import_module("arviz_stats.base").array_stats.psislw(-log_ratios.T)
    return log_weights.T, k


def to_bytes(idata: InferenceData) -> memoryview:
    """Make a NetCDF file in memory: HDF5 does not survive a disk that fills up under it."""
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        for name, group in [(None, xr.Dataset(attrs=idata.attrs)), *_groups(idata).items()]:
            group.dump_to_store(xr.backends.H5NetCDFStore(file, name, mode="w"))
    return buffer.getbuffer()


def write(idata: InferenceData, path: Path) -> None:
    write_atomically(path, to_bytes(idata))


def read(path: Path) -> InferenceData:
    """Read it wholly into memory, so that the file can be replaced."""
    with h5netcdf.File(path) as file:
        names = list(file.groups)
    groups = {name: xr.load_dataset(path, group=name, engine="h5netcdf") for name in names}
    return _assemble(groups, groups["posterior"].attrs)
