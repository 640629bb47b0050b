"""A whole call of `fit_lambda` in a fresh process, and a second one of the same shape.

Pass the method and the back end, and `groups` for 20 groups.
"""

import sys
import time
from importlib import import_module

import arviz
import numpy as np

from cb_models.bayes import fit_lambda
from cb_ppl import core

method, backend, *grouped = sys.argv[1:]
import_module(f"cb_ppl.{backend}")
groups = np.arange(200) % 20 if grouped else None
for seed in range(1 + (backend == "numpyro")):
    x, start = core.icdf(-3.0, np.random.default_rng(seed).random(200)), time.process_time()
    idata = fit_lambda(x, method=method, backend=backend, groups=groups, progress=False)
    seconds, ess = time.process_time() - start, arviz.ess(idata)["logits"].min().item()
    print(*sys.argv[1:], f"{seconds:.1f} s, ESS {ess:.0f}", flush=True)
