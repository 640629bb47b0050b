"""How often each method recovers K = 3 components in 10 columns from 500 rows, on ten seeds."""

import warnings

from cb_models.inference.arviz import worst_diagnostics
from cb_models.mixture import CBMixture
from tests.test_mixture import recovered, simulate

warnings.simplefilter("ignore")
EFFORT = {"chains": 2, "warmup": 60, "draws": 150, "steps": 400, "progress": False}
for method, backend in [("em", None)] + [
    (m, b) for m in ("svi", "nuts") for b in ("numpyro", "pyro")
]:
    successes, rhats = 0, []
    for seed in range(10):
        x, logits = simulate(seed)
        mixture = CBMixture(3, method, backend, random_state=seed, **EFFORT).fit(x)
        successes += recovered(mixture, logits)
        rhats += [worst_diagnostics(mixture.idata_)[0]] if method == "nuts" else []
    print(
        method,
        backend,
        f"{successes} of 10",
        f"R-hat ≤ {max(rhats):.3f}" if rhats else "",
        flush=True,
    )
