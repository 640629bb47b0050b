"""A trained VAE, loaded from its folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data import Dataset, Items, load_data
from ..files import read_json
from ..isolation import seeded
from ..messages import listing, warn_of_data, warn_of_fit
from ..reading import take
from . import evaluation, folder, generation
from .batches import hold_out
from .bounds import bounds
from .description import is_training_data
from .model import VAE


@dataclass(frozen=True)
class Run:
    """What `train` and `load_run` return. `data` is anything that `load_data` takes.

    New data is read as the training data was; `**reading` overrides options of `load_data`.

    Attributes:
        vae: the model, on the CPU and in evaluation mode.
        path: the run folder.
        metrics: the held-out ELBO and bits per dimension; empty until training has ended.

    >>> from cb_models.vae import train
    >>> run = train("digits", "runs/digits", epochs=1, hidden_dim=32, progress=False)
    >>> run.sample(3).shape, run.encode("digits").shape
    ((3, 8, 8), (1797, 20))
    """

    vae: VAE
    path: Path
    metrics: dict[str, Any]
    _description: dict[str, Any]

    def sample(self, count: int = 64, *, kind: str = "mean", seed: int = 0) -> np.ndarray:
        """New items: for each z from the prior, the decoder's `mean`, `parameter` or `sample`."""
        return generation.generate(self.vae, count, kind, seed)

    def encode(self, data: Any, **reading: Any) -> pd.DataFrame:
        """The latent means, indexed by the items' names."""
        parts = self._open(data, reading).parts
        z = np.concatenate([generation.encode(self.vae, part, progress=True) for part in parts])
        return pd.DataFrame(z, index=_names(parts)).add_prefix("z")

    def reconstruct(self, data: Any, **reading: Any) -> pd.DataFrame:
        """The decoder's mean at each latent mean, as one row for each item."""
        parts = self._open(data, reading).parts
        x = np.concatenate([generation.reconstruct(self.vae, p, progress=True) for p in parts])
        return pd.DataFrame(x.reshape(len(x), -1), _names(parts), self._description["columns"])

    def score(self, data: Any, *, draws: int = 100, seed: int = 0, **reading: Any) -> pd.DataFrame:
        """Each item's importance-weighted log likelihood and ELBO. Anomalies tend to score low."""
        parts = self._open(data, reading).parts
        table = pd.concat([bounds(self.vae, part, draws, seed, progress=True) for part in parts])
        return table[["log_likelihood", "elbo", "reconstruction", "kl"]].set_axis(_names(parts))

    def evaluate(
        self,
        data: Any = None,
        *,
        draws: int = 100,
        weighted_items: int | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """The paper's measures on the held-out part of the training data, or on other data.

        Other data is scored whole, or by its test part if it has one; `scored` says which.
        `weighted_items` limits the costly importance-weighted estimate to so many items.
        """
        source = self._description["source"] if data is None else data
        if source is None:
            raise ValueError("Give the training data: this run was not started from a file.")
        dataset, settings = self._open(source, reading), self.vae.settings
        if known := is_training_data(dataset, self._description):
            train, watched = hold_out(dataset, settings)
            test, scored = dataset.test or watched, "the held-out part of the training data"
        else:
            train, test = dataset.train, dataset.parts[-1]
            scored = "the test part of other data" if dataset.test else "all of other data"
        if not known and (data is None or self._is_source(data)):
            warn_of_data(
                f"{source} has changed since training, so its held-out part is not known. "
                f"What is scored may include items that were trained on."
            )
        results = evaluation.evaluate(
            self.vae, train, test, draws, weighted_items, settings.seed, progress=True
        )
        return results | {"scored": scored}

    def _is_source(self, data: Any) -> bool:
        is_path = isinstance(data, str | Path)
        return is_path and str(Path(data).expanduser().resolve()) == self._description["source"]

    def _open(self, data: Any, reading: dict[str, Any]) -> Dataset:
        given = take(dict(reading), tuple(reading))
        dataset = load_data(data, **{**self._description["reading"], **given})
        return Dataset(*map(self._conform, dataset.parts))

    def _conform(self, items: Items) -> Items:
        """The items laid out as in training: columns by name, and grey images as colour."""
        shape, columns = self.vae.shape, self._description["columns"]
        levels = self._description["levels"]
        if (found := items.levels.max()) != levels:
            warn_of_data(
                f"The model was trained on data with {levels or 'no'} levels, and this has "
                f"{found or 'none'}. If it lies on the same levels, say so with --levels."
            )
        if columns and items.columns and list(items.columns) != columns:
            place = {name.casefold(): i for i, name in enumerate(items.columns)}
            if absent := [name for name in columns if name.casefold() not in place]:
                raise ValueError(f"The table lacks the columns {listing(absent)}.")
            order = [place[name.casefold()] for name in columns]
            return replace(items, _fetch=lambda rows: items._fetch(rows)[:, order], shape=shape)
        if (*items.shape, 3) == shape:
            return replace(items, _fetch=lambda rows: items._fetch(rows).repeat(3), shape=shape)
        if items.shape != shape and (np.prod(shape),) != items.shape:
            raise ValueError(
                f"The model was trained on items of shape {shape}, and these have {items.shape}. "
                "Image files of another size can be read with --resize."
            )
        return replace(items, shape=shape)


def _names(parts: list[Items]) -> pd.Index:
    if len(parts) == 1:
        return pd.Index(parts[0].names, name="name")
    split = zip(("train", "test"), parts, strict=True)
    return pd.Index(
        [f"{part}/{name}" for part, items in split for name in items.names], name="name"
    )


def load_run(path: str | Path, *, corrected: bool = False) -> Run:
    """Open a run folder; an unfinished one, at its last checkpoint. No stored code is run.

    `corrected` applies μ⁻¹ to the decoder of a run trained with the Bernoulli loss.

    >>> from cb_models.vae import train
    >>> _ = train("digits", "runs/digits", epochs=1, hidden_dim=32, progress=False)
    >>> load_run("runs/digits").vae.latent_dim
    20
    """
    path = Path(path)
    description = folder.read_description(path)
    settings = dict(description["settings"])
    if corrected:
        if settings["likelihood"] not in ("bernoulli", "bernoulli-corrected"):
            raise ValueError(f"Only a Bernoulli decoder can be corrected, and {path} has none.")
        settings["likelihood"] = "bernoulli-corrected"
    if (path / folder.WEIGHTS).exists():
        weights, _ = folder.read_tensors(path / folder.WEIGHTS)
    elif checkpoint := folder.read_checkpoint(path):
        weights = checkpoint.best or checkpoint.weights
        warn_of_fit(
            f"The run in {path} is unfinished: these are its weights after "
            f"{len(checkpoint.history)} of {settings['epochs']} epochs. Finish it with --resume."
        )
    else:
        raise FileNotFoundError(f"{path} has no weights yet. Train it with --resume.")
    with seeded(0):
        vae = VAE(tuple(description["shape"]), levels=description["levels"], **settings)
    try:
        vae.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit its {folder.SETTINGS}.") from error
    finished = (path / folder.METRICS).exists() and not corrected
    metrics = read_json(path / folder.METRICS) if finished else {}
    return Run(vae.eval(), path, metrics, description)
