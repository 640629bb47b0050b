"""CPU seconds of the work after a beta regression, beside those of another commit.

python -m benchmarks.regression_results COMMIT
"""

import inspect
import json
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

from .commits import compare, pop_commit


def fitted(rows, levels=4):
    from cb_models.regression import regress

    rng = np.random.default_rng(0)
    level = np.arange(rows) % levels
    x, z = rng.normal(size=(2, rows))
    mean = expit(0.6 * x - 0.3 * z + rng.normal(0, 0.5, levels)[level])
    data = pd.DataFrame({"x": x, "z": z, "g": [f"g{one}" for one in level]})
    data["y"] = rng.beta(20 * mean, 20 * (1 - mean))
    return regress("y ~ x + z + g", data, "beta", method="laplace", progress=False), data


def save(fit, _):
    lean = {"pointwise": False} if "pointwise" in inspect.signature(fit.save).parameters else {}
    with tempfile.TemporaryDirectory() as folder:
        fit.save(folder, **lean)


JOBS = {
    "predict, 10,000 rows": ((10_000,), lambda fit, data: fit.predict(data)),
    "residuals, 100,000 rows": ((100_000,), lambda fit, _: fit.residuals()),
    "save, 20,000 rows": ((20_000,), save),
    "effects, 900 levels": ((9000, 900), lambda fit, _: fit.effects()),
}


def measure():
    warnings.simplefilter("ignore")
    seconds = {}
    for name, (size, job) in JOBS.items():
        fit, data = fitted(*size)
        start = time.process_time()
        job(fit, data)
        seconds[name] = time.process_time() - start
        print(f"{name}: {seconds[name]:.2f} s", file=sys.stderr)
    return seconds


if __name__ == "__main__":
    if commit := pop_commit():
        compare(measure, commit)
    else:
        print(json.dumps(measure()))
