"""Clustering MNIST with K = 10 and ten starts: the mean adjusted Rand index of three seeds."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from cb_models.mixture import CBMixture

from .timing import mnist

warnings.simplefilter("ignore")
training, test = mnist().parts
x, test_x = training.read(), test.read()
for name, model in {
    "cb-inflated": CBMixture(10, likelihood="cb-inflated"),
    "k-means": KMeans(10, n_init=10),
}.items():
    scores = []
    for seed in range(3):
        model.set_params(random_state=seed).fit(x)
        pairs = (training.labels, x), (test.labels, test_x)
        scores.append([adjusted_rand_score(labels, model.predict(rows)) for labels, rows in pairs])
    print(f"{name}, on the training and the test images: {np.mean(scores, 0).round(3)}", flush=True)
