"""The paper's measures of a trained VAE."""

from typing import Any

import numpy as np
from scipy.special import rel_entr
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from ...data import Items
from ...support.threads import ignoring
from ..items.batches import prepare
from ..model.pyro import VAE
from .bounds import bits_per_dim, bounds
from .generation import encode, generate_like

NEIGHBOURS = 15


def _affordable(items: Items) -> int:
    return max(100, 2**25 // int(np.prod(items.shape)))


def fit_classifier(vae: VAE, items: Items) -> MLPClassifier:
    """What the inception score asks for labels: a small network trained on the same data."""
    items = items.at_most(min(20_000, _affordable(items)))
    x = vae.likelihood.for_encoder(prepare(vae, items, np.random.default_rng(0)).nan_to_num(0.0))
    epochs = int(np.clip(200_000 // len(items), 10, 100))
    with ignoring(ConvergenceWarning):
        classifier = MLPClassifier((128,), max_iter=epochs, random_state=0)
        return classifier.fit(x.flatten(1).cpu().numpy() - 0.5, items.labels)


def inception_score(probabilities: np.ndarray) -> float:
    """exp E[KL(p(label | x) ‖ p(label))]: from 1 up to the number of classes."""
    probabilities = probabilities.astype(float)
    return float(np.exp(rel_entr(probabilities, probabilities.mean(axis=0)).sum(axis=1).mean()))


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
    """Measures that need labels are None without them."""
    single = bounds(vae, test, seed=seed)
    weighted = bounds(vae, test.at_most(weighted_items or len(test)), draws, seed, (0, 1), progress)
    results: dict[str, Any] = {
        **{
            name: float(single[name].mean(skipna=False))
            for name in ("elbo", "reconstruction", "kl")
        },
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
        x = generate_like(vae, train, min(5000, _affordable(test)), kind, seed)
        probabilities = classifier.predict_proba(x.reshape(len(x), -1) - 0.5)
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
