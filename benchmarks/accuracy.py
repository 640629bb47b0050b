"""The largest errors, for the manual. The tests hold the same sweeps to their tolerances."""

import numpy as np

from cb_ppl.core import cbeta
from tests.backends import BACKENDS
from tests.cb_ppl.core.test_accuracy import NAMES, sweep, worst


def cbeta_summaries(parameters: np.ndarray, at: np.ndarray) -> np.ndarray:
    table = cbeta.tabulate(*parameters)
    mean, variance = cbeta.logit_moments(table)
    return np.array([table.log_normalizer, mean, variance**0.5, cbeta.log_prob(table, at)])


for dtype, tolerance in (("float32", 1e-5), ("float64", 1e-12)):
    errors = dict.fromkeys(NAMES, 0.0)
    for harness in BACKENDS.values():
        with harness(dtype, "cpu") as b:
            errors = {k: max(v, tolerance * worst(b, k, *sweep(k))[0]) for k, v in errors.items()}
    print(dtype, {name: f"{error:.0e}" for name, error in errors.items()})

print("C-Beta, float32 against float64: log Z, the mean and sd of η, and a log density")
rng = np.random.default_rng(0)
for power in (3, 6, 9):
    parameters = 10 ** rng.uniform(-2, power, (3, 3000))
    counts, means = 10 ** rng.uniform(0, power, 1500), rng.uniform(0, 1, 1500)
    parameters[:, :1500] = 0.01 + counts * means, 0.01 + counts * (1 - means), counts
    single = parameters.astype(np.float32)
    centre, spread = cbeta.logit_moments(cbeta.tabulate(*single.astype(float)))
    at = np.float32(centre + rng.normal(size=3000) * spread**0.5)
    exact = cbeta_summaries(single.astype(float), at.astype(float))
    error = np.abs(cbeta_summaries(single, at) - exact) / np.maximum(1, np.abs(exact))
    print(f"  counts up to 1e{power}:", [f"{value:.0e}" for value in error.max(axis=1)])
