"""A run's first weights: from the data, or from an earlier run."""

from pathlib import Path

import torch

from cb_ppl.survey import Moments, Tally

from ...data import Dataset, Items
from ...support.isolation import seeded
from ..items.batches import conditions, prepare
from ..items.codings import in_words
from ..items.survey import check_ends, check_levels, choice_in_words, warn_of_misfits
from ..likelihoods.choice import as_flags
from ..model import networks
from ..model.inputs import spread_for
from ..pyro import VAE
from ..results.bounds import bounds
from ..storage import description
from ..storage.description import Description
from . import inheriting
from .objective import Batch, Objective


@torch.no_grad()
def start(vae: VAE, data: Dataset, items: Items, tally: Tally, described: Description) -> list[str]:
    """Check the data and the networks, and set the first weights from the training items' survey.

    It enters the places without values in `described`, and returns the lines that tell the user
    of what was decided.
    """
    is_auto = described["auto_likelihood"]
    init_from = described["init_from"]
    with seeded(0):
        check_ends(vae, data.parts)
        if init_from is not None:
            check_levels(vae, data.parts)
        warn_of_misfits(vae, items, tally)
        if (so_far := described["empty"]) is not None:
            described["empty"] = [place for place in so_far if not tally.count[place]]
        _try_networks(vae, items[:2], is_auto)
        remarks = [choice_in_words(vae, items)] if is_auto else []
        _start_from_data(vae, tally.moments)
        if init_from is not None:
            return [*remarks, *inheriting.inherit(vae, Path(init_from))]
    if coded := description.conditions_of(described):
        remarks.extend(map(in_words, coded.codings))
    return remarks


def _try_networks(vae: VAE, items: Items, is_auto: bool) -> None:
    """Score two items, so that unfit networks are refused before any file is written."""
    try:
        bounds(vae.eval(), items)
        Objective(vae)(Batch(prepare(vae, items), conditions(vae, items)))
    except ValueError as error:
        if not is_auto:
            raise
        # The user could not know how many outputs the decoder would need.
        raise ValueError(
            f"For this data, auto chose {as_flags(vae.likelihood)}. {error}"
        ) from error


def _start_from_data(vae: VAE, moments: Moments) -> None:
    if vae.centre is not None:
        vae.centre.copy_(torch.from_numpy(moments.mean))
    if vae.spread is not None:
        vae.spread.copy_(torch.from_numpy(spread_for(moments.variance)))
    if not vae.settings.mean_bias:
        return
    if isinstance(vae.decoder, networks.Decoder):
        vae.decoder.bias.copy_(torch.from_numpy(vae.likelihood.bias(moments)))
    for name, weight in vae.likelihood.weights_for(moments).items():
        vae.likelihood_weights[name].copy_(torch.from_numpy(weight))
