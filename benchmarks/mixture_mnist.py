"""Clustering all of MNIST with K = 10: the adjusted Rand index against the digit labels."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from cb_models.mixture import CBMixture

from .timing import mnist

warnings.simplefilter("ignore")
items = mnist().train
x = items.read()
for name, make in {
    "k-means, one start": lambda seed: KMeans(10, random_state=seed),
    "CBMixture, one start": lambda seed: CBMixture(10, max_logit=9.21, n_init=1, random_state=seed),
    "CBMixture, ten starts": lambda seed: CBMixture(10, max_logit=9.21, random_state=seed),
}.items():
    scores = [adjusted_rand_score(items.labels, make(seed).fit_predict(x)) for seed in range(3)]
    print(f"{name}: {np.mean(scores):.3f} from {np.round(scores, 3)}", flush=True)
