"""How well each method recovers K = 3 components in 10 columns from 500 rows, on ten seeds."""

import warnings

import numpy as np

from cb_models.inference.arviz import worst_diagnostics
from cb_models.mixture import CBMixture
from tests.models.mixture.samples import cb_mixture, recovery_errors

warnings.simplefilter("ignore")
EFFORT = {"chains": 2, "warmup": 80, "draws": 220, "steps": 400, "progress": False}
METHODS = [("em", None), *((m, b) for m in ("svi", "nuts") for b in ("numpyro", "pyro"))]

for method, backend in METHODS:
    results = []
    for seed in range(10):
        x, logits = cb_mixture(seed)
        mixture = CBMixture(3, method, backend, likelihood="cb", random_state=seed, **EFFORT).fit(x)
        rhat = worst_diagnostics(mixture.idata_)[0] if method == "nuts" else np.nan
        results.append([*recovery_errors(mixture, logits), rhat])
    means, weights, rhat = np.max(results, axis=0)
    print(
        f"{method} {backend}: means {means:.3f}, weights {weights:.3f}, R-hat {rhat:.3f}",
        flush=True,
    )
