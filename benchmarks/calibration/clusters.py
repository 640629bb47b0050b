"""Whether the default mixture finds the clusters that the best family finds.

Run `python -m benchmarks.calibration.clusters`. Every model gets the same number of starts.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import minmax_scale
from tqdm import tqdm

from cb_models.mixture import CBMixture
from cb_models.mixture.estimator import choose_components

from .data import NOISES, TABLES, table

WEIGHTS = 0.5, 0.3, 0.2
SEEDS = range(5)
STARTS = 10


def simulate(noise: str, seed: int, rows: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """Draw three clusters in eight columns, whose means' logits lie 1 apart in each column."""
    rng = np.random.default_rng(seed)
    typical_mean, draw = NOISES[noise]
    offsets = rng.permuted(np.tile([[-1.0], [0.0], [1.0]], 8), axis=0)
    labels = rng.choice(3, rows, p=WEIGHTS)
    return draw(expit(logit(typical_mean) + offsets)[labels], rng), labels


def rand_index(model: Any, x: np.ndarray, labels: np.ndarray) -> float:
    return adjusted_rand_score(labels, model.fit_predict(x))


def by_family(x: np.ndarray, labels: np.ndarray, seed: int, starts: int = STARTS) -> dict[str, Any]:
    """Return the adjusted Rand index of the default, and of each family that takes the data."""
    has_boundary_values = ((x == 0) | (x == 1)).any()
    others = ["cb-inflated", "beta-inflated"] if has_boundary_values else ["cobin", "beta"]
    options = {"n_components": len(set(labels)), "n_init": starts, "random_state": seed}
    default = CBMixture(**options, progress=False)
    scores = {"default": rand_index(default, x, labels), "chosen": default.likelihood_}
    for name in ["cb", *others]:
        scores[name] = rand_index(CBMixture(**options, likelihood=name, progress=False), x, labels)
    return scores


def real_tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if TABLES.exists():
        olive = table("olive")
        acids = olive.select_dtypes("number").to_numpy()
        yield "olive, 3 regions", acids, olive.region.to_numpy()
        yield "olive, 9 areas", acids, olive.area.to_numpy()
    for name in ("iris", "wine"):
        x, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, minmax_scale(x).clip(0, 1), labels


def on_simulated(noise: str, seed: int) -> dict[str, Any]:
    x, labels = simulate(noise, seed)
    return {"data": noise, **by_family(x, labels, seed)}


def on_real(name: str, x: np.ndarray, labels: np.ndarray, seed: int) -> dict[str, Any]:
    scores = {"data": name, **by_family(x, labels, seed)}
    for kind in ("diag", "full"):
        gaussian = GaussianMixture(
            len(set(labels)), covariance_type=kind, n_init=STARTS, random_state=seed
        )
        scores[f"Gaussian, {kind}"] = rand_index(gaussian, x, labels)
    return scores


def components_by_bic(x: np.ndarray, starts: int = STARTS) -> int:
    mixture = CBMixture(n_init=starts, random_state=0, progress=False)
    return int(choose_components(mixture, x, range(1, 6)).idxmin())


def summary(runs: list[dict[str, Any]]) -> pd.DataFrame:
    """Average over the seeds, and list the families that the default chose."""
    by_data = pd.DataFrame(runs).groupby("data", sort=False)
    return by_data.mean(numeric_only=True).assign(chosen=by_data.chosen.unique().map(", ".join))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    simulated = summary([on_simulated(noise, seed) for noise in tqdm(NOISES) for seed in SEEDS])
    simulated["behind"] = simulated.max(axis=1, numeric_only=True) - simulated.default
    simulated["K by BIC"] = [components_by_bic(simulate(noise, 0)[0]) for noise in tqdm(NOISES)]
    print(simulated.round(3).to_string(), flush=True)
    real = summary([on_real(*data, seed) for data in tqdm(list(real_tables())) for seed in SEEDS])
    print(real.round(3).to_string())
