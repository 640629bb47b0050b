"""A trained VAE, loaded from its folder."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from torch import nn

from ..data import Dataset, Items
from ..data.checks import numbers, to_percentages
from ..support.choices import check_held
from ..support.files import read_json, user_path
from ..support.isolation import seeded
from ..support.messages import warn_of_fit
from . import description, evaluation, folder, generation, loading, pictures
from .autoencoder import OwnDecoder
from .batches import check_levels, hold_out
from .description import Description
from .evaluation import bounds
from .pyro import VAE
from .settings import Settings


class Imputation(NamedTuple):
    """Tables of shape (items, values). In all three, an observed cell is as it was."""

    filled: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame


@dataclass(frozen=True)
class Run:
    """What `train` and `load_run` return.

    In its methods, `data` is anything that `load_data` takes. It is read with the options of the
    training data, unless `**reading` overrides them. A table's columns are matched by exact name,
    or else by the only match in another letter case. A conditional run takes its condition from the
    data, as in training, or from `condition`: one value for all items, one for each, or a mapping
    from names to either.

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
    _description: Description

    def sample(
        self, count: int = 64, *, kind: str = "mean", seed: int = 0, condition: Any = None
    ) -> np.ndarray:
        """Draw new items, of shape `(count, *item)`: one for each z from the prior.

        Args:
            kind: the decoder's `mean`, its `parameter` (the paper's λ), or a `sample` from it.
            condition: by default, drawn from those of the training items.
        """
        if count < 1:
            raise ValueError(f"The count must be at least 1, not {count}.")
        numbers_in_one = math.prod(self.vae.shape) + self.vae.latent_dim
        check_held("The sample", int(count) * numbers_in_one, "Draw it in parts, with other seeds.")
        return generation.generate(self.vae, count, kind, seed, self._coded(condition, count, seed))

    def decode(self, z: Any, *, condition: Any = None) -> np.ndarray:
        """Turn z of shape (…, latents) into the decoder's mean item, in the data's units.

        A hierarchy's details are set to their prior's mean. With equal bins, the mean of a logistic
        is that before rounding, as is a cobin's or a beta's from 256 levels on.
        """
        z = numbers(z.numpy(force=True) if hasattr(z, "requires_grad") else z)
        if z.shape[-1:] != (self.vae.latent_dim,):
            raise ValueError(f"z must have shape (…, {self.vae.latent_dim}), not {z.shape}.")
        if not z.size:
            raise ValueError("z holds no latents to decode.")
        if condition is None and self.vae.conditions:
            raise ValueError("This run was trained with a condition: give one for these latents.")
        rows = z.reshape(-1, z.shape[-1])
        x = generation.decode(self.vae, rows, "mean", self._coded(condition, len(rows)))
        return x.reshape(*z.shape[:-1], *self.vae.shape)

    def encode(self, data: Any, *, condition: Any = None, **reading: Any) -> pd.DataFrame:
        """Return the latent means, of shape (items, latents) and indexed by the items' names."""
        parts = self._open(data, reading, condition).parts
        return pd.DataFrame(self._latents(parts), index=_names(parts)).add_prefix("z")

    def reconstruct(self, data: Any, *, condition: Any = None, **reading: Any) -> pd.DataFrame:
        """Return the decoder's mean at each latent mean, of shape (items, values).

        Items that bring their own conditions are encoded with those, and decoded with any that
        you give: the result shows each item as it would be under that condition.
        """
        parts = self._open(data, reading, condition, prefer_own=True).parts
        coded: list[Any] = [None] * len(parts)
        if condition is not None:
            sizes = np.cumsum([len(part) for part in parts])
            coded = np.split(self._coded(condition, sizes[-1]), sizes[:-1])  # type: ignore[arg-type]
        each = (
            generation.reconstruct(self.vae, part, other, progress=True)
            for part, other in zip(parts, coded, strict=True)
        )
        return self._table(np.concatenate(list(each)), parts)

    def impute(
        self,
        data: Any,
        prob: float = 0.9,
        *,
        draws: int = 200,
        seed: int = 0,
        condition: Any = None,
        **reading: Any,
    ) -> Imputation:
        """Fill the missing cells, and keep the others.

        Args:
            prob: the probability of each cell's central interval.
            draws: the number of draws for each item that has a missing cell.

        Returns:
            The tables `filled`, with each missing cell's mean, and `lower` and `upper`. They hold
            the modelled columns, as percentages if the data was read so. A column that had no value
            in training stays missing.
        """
        if self.vae.is_hierarchical or self.vae.likelihood.design.coupled:
            raise ValueError(
                "The hierarchical network and the coupled likelihood cannot impute. Train with "
                "--network conv or dense, and without logistic-coupled."
            )
        parts = self._open(data, reading, condition).parts
        if (empty := self._description["empty"]) is None:
            empty = generation.guess_empty_places(self.vae, parts)
        each = [generation.impute(self.vae, part, prob, draws, seed, empty) for part in parts]
        tables = np.concatenate(each, axis=1)
        if loading.options_for(self._description, reading).get("percent"):
            tables = to_percentages(tables)
        return Imputation(*(self._table(x, parts) for x in tables))

    def score(
        self, data: Any, *, draws: int = 100, seed: int = 0, condition: Any = None, **reading: Any
    ) -> pd.DataFrame:
        """Return each item's importance-weighted `log_likelihood`, and its `elbo` with its parts.

        Anomalies tend to score low. A discretised likelihood refuses values between its levels.
        """
        parts = self._open(data, reading, condition).parts
        check_levels(self.vae, parts)
        table = pd.concat([bounds(self.vae, part, draws, seed, progress=True) for part in parts])
        return table[["log_likelihood", "elbo", "reconstruction", "kl"]].set_axis(_names(parts))

    def evaluate(
        self,
        data: Any = None,
        *,
        draws: int = 100,
        weighted_items: int | None = None,
        condition: Any = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Compute the paper's measures, on the held-out part of the training data or on other data.

        Other data is evaluated whole, or on its test part if it has one. A training file that has
        changed is refused, since its held-out part is no longer known.

        Args:
            draws: the number of importance samples for the log likelihood.
            weighted_items: the most items on which that costly estimate is made.

        Returns:
            The ELBO and its parts, the log likelihood, and bits per dimension. With labels, also
            inception scores from a small classifier, and the accuracy of 15 nearest neighbours on
            the latent means. `scored` names the items, and `scored_data` their form. Compare
            `discrete` with `dequantised` only in bits per dimension.
        """
        source = self._description["source"] if data is None else data
        if source is None:
            raise ValueError("Give the training data: this run was not started from a file.")
        dataset = self._open(source, reading, condition)
        settings = self.vae.settings
        if loading.is_training_data(dataset, self._description):
            train, validation = hold_out(dataset, settings)
            test = dataset.test or validation
            scored = "the held-out part of the training data"
        else:
            train = dataset.train
            test = dataset.parts[-1]
            scored = "the test part of other data" if dataset.test else "all of other data"
            name = description.source_of(source)
            if name is not None and name == self._description["source"]:
                raise ValueError(
                    f"{source} has changed since training, or is read with other options, so its "
                    "held-out part is not known. Give the data as it was, or new items in a file "
                    "of their own."
                )
            check_levels(self.vae, [test])
        results = evaluation.evaluate(
            self.vae, train, test, draws, weighted_items, settings.seed, progress=True
        )
        return results | {"scored": scored}

    def plot_latents(self, data: Any, *, condition: Any = None, **reading: Any) -> Figure:
        """Plot up to 5,000 latent means, on their two main axes and coloured by label."""
        whole = self._open(data, reading, condition)
        parts = [part.at_most(pictures.MAX_POINTS) for part in whole.parts]
        known = [part.labels for part in parts if part.labels is not None]
        labels = np.concatenate(known) if len(known) == len(parts) else None
        return pictures.latents_figure(self._latents(parts), labels)

    def _open(
        self, data: Any, reading: dict[str, Any], condition: Any, prefer_own: bool = False
    ) -> Dataset:
        return loading.open_like(self._description, data, reading, condition, prefer_own=prefer_own)

    def _coded(self, condition: Any, count: int, seed: int = 0) -> np.ndarray | None:
        if conditions := description.conditions_of(self._description):
            return conditions.for_new_items(condition, count, seed)
        if condition is not None:
            raise ValueError("This run was trained without a condition.")
        return None

    def _latents(self, parts: list[Items]) -> np.ndarray:
        return np.concatenate([generation.encode(self.vae, part, progress=True) for part in parts])

    def _table(self, x: np.ndarray, parts: list[Items]) -> pd.DataFrame:
        return pd.DataFrame(x.reshape(len(x), -1), _names(parts), self._description["columns"])


def _names(parts: list[Items]) -> pd.Index:
    if len(parts) == 1:
        return pd.Index(parts[0].names, name="name")
    split = zip(("train", "test"), parts, strict=True)
    return pd.Index(
        [f"{part}/{name}" for part, items in split for name in items.names], name="name"
    )


def build(described: Description, networks: dict[str, Any], **changes: Any) -> VAE:
    """Make the model that a description specifies. The default networks get new weights."""
    own = {name: module for name, module in networks.items() if module is not None}
    if sorted(own) != sorted(described["own_networks"]):
        needed = " and ".join(f"{name}=" for name in described["own_networks"])
        raise ValueError(
            f"This run has your own networks, and stores no code. From Python, pass {needed}."
            if needed
            else "This run was trained with our networks: pass no encoder or decoder."
        )
    conditions = description.conditions_of(described)
    settings = Settings(**described["settings"] | changes)
    with seeded(settings.seed):
        return VAE(
            tuple(described["shape"]),
            levels=described["levels"],
            conditions=conditions.size if conditions else 0,
            settings=settings,
            **own,
        )


def load_run(
    path: str | Path,
    *,
    corrected: bool = False,
    encoder: nn.Module | None = None,
    decoder: OwnDecoder | None = None,
) -> Run:
    """Open a run folder. An unfinished run opens at its last checkpoint, with a warning.

    Args:
        path: the folder. No code in it is run.
        corrected: apply μ⁻¹ to the decoder of a run that was trained with the Bernoulli loss.
        encoder, decoder: modules like those that you gave `train`. Copies of them get the weights.

    Returns:
        The `Run`.

    Raises:
        FileNotFoundError: if the folder holds no run, or no weights yet.
        ValueError: if a file is damaged or from a newer release, or the networks do not fit.
    """
    path = user_path(path)
    described = description.read(path)
    settings = described["settings"]
    changes = {}
    if corrected:
        if settings["likelihood"] not in ("bernoulli", "bernoulli-corrected"):
            raise ValueError(f"Only a Bernoulli decoder can be corrected, and {path} has none.")
        changes["likelihood"] = "bernoulli-corrected"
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
    vae = build(described, copy.deepcopy({"encoder": encoder, "decoder": decoder}), **changes)
    try:
        vae.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise ValueError(f"The weights in {path} do not fit its networks and settings.") from error
    finished = (path / folder.METRICS).exists() and not corrected
    metrics = read_json(path / folder.METRICS) if finished else {}
    return Run(vae.cpu().eval(), path, metrics, described)
