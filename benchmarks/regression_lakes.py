"""The least ESS per CPU second on the lakes, beside a plain NumPyro beta regression.

Pass the path of mmi_lakecat.csv, and `beta`, `micobin` or `plain`: each has a process of its own.
"""

import sys
import time
from typing import Any

import arviz
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from cb_models.regression import regress

from .lakes import COVARIATES, FORMULA


def plain_model(x: np.ndarray, state: np.ndarray, y: np.ndarray) -> None:
    intercept = numpyro.sample("intercept", dist.Normal(0, 2.5))
    slopes = numpyro.sample("slopes", dist.Normal(0, 2.5).expand(x.shape[1:]))
    standard = numpyro.sample("standard", dist.Normal().expand([int(state.max()) + 1]))
    effects = numpyro.sample("sd", dist.HalfNormal(1)) * standard
    predictor = intercept + x @ slopes + effects[state]
    precision = numpyro.sample("precision", dist.LogNormal(3, 2))
    shapes = (precision * jax.nn.sigmoid(side * predictor) for side in (1, -1))
    numpyro.sample("y", dist.Beta(*shapes), obs=y)


def plain(lakes: pd.DataFrame) -> Any:
    x = np.log2(1 + lakes[COVARIATES].to_numpy())
    effort = {"num_warmup": 500, "num_samples": 1000, "num_chains": 4, "progress_bar": False}
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(plain_model), **effort)
    data = (x - x.mean(0)) / x.std(0), pd.factorize(lakes.state)[0], lakes.MMI_BENT.to_numpy()
    mcmc.run(jax.random.key(0), *data)
    return arviz.from_dict(posterior=mcmc.get_samples(group_by_chain=True))


def ours(lakes: pd.DataFrame, family: str) -> Any:
    return regress(FORMULA, lakes, family, group="state", backend="numpyro", progress=False)


path, contender = sys.argv[1:]
lakes = pd.read_csv(path).query("MMI_BENT > 0")
start = time.process_time()
result = plain(lakes) if contender == "plain" else ours(lakes, contender)
seconds, idata = time.process_time() - start, getattr(result, "idata", result)
ess = min(
    arviz.ess(idata, method=kind).min().to_dataarray().min().item() for kind in ("bulk", "tail")
)
rhat = arviz.rhat(idata).max().to_dataarray().max().item()
print(f"{seconds:.1f} s, R-hat {rhat:.4f}, least ESS {ess:.0f}, {ess / seconds:.1f} per second")
