"""One EM iteration on MNIST with K = 10, against scikit-learn's diagonal GaussianMixture."""

import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

from cb_models.mixture import CBMixture, em

from .timing import mnist, race, show


def theirs(x: np.ndarray, iterations: int) -> None:
    options = {"init_params": "random_from_data", "reg_covar": 1e-2, "random_state": 0}
    GaussianMixture(10, covariance_type="diag", tol=0, max_iter=iterations, **options).fit(x)


def ours(x: np.ndarray, iterations: int) -> None:
    em.run(x, start, em.CB, 9.21, iterations, tol=-np.inf)


warnings.simplefilter("ignore")
images = mnist().train.read()
start = em.start(images, 10, em.CB, 9.21, np.random.RandomState(0))
for x in (images.astype(float), images):
    # The difference of two lengths of run leaves out what each spends before and after.
    t = race({f"{f.__name__}{n}": partial(f, x, n) for f in (theirs, ours) for n in (1, 5)}, 3)
    show(str(x.dtype), {name: (t[f"{name}5"] - t[f"{name}1"]) / 4 for name in ("theirs", "ours")})

rows = {"60,000 rows": images, "600,000 rows": np.tile(images, (10, 1))}
show("Scaling", race({name: partial(ours, x, 1) for name, x in rows.items()}, 3))
tracemalloc.start()
CBMixture(10, n_init=1, max_iter=2).fit(images)
print(f"Peak memory of a fit: {tracemalloc.get_traced_memory()[1] / images.nbytes:.2f} of the data")
