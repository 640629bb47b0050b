"""The paper's measures of a trained VAE."""

import math
from typing import Any

import numpy as np
from scipy.special import rel_entr
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from ...data import Items
from ...support.state import ignoring
from ..items.batches import prepare
from ..pyro import VAE
from .bounds import bits_per_dim, bounds
from .generation import encode, generate_like

NEIGHBOURS = 15
"""The paper classifies the latent means by so many."""
_MOST_VALUES = 2**25
"""The classifier's items are held in memory, where so many float32 values take 128 MiB."""
_FEWEST_ITEMS = 100
_MOST_TRAINED = 20_000
_MOST_GENERATED = 5000
_ITEMS_SHOWN = 200_000
"""The classifier trains until it has seen about so many items, for 10 to 100 epochs."""


def _affordable(items: Items, most: int) -> int:
    """Count the items of this size that may be held at once."""
    return int(np.clip(_MOST_VALUES // math.prod(items.shape), _FEWEST_ITEMS, most))


def _features(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1) - 0.5


def fit_classifier(vae: VAE, items: Items) -> MLPClassifier:
    """Train the small network that the inception score asks for labels, on the same data."""
    items = items.at_most(_affordable(items, _MOST_TRAINED))
    x = prepare(vae, items, np.random.default_rng(0)).nan_to_num(0.0)
    x = vae.likelihood.observed(x).cpu().numpy()
    epochs = int(np.clip(_ITEMS_SHOWN // len(items), 10, 100))
    classifier = MLPClassifier((128,), max_iter=epochs, random_state=0)
    with ignoring(ConvergenceWarning):
        return classifier.fit(_features(x), items.labels)


def inception_score(probabilities: np.ndarray) -> float:
    """Compute exp E[KL(p(label | x) ‖ p(label))], which runs from 1 to the number of classes."""
    probabilities = probabilities.astype(float)
    divergences = rel_entr(probabilities, probabilities.mean(axis=0)).sum(axis=1)
    return float(np.exp(divergences.mean()))


def evaluate(
    vae: VAE,
    train: Items,
    test: Items,
    draws: int = 100,
    weighted_items: int | None = None,
    seed: int = 0,
    classifier: MLPClassifier | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Take each measure on the test items. Those that need labels are None without them."""
    some = test.at_most(weighted_items or len(test))
    weighted = bounds(vae, some, draws, seed, progress=progress)
    single = bounds(vae, test, seed=seed)
    means = single.mean(skipna=False)
    results: dict[str, Any] = {
        **{name: float(means[name]) for name in ("elbo", "reconstruction", "kl")},
        "bits_per_dim": bits_per_dim(vae, single),
        "log_likelihood": float(weighted.log_likelihood.mean(skipna=False)),
        "log_likelihood_bits_per_dim": bits_per_dim(vae, weighted, "log_likelihood"),
        "items": len(single),
        "weighted_items": len(weighted),
        "draws": draws,
        "scored_data": _scored_data(vae, test),
        **dict.fromkeys(["inception_parameters", "inception_samples", "knn_accuracy"]),
    }
    if train.labels is None or len(set(train.labels)) < 2:
        return results
    classifier = classifier or fit_classifier(vae, train)
    for kind in ("parameter", "sample"):
        x = generate_like(vae, train, _affordable(test, _MOST_GENERATED), kind, seed)
        probabilities = classifier.predict_proba(_features(x))
        results[f"inception_{kind}s"] = inception_score(probabilities)
    if test is not train and test.labels is not None and len(train) >= NEIGHBOURS:
        neighbours = KNeighborsClassifier(NEIGHBOURS, algorithm="brute")
        neighbours.fit(encode(vae, train, progress), train.labels)
        results["knn_accuracy"] = float(neighbours.score(encode(vae, test), test.labels))
    return results


def _scored_data(vae: VAE, items: Items) -> str:
    """Figures compare only where this is the same; discrete and dequantised, only in bits."""
    settings = vae.settings
    kind = vae.likelihood.scored_data or ("dequantised" if items.levels.all() else "continuous")
    changes = {"warped by": settings.warp, "clipped by": settings.clip_data}
    return ", ".join([kind, *(f"{verb} {amount:g}" for verb, amount in changes.items() if amount)])
