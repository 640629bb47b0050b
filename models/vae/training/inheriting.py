"""Taking over an earlier run's weights, or under another likelihood those that still fit."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from ...support.messages import listing
from ..items.batches import a_weight
from ..likelihoods import likelihood_for
from ..likelihoods.choice import as_flags
from ..likelihoods.heads import Likelihood
from ..model import networks
from ..pyro import VAE
from ..settings import Settings
from ..storage import description, folder

Weights = dict[str, Tensor]
_DECODER = "decoder."
_LIKELIHOOD = "likelihood_weights."
_IN_WORDS = {"widths": "the learned cells", "log_order": "the columns' orders"}


def inherit(vae: VAE, run: Path) -> list[str]:
    """Load a finished run's weights into a VAE that has been started from the data.

    Returns the lines that say what was kept. Under the same likelihood all is, and there are none.
    """
    if not (run / folder.WEIGHTS).exists():
        raise FileNotFoundError(f"The run in {run} is unfinished. Finish it with --resume.")
    weights, _ = folder.read_tensors(run / folder.WEIGHTS)
    described = description.read(run)
    earlier = likelihood_for(Settings(**described["settings"]), described["levels"], vae.shape)
    remarks: list[str] = []
    if _traits(earlier) != _traits(vae.likelihood):
        weights, remarks = _those_that_fit(vae, earlier, weights)
    try:
        vae.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The weights in {run} do not fit these networks.") from error
    if vae.mixture_prior is not None:
        vae.mixture_prior.forget()
    return remarks


def _traits(likelihood: Likelihood) -> tuple[str, list[str], int]:
    """Likelihoods that agree in these take each other's weights as they are."""
    return as_flags(likelihood), likelihood.meanings, _cells(likelihood)


def _cells(likelihood: Likelihood) -> int:
    """Count the cells that the likelihood learns."""
    return len(likelihood.initial_weights().get("widths", ()))


@dataclass
class _Handover:
    """The earlier weights that are taken over, and in words the parts that are and are not."""

    weights: Weights
    kept: list[str]
    started: list[str] = field(default_factory=list)


def _those_that_fit(vae: VAE, earlier: Likelihood, old: Weights) -> tuple[Weights, list[str]]:
    """Make the whole state for the new likelihood, and the lines that say where it comes from."""
    # With the encoder go its flows, the data's centre and spread, and the prior.
    of_encoder = {name: old[name] for name in old if not name.startswith((_DECODER, _LIKELIHOOD))}
    of_decoder = _our_decoder if isinstance(vae.decoder, networks.Decoder) else _own_decoder
    parts = [
        _Handover(of_encoder, ["the encoder"]),
        of_decoder(vae, earlier, old),
        _likelihoods_own(vae, earlier, old),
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


def _likelihoods_own(vae: VAE, earlier: Likelihood, old: Weights) -> _Handover:
    """Take over the likelihood's own weights, within one family and where their shape fits."""
    handover = _Handover({}, [])
    is_one_family = _is_one_family(earlier, vae.likelihood)
    for name, weight in vae.likelihood_weights.items():
        key = _LIKELIHOOD + name
        if is_one_family and key in old and old[key].shape == weight.shape:
            handover.weights[key] = old[key]
            handover.kept.append(_IN_WORDS[name])
        else:
            handover.started.append(_IN_WORDS[name])
    return handover


def _is_one_family(one: Likelihood, other: Likelihood) -> bool:
    """The first output tells the family. After a semicolon, its name tells the component."""
    return one.meanings[0].partition(";")[0] == other.meanings[0].partition(";")[0]


def _sources_of_outputs(earlier: Likelihood, new: Likelihood) -> list[int | None]:
    """Find for each new output the place of the earlier one that means the same, if any does."""
    places = {meaning: place for place, meaning in enumerate(earlier.meanings)}
    if _cells(earlier) not in (0, _cells(new)):  # its outputs suit cells that are now gone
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
    like = a_weight(vae)
    condition = like.new_zeros(2, vae.conditions) if vae.conditions else None
    try:
        output = vae.outputs(like.new_zeros(2, vae.latent_dim), condition)
    finally:
        for hook in hooks:
            hook.remove()
    if not output.requires_grad:
        return set()
    slopes = torch.autograd.grad(output.sum(), list(weights.values()), allow_unused=True)
    reached = (name for name, slope in zip(weights, slopes, strict=True) if slope is not None)
    return set(map(_layer_of, reached))
