"""Micobin on the 950 US lakes, against beta regression of the same design, both in NumPyro.

Pass the path of mmi_lakecat.csv, from github.com/changwoo-lee/cobin-reproduce.
"""

import sys
import time
import warnings
from typing import Any

import pandas as pd

from cb_models.inference.arviz import worst_diagnostics
from cb_models.regression import regress

COVARIATES = "agkffact bfi cbnf conif crophay fert manure pestic1997 urbmdhi"
FORMULA = "MMI_BENT ~ " + " + ".join(f"np.log2(1 + {name})" for name in COVARIATES.split())


def measure(title: str, data: pd.DataFrame, family: str, **options: Any) -> None:
    start = time.perf_counter()
    idata = regress(FORMULA, data, family, backend="numpyro", progress=False, **options).idata
    seconds, (rhat, ess) = time.perf_counter() - start, worst_diagnostics(idata)
    stats = idata.sample_stats
    print(
        f"{title}: {seconds:.0f} s, R-hat {rhat:.4f}, "
        f"{stats['diverging'].sum().item()} divergences, "
        f"least ESS {ess:.0f} ({ess / seconds:.1f} per second), "
        f"{stats['n_steps'].mean().item():.0f} gradients for each draw",
        flush=True,
    )


warnings.simplefilter("ignore")  # the diagnostics are printed
lakes = pd.read_csv(sys.argv[1])
measure("micobin", lakes, "micobin", group="state")
measure("beta", lakes[lakes.MMI_BENT > 0], "beta", group="state")
for copies in (1, 10):
    rows = pd.concat([lakes] * copies, ignore_index=True)
    rows["MMI_BENT"] *= 1 - 1e-9 * rows.index  # distinct values, as real rows would have
    measure(
        f"{len(rows):,} rows, one short chain", rows, "micobin", chains=1, warmup=150, draws=150
    )
