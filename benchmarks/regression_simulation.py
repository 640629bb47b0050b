"""On simulated data: how often 90% intervals cover the truth, and what one outlier does."""

import warnings

import numpy as np

from cb_models.regression import regress
from tests.models.regression.test_fit import simulate

warnings.simplefilter("ignore")
EFFORT = {"chains": 1, "warmup": 200, "draws": 600, "progress": False}
TRUTH, REPEATS = np.array([-3, 0.01, 0.8]), 15

for family in ("micobin", "cobin"):
    covered, inside = [], []
    for seed in range(REPEATS):
        data = simulate(family, rows=200, seed=seed)
        fit = regress("y ~ x + site", data[:100], family, seed=seed, **EFFORT)
        summary, new = fit.summary()[:3], fit.predict(data[100:])
        covered += list((summary["5%"] < TRUTH) & (summary["95%"] > TRUTH))
        inside += list(data.y[100:].between(new.lower, new.upper))
    print(
        f"{family}: {np.mean(covered):.2f} of {len(covered)} coefficients, "
        f"{np.mean(inside):.3f} of {len(inside)} new values",
        flush=True,
    )

clean = simulate("beta", rows=100)
spoilt = clean.assign(y=clean.y.mask(clean.x == clean.x.max(), 1e-4))
for family in ("micobin", "cobin", "cb", "beta"):
    before, after = (
        regress("y ~ x + site", d, family, **EFFORT).summary().loc["x"] for d in (clean, spoilt)
    )
    print(
        f"{family}: slope {before['mean']:.5f} ± {before.sd:.5f}, "
        f"with the outlier {after['mean']:.5f}",
        flush=True,
    )
