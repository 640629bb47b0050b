"""A run's initial weights: from the data's moments, or from an earlier run's that still fit."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cb_ppl.survey import Moments, Tally, find_levels

from ..data import Dataset, Items
from ..support.choices import VAE_COMPARISONS
from ..support.isolation import seeded
from ..support.messages import listing, warn_of_data
from . import description, folder, networks
from .batches import any_weight, check_levels, conditions, prepare
from .choosing import as_flags, likelihood_for
from .common import spread_for
from .conditions import describe_coding
from .description import Description
from .evaluation import bounds
from .likelihoods import Likelihood
from .pyro import VAE
from .settings import Settings, changes_values
from .trainer import Batch, Objective

_UNBOUNDED = 0.01
"""An unbounded likelihood gets a warning above this proportion of values at 0 or 1."""

Weights = dict[str, Tensor]
_DECODER = "decoder."
_LIKELIHOOD = "likelihood_weights."
_DESCRIPTIONS = {"widths": "the learned bins", "log_order": "the columns' orders"}


@torch.no_grad()
def start(vae: VAE, data: Dataset, items: Items, tally: Tally, described: Description) -> list[str]:
    """Check the data and the networks, and initialise the weights from the data's statistics.

    It records the always-missing positions in `described`, and returns lines for the user about
    what was decided.
    """
    is_auto = described["auto_likelihood"]
    init_from = described["init_from"]
    with seeded(0):
        _check_boundaries(vae, data.parts)
        if init_from is not None:
            check_levels(vae, data.parts)
        _warn_of_misfits(vae, items, tally)
        if (so_far := described["empty"]) is not None:
            described["empty"] = [place for place in so_far if not tally.count[place]]
        _try_networks(vae, items[:2], is_auto)
        remarks = [_describe_choice(vae, items)] if is_auto else []
        _start_from_data(vae, tally.moments)
        if init_from is not None:
            return [*remarks, *_inherit(vae, Path(init_from))]
    if coded := description.conditions_of(described):
        remarks.extend(map(describe_coding, coded.codings))
    return remarks


def _warn_of_misfits(vae: VAE, items: Items, tally: Tally) -> None:
    """Warn of an unbounded likelihood, and of columns that are always missing."""
    is_bounded = vae.likelihood.design.has_masses or vae.settings.max_logit is not None
    if tally.boundary_fraction > _UNBOUNDED and not (is_bounded or vae.likelihood.discrete):
        warn_of_data(
            f"{tally.boundary_fraction:.0%} of the values are exactly 0 or 1, so the likelihood is "
            f"unbounded and the ELBO can grow for ever. {_inflation_advice(vae)} If the data lies "
            "on even levels, give their number (--levels); or cap the logits (--max-logit)."
        )
    if (empty := tally.count == 0).any():
        warn_of_data(
            f"{_describe_places(items, empty)} have no value in any training item, so the model "
            "learns nothing of them, and `impute` leaves them missing. Remove them."
        )


def _describe_places(items: Items, which: np.ndarray) -> str:
    """Name the marked columns of a table, or else the marked positions."""
    if items.columns:
        return f"The columns {listing(np.array(items.columns)[which])}"
    return f"The positions {listing(np.flatnonzero(which))}"


def _check_boundaries(vae: VAE, parts: list[Items]) -> None:
    """Raise if any item has a 0 or a 1 at which the likelihood has no finite density."""
    if vae.likelihood.design.takes_boundaries:
        return
    count = 0
    first = ""
    for batch in (batch for items in parts for batch in items.batches()):
        x = prepare(vae, batch).flatten(1).cpu().numpy()
        at_boundary = (x == 0) | (x == 1)
        if at_boundary.any() and not count:
            first = batch.names[at_boundary.any(axis=1)][0]
        count += int(at_boundary.sum())
    if count:
        raise ValueError(
            f"The data has {count:,} values of exactly 0 or 1, the first in item {first}, where a "
            f"{vae.settings.likelihood} density is 0 or infinite. {_inflation_advice(vae)} If the "
            "data lies on even levels, give their number (--levels); or move it inside "
            "(--clip-data)."
        )


def _inflation_advice(vae: VAE) -> str:
    if vae.settings.likelihood in VAE_COMPARISONS:
        return "Use --likelihood auto, which adds zero and one inflation."
    return "Use --likelihood auto, or add zero and one inflation with --ends."


def _describe_choice(vae: VAE, items: Items) -> str:
    """Say what `auto` chose, and point out levels that the user did not declare."""
    line = f"For this data, auto chose {as_flags(vae.likelihood)}."
    if items.levels.any() or changes_values(vae.settings):
        return line
    if levels := find_levels(batch.read() for batch in items.batches()):
        line += f" Its values lie on {levels} even levels, which --levels {levels} would score."
    return line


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


def _inherit(vae: VAE, run: Path) -> list[str]:
    """Load a finished run's weights into a VAE that has been initialised from the data.

    If the likelihood has changed, return lines that say which weights were kept.
    """
    if not (run / folder.WEIGHTS).exists():
        raise FileNotFoundError(f"The run in {run} is unfinished. Finish it with --resume.")
    weights, _ = folder.read_tensors(run / folder.WEIGHTS)
    described = description.read(run)
    earlier = likelihood_for(Settings(**described["settings"]), described["levels"], vae.shape)
    remarks: list[str] = []
    if _traits(earlier) != _traits(vae.likelihood):
        weights, remarks = _transfer(vae, earlier, weights)
    try:
        vae.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The weights in {run} do not fit these networks.") from error
    if vae.mixture_prior is not None:
        vae.mixture_prior.forget()
    return remarks


def _traits(likelihood: Likelihood) -> tuple[str, list[str], int]:
    """Likelihoods that agree in these have interchangeable weights."""
    return as_flags(likelihood), likelihood.meanings, _learned_bins(likelihood)


def _learned_bins(likelihood: Likelihood) -> int:
    """Return the number of bins whose widths the likelihood learns."""
    return len(likelihood.initial_weights().get("widths", ()))


@dataclass
class _Handover:
    """The earlier weights that are kept, and the names of the kept and the reinitialised parts."""

    weights: Weights
    kept: list[str]
    started: list[str] = field(default_factory=list)


def _transfer(vae: VAE, earlier: Likelihood, old: Weights) -> tuple[Weights, list[str]]:
    """Return the state dict for the new likelihood, and lines that say where it comes from."""
    # With the encoder go its flows, the data's centre and spread, and the prior.
    of_encoder = {name: old[name] for name in old if not name.startswith((_DECODER, _LIKELIHOOD))}
    of_decoder = _our_decoder if isinstance(vae.decoder, networks.Decoder) else _own_decoder
    parts = [
        _Handover(of_encoder, ["the encoder"]),
        of_decoder(vae, earlier, old),
        _likelihood_weights(vae, earlier, old),
    ]
    state = vae.state_dict()
    for part in parts:
        state |= part.weights

    before = as_flags(earlier)
    now = as_flags(vae.likelihood)
    if earlier.settings.link != vae.settings.link:
        before += f" --link {earlier.settings.link}"
        now += f" --link {vae.settings.link}"
    lines = [f"The earlier run has {before}, and this one {now}."]
    lines.append(f"Kept: {', '.join(words for part in parts for words in part.kept)}.")
    if started := [words for part in parts for words in part.started]:
        lines.append(f"Started afresh: {', '.join(started)}.")
    return state, lines


def _likelihood_weights(vae: VAE, earlier: Likelihood, old: Weights) -> _Handover:
    """Take over the likelihood's own weights, within one family and where their shape fits."""
    handover = _Handover({}, [])
    is_one_family = _is_one_family(earlier, vae.likelihood)
    for name, weight in vae.likelihood_weights.items():
        key = _LIKELIHOOD + name
        if is_one_family and key in old and old[key].shape == weight.shape:
            handover.weights[key] = old[key]
            handover.kept.append(_DESCRIPTIONS[name])
        else:
            handover.started.append(_DESCRIPTIONS[name])
    return handover


def _is_one_family(one: Likelihood, other: Likelihood) -> bool:
    """The first output's name identifies the family. After a semicolon comes the component."""
    return one.meanings[0].partition(";")[0] == other.meanings[0].partition(";")[0]


def _sources_of_outputs(earlier: Likelihood, new: Likelihood) -> list[int | None]:
    """Return, for each new output, the index of the earlier one with the same meaning, or None."""
    places = {meaning: place for place, meaning in enumerate(earlier.meanings)}
    # Outputs that were trained with learned bins do not suit other bins.
    if _learned_bins(earlier) not in (0, _learned_bins(new)):
        places = {}
    return [places.get(meaning) for meaning in new.meanings]


def _our_decoder(vae: VAE, earlier: Likelihood, old: Weights) -> _Handover:
    """Keep the hidden layers as they were, and put the last one together an output at a time."""
    sources = _sources_of_outputs(earlier, vae.likelihood)
    new = vae.decoder.state_dict(prefix=_DECODER)
    *_, last = (name for name in new if name.endswith(".weight"))
    bias = f"{_DECODER}bias"
    state = {name: old[name] for name in new}
    # With weights of 0, a new output starts at its bias, however large the trained features are.
    state[last] = torch.zeros_like(new[last])
    state[bias] = new[bias].clone()
    for name in (last, bias):
        blocks = state[name].chunk(len(sources))
        old_blocks = old[name].chunk(earlier.outputs)
        for block, source in zip(blocks, sources, strict=True):
            if source is not None:
                block.copy_(old_blocks[source])

    hidden = "the decoder's hidden layers"
    total = len(sources)
    fresh = sources.count(None)
    if fresh == 0:
        return _Handover(state, ["the decoder"])
    if fresh == total:
        return _Handover(state, [hidden], ["the decoder's last layer"])
    some = f"{total - fresh} of the last layer's {total} outputs for each value"
    return _Handover(state, [hidden, some], [f"the other {fresh}"])


def _own_decoder(vae: VAE, earlier: Likelihood, old: Weights) -> _Handover:
    """Keep layers of the old shape, but not the last ones if their outputs mean something new."""
    new = vae.decoder.state_dict()
    shapes = {name.removeprefix(_DECODER): old[name].shape for name in old}
    unfit_layers = {_layer_of(name) for name in new if shapes.get(name) != new[name].shape}
    if _sources_of_outputs(earlier, vae.likelihood) != list(range(earlier.outputs)):
        unfit_layers |= _last_layers(vae)
    unfit = [name for name in new if _layer_of(name) in unfit_layers]
    state = {_DECODER + name: old[_DECODER + name] for name in new if name not in unfit}
    if not unfit:
        return _Handover(state, ["your decoder"])
    kept = ["your decoder's other layers"] if state else []
    return _Handover(state, kept, [f"your decoder's {listing(unfit)}, as you passed them"])


def _layer_of(name: str) -> str:
    return name.rpartition(".")[0]


@torch.enable_grad()
def _last_layers(vae: VAE) -> set[str]:
    """Find the decoder's layers that reach its output through no other layer with weights.

    With the graph cut at each layer's input, only they still get a gradient.
    """

    def cut(layer: nn.Module, inputs: tuple[object, ...]) -> tuple[object, ...]:
        return tuple(x.detach() if isinstance(x, Tensor) else x for x in inputs)

    weights = {name: w for name, w in vae.decoder.named_parameters() if w.requires_grad}
    layers = {vae.decoder.get_submodule(_layer_of(name)) for name in weights}
    hooks = [layer.register_forward_pre_hook(cut) for layer in layers]
    like = any_weight(vae)
    condition = like.new_zeros(2, vae.conditions) if vae.conditions else None
    try:
        output = vae.outputs(like.new_zeros(2, vae.latent_dim), condition)
    finally:
        for hook in hooks:
            hook.remove()
    if not output.requires_grad:
        return set()
    gradients = torch.autograd.grad(output.sum(), list(weights.values()), allow_unused=True)
    reached = (
        name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None
    )
    return set(map(_layer_of, reached))
