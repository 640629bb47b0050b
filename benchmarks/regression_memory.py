"""The peak memory and the CPU time of a large regression by Laplace's method.

Run it in a process of its own, since the peak is the whole process's. Pass a number of rows and a
family to change them.
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from cb_models.regression import regress


def simulate(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    mean = expit(0.4 * x - 0.3 * z)
    y = rng.beta(10 * mean, 10 * (1 - mean))
    return pd.DataFrame({"x": x, "z": z, "y": y.clip(1e-9, 1 - 1e-9)})


def peak_gigabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    bytes_in_a_unit = 1 if sys.platform == "darwin" else 1024
    return peak * bytes_in_a_unit / 1e9


def measure(rows: int = 1_000_000, family: str = "micobin") -> None:
    data = simulate(rows)
    start = time.process_time()
    fit = regress("y ~ x + z", data, family, method="laplace")
    seconds = time.process_time() - start
    print(f"{family}, {rows:,} rows: {seconds:.0f} CPU seconds, {peak_gigabytes():.2f} GB")
    print(f"The log likelihood is {fit.log_likelihood:.4f}.")


if __name__ == "__main__":
    measure(*(int(argument) if argument.isdigit() else argument for argument in sys.argv[1:]))
