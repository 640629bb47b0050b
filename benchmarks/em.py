"""One EM iteration on MNIST with K = 10, against scikit-learn's diagonal GaussianMixture."""

import copy
import warnings
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from cb_models.mixture import CBMixture

from .timing import mnist, race, show


def theirs(x: np.ndarray, iterations: int) -> None:
    options = {"init_params": "random_from_data", "reg_covar": 1e-2, "random_state": 0}
    GaussianMixture(10, covariance_type="diag", tol=0, max_iter=iterations, **options).fit(x)


def ours(x: np.ndarray, iterations: int) -> None:
    mixture = copy.deepcopy(start).set_params(max_iter=iterations, tol=-np.inf, warm_start=True)
    mixture.fit(x)


threadpool_limits(1)
warnings.simplefilter("ignore")
images = mnist().train.read()
start = CBMixture(10, likelihood="cb", max_logit=1000, n_init=1, max_iter=1, random_state=0)
start.fit(images)
for x in (images.astype(float), images):
    # The difference of two lengths of run leaves out what each spends before and after.
    t = race({f"{f.__name__}{n}": partial(f, x, n) for f in (theirs, ours) for n in (1, 9)}, 3)
    show(str(x.dtype), {name: (t[f"{name}9"] - t[f"{name}1"]) / 8 for name in ("theirs", "ours")})
