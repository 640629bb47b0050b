"""One pass over the training items: their moments, and which likelihood suits them."""

import functools
import operator

import numpy as np

from cb_ppl.survey import Tally, find_levels

from ...data import Items
from ...support.choices import VAE_COMPARISONS
from ...support.isolation import seeded
from ...support.messages import listing, progress_bar, warn_of_data
from ..likelihoods.choice import as_flags
from ..pyro import VAE
from ..settings import DataSettings, changes_values
from .batches import prepare, prepared_rows

_UNBOUNDED = 0.01
"""The share of values at 0 or 1 from which an unbounded likelihood gets a warning."""


def survey(items: Items, settings: DataSettings, discrete: bool) -> Tally:
    """Add up the values that a likelihood would score: their levels, if it is `discrete`."""
    batches = progress_bar(list(items.batches()), "surveying")
    with seeded(0):  # for a dataset's random transforms
        rows = (prepared_rows(batch, settings, discrete) for batch in batches)
        return functools.reduce(operator.add, map(Tally.of, rows))


def warn_of_misfits(vae: VAE, items: Items, tally: Tally) -> None:
    """Tell of what the survey found that the VAE cannot fit."""
    is_bounded = vae.likelihood.design.has_masses or vae.settings.max_logit is not None
    if tally.boundary_fraction > _UNBOUNDED and not (is_bounded or vae.likelihood.discrete):
        warn_of_data(
            f"{tally.boundary_fraction:.0%} of the values are exactly 0 or 1, so the likelihood is "
            f"unbounded and the ELBO can grow for ever. {_for_the_ends(vae)} If the data lies on "
            "even levels, give their number (--levels); or cap the logits (--max-logit)."
        )
    if (empty := tally.count == 0).any():
        warn_of_data(
            f"{places_in_words(items, empty)} have no value in any training item, so the model "
            "learns nothing of them, and `impute` leaves them missing. Remove them."
        )


def places_in_words(items: Items, which: np.ndarray) -> str:
    """Name the columns of a table, or else count through an item's values."""
    if items.columns:
        return f"The columns {listing(np.array(items.columns)[which])}"
    return f"The positions {listing(np.flatnonzero(which))}"


def check_ends(vae: VAE, parts: list[Items]) -> None:
    """Raise if the likelihood cannot score an item, be it for training or held out."""
    if vae.likelihood.design.takes_boundaries:
        return
    count = 0
    first = ""
    for batch in (batch for items in parts for batch in items.batches()):
        x = prepare(vae, batch).flatten(1).cpu().numpy()
        at_ends = (x == 0) | (x == 1)
        if at_ends.any() and not count:
            first = batch.names[at_ends.any(axis=1)][0]
        count += int(at_ends.sum())
    if count:
        raise ValueError(
            f"The data has {count:,} values of exactly 0 or 1, the first in item {first}, where a "
            f"{vae.settings.likelihood} density is 0 or infinite. {_for_the_ends(vae)} If the data "
            "lies on even levels, give their number (--levels); or move it inside (--clip-data)."
        )


def check_levels(vae: VAE, parts: list[Items]) -> None:
    """Raise if scoring would round new data to the levels of the run."""
    likelihood = vae.likelihood
    others = (items for items in parts if (items.levels != likelihood.levels).any())
    batches = (batch for items in others for batch in items.batches())
    if likelihood.discrete and any(likelihood.fault_in(batch.read()) for batch in batches):
        raise ValueError(
            f"The run scores {likelihood.levels} even levels from 0 to 1, and these values lie "
            "between them. Round the data to those levels, or train a run on data like it."
        )


def _for_the_ends(vae: VAE) -> str:
    if vae.settings.likelihood in VAE_COMPARISONS:
        return "Use --likelihood auto, which gives the ends masses."
    return "Use --likelihood auto, or give the ends masses with --ends."


def choice_in_words(vae: VAE, items: Items) -> str:
    """Say what `auto` chose, and whether the values lie on levels that it was not told of."""
    line = f"For this data, auto chose {as_flags(vae.likelihood)}."
    if items.levels.any() or changes_values(vae.settings):
        return line
    if levels := find_levels(batch.read() for batch in items.batches()):
        line += f" Its values lie on {levels} even levels, which --levels {levels} would score."
    return line
