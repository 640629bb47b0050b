"""The continuous categorical against mpmath, beside its closed form in float64."""

import numpy as np

from tests import oracle
from tests.backends import BACKENDS
from tests.cb_ppl.core.test_simplex import errors, sweep


def closed_form(logits: np.ndarray) -> float:
    differences = logits[:, None] - logits + np.eye(len(logits))
    with np.errstate(all="ignore"):
        terms = np.exp(logits - logits.max()) / differences.prod(axis=1)
        return np.log(terms.sum()) + logits.max()


for parts in (2, 9, 100, 1000):
    logits, worst = sweep(parts), []
    exact = np.array([oracle.simplex(*row) for row in logits.tolist()])
    for dtype in ("float32", "float64"):
        found = []
        for make in BACKENDS.values():
            with make(dtype, "cpu") as backend:
                found.append(errors(backend, logits, exact))
        worst += [f"{np.max(found, axis=0)[0]:.0e}", f"{np.max(found, axis=0)[1:].max():.0e}"]
    right = np.isclose([*map(closed_form, logits)], exact[:, 0], rtol=1e-5, atol=1e-5).sum()
    print("", parts, *worst, f"{right} of {len(logits)}", "", sep=" | ", flush=True)
