"""Whole calls of Laplace's method, beside statsmodels and, if Rscript is on the path, beside R.

Pass the folder with GasolineYield.csv and mmi_lakecat.csv.
"""

import resource
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel

from cb_models.regression import regress

from .lakes import FORMULA
from .timing import race, show

R = """
seconds <- function(fit) median(replicate(5, system.time(fit())[["user.self"]]))
gas <- read.csv("GasolineYield.csv"); lakes <- subset(read.csv("mmi_lakecat.csv"), MMI_BENT > 0)
cat(seconds(function() betareg::betareg(yield ~ factor(batch) + temp, gas)),
    seconds(function() glmmTMB::glmmTMB({} + (1 | state), lakes, glmmTMB::beta_family())))
"""

folder, laplace = Path(sys.argv[1]), partial(regress, method="laplace", progress=False)
gas, lakes = (pd.read_csv(folder / f"{name}.csv") for name in ("GasolineYield", "mmi_lakecat"))
gas, lakes = gas.rename(columns={"yield": "y"}), lakes[lakes.MMI_BENT > 0]
maximum = partial(laplace, family="beta", priors="flat")
small = {
    "ours": partial(maximum, "y ~ C(batch) + temp", gas),
    "statsmodels": lambda: BetaModel.from_formula("y ~ C(batch) + temp", gas).fit(disp=False),
}
small, grouped = race(small, 5), race({"ours": partial(maximum, FORMULA, lakes, group="state")}, 5)
if shutil.which("Rscript"):
    script = R.format(FORMULA.replace("np.", ""))
    printed = subprocess.check_output(["Rscript", "-e", script], cwd=folder)
    small["betareg"], grouped["glmmTMB"] = map(float, printed.split())
show("GasolineYield", small)
show("The lakes, with (1 | state)", grouped)

rng = np.random.default_rng(0)
data = pd.DataFrame(rng.normal(size=(1_000_000, 9))).add_prefix("x")
mean = expit(data @ np.linspace(-0.4, 0.4, 9))
data["y"] = rng.beta(10 * mean, 10 * (1 - mean)).clip(1e-9, 1 - 1e-9)
for family, rows in ("beta", 1_000_000), ("micobin", 100_000), ("micobin", 1_000_000):
    start = time.process_time()
    laplace("y ~ .", data[:rows], family).summary()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{family}, {rows:,} rows: {time.process_time() - start:.0f} s, {peak:.2f} GB", flush=True
    )
