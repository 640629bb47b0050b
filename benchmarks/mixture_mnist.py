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
for name, model in {
    "cb-inflated": CBMixture(10, likelihood="cb-inflated"),
    "k-means": KMeans(10, n_init=10),
}.items():
    labels = (model.set_params(random_state=seed).fit_predict(x) for seed in range(3))
    scores = [adjusted_rand_score(items.labels, found) for found in labels]
    print(f"{name}, ten starts: {np.mean(scores):.3f} from {np.round(scores, 3)}", flush=True)
