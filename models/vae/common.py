"""What the Pyro and NumPyro VAEs share: their options, the encoder's input, and shape checks."""

import itertools
import math
import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from cb_ppl.core.arrays import Array, namespace

from ..priors import base_constraint
from ..support.choices import VAE_MIXTURES
from .choosing import ineffective, likelihood_for
from .likelihoods import Likelihood, OwnLikelihood
from .settings import LIKELIHOOD_OPTIONS, ModelSettings, Settings

APPLIED = (*(option.name for option in fields(ModelSettings)), "beta", "free_bits", "seed")
_REMEDIES = {
    "warp": "Apply cb_models.data.warp to the data that you pass.",
    "clip_data": "Clip the data that you pass.",
    "importance_samples": "Give SVI a RenyiELBO.",
    "analytic_kl": "Give SVI a TraceMeanField_ELBO.",
    "kl_warmup": "Raise the KL's weight in your loop: in Pyro, the attribute `kl_weight`.",
}
_STANDARD_PARTS = {"prior": "normal", "likelihood": "cb"}

_VARIANCE_FLOOR = 0.1
"""This fraction of the mean variance is added, so a nearly constant value is not blown up."""
_MIN_PRESENT = 0.1
"""The fraction of observed values is clipped here before it rescales an item."""
_MASK_SCALE = 0.1
"""It brings the mask's 0s and 1s down to about the size of centred data."""


def options_of(parts: Mapping[str, Any], options: dict[str, Any], whole: Settings | None) -> dict:
    """Return the options, including `prior` and `likelihood` where those are given by name."""
    named = (name for name in _STANDARD_PARTS if isinstance(parts[name], str))
    options = options | {
        name: parts[name] for name in named if parts[name] != _STANDARD_PARTS[name]
    }
    if whole is not None and options:
        raise ValueError(f"Give either `settings` or its fields, such as {min(options)}.")
    return options


def likelihood_of(
    settings: Settings, levels: int, shape: tuple[int, ...], given: Any
) -> Likelihood:
    """Return the likelihood that the settings name, or wrap the user's `given` function."""
    if isinstance(given, str):
        return likelihood_for(settings, levels, shape)
    return OwnLikelihood(settings, 0, shape, function=given)


def refuse_unapplied(
    options: Mapping[str, Any],
    likelihood: Likelihood,
    parts: Mapping[str, Any],
    applied: Collection[str] = APPLIED,
) -> None:
    """Raise for an option that differs from its default but would have no effect."""
    reasons = {
        name: _REMEDIES.get(name, "Only `train` does.")
        for name in asdict(Settings())
        if name not in applied
    }
    if parts["encoder"] is not None and parts["decoder"] is not None:
        ours = "network", "hidden_dim", "activation", "dropout"
        reasons |= dict.fromkeys(ours, "Both networks are your own.")
    if not isinstance(parts["prior"], str):
        reasons["free_bits"] = "Free bits are defined for the standard normal prior only."
    if not isinstance(parts["likelihood"], str):
        reasons |= dict.fromkeys(LIKELIHOOD_OPTIONS, "The likelihood is your own.")
    settings = likelihood.settings
    if settings.is_convolutional(likelihood.shape) and "dropout" in applied:
        reasons["dropout"] = "The convolutions have none."
    if settings.prior != "mixture":
        reasons.setdefault("prior_components", 'It is for prior="mixture".')
    if settings.likelihood not in VAE_MIXTURES and options.get("components", 1) > 1:
        raise ValueError(f"`components` has no effect on {settings.likelihood}, only on a mixture.")
    given = {name: value for name, value in options.items() if value != getattr(Settings, name)}
    for name in given.keys() & reasons.keys():
        raise ValueError(f"This VAE does not apply {name}={given[name]!r}. {reasons[name]}")
    for sentence in ineffective(likelihood, given):
        raise ValueError(sentence)


def _fills_with_mean(settings: ModelSettings) -> bool:
    return settings.missing in ("mean", "masked")


def is_centred(settings: ModelSettings) -> bool:
    """True if the encoder's input needs each value's mean."""
    return settings.centre or settings.standardise or _fills_with_mean(settings)


def spread_for(variance: Array) -> Array:
    """Return what `standardise` divides each value by."""
    xp = namespace(variance)
    return xp.sqrt(variance + _VARIANCE_FLOOR * xp.mean(variance))


def encoder_input(
    x: Array,
    missing: Array | None,
    centre: Array | None,
    spread: Array | None,
    settings: ModelSettings,
) -> Array:
    """Fill, centre and scale the rows x. For a masked encoder, append the mask.

    `missing` is None where x is known to be complete.
    """
    xp = namespace(x)
    if missing is not None:
        filling = centre if _fills_with_mean(settings) else 0.0
        x = xp.where(missing, filling, x)
    if centre is not None:
        x = x - centre
    if spread is not None:
        x = x / spread
    if settings.missing != "masked":
        return x

    # As in dropout, observed values are scaled up, so that sums do not depend on their number.
    gaps = xp.astype(missing, x.dtype)
    fraction = xp.mean(gaps, axis=-1, keepdims=True)
    values = x / (1 - fraction).clip(_MIN_PRESENT, None)
    mask = _MASK_SCALE * (gaps - fraction)
    return xp.concat([values, mask], axis=-1)


def _same_axis_order(one: Sequence[int], other: Sequence[int]) -> bool:
    """True if one shape comes from the other by merging adjacent axes."""
    # Under a trace, a size is a tensor.
    a, b = ({1, *itertools.accumulate(map(int, shape), operator.mul)} for shape in (one, other))
    return a <= b or b <= a


def check_layout(found: Sequence[int], shape: Sequence[int], remedy: str) -> None:
    """Raise for channels-first images, which flattening would silently take for channels-last."""
    if not _same_axis_order(found, shape):
        raise ValueError(
            f"This VAE takes items of shape {shape}, not {tuple(found)}. "
            f"If the channels come first, pass {remedy}."
        )


def check_encoder_output(output: Any, items: int, latents: int) -> None:
    if hasattr(output, "shape") or output[0].shape != (items, latents):
        raise ValueError(
            f"The encoder must return (loc, scale), each of shape (items, {latents}). "
            "For another number of latents, set latent_dim."
        )


def check_decoder_output(
    found: Sequence[int], rows: int, outputs: int, shape: Sequence[int], x: Array | None
) -> None:
    """Raise unless the output has the size that the likelihood needs, and x's order of axes."""
    size = outputs * math.prod(shape)
    if math.prod(found) != rows * size:
        raise ValueError(
            f"The decoder must give {size} numbers for each z ({outputs} for each value), but "
            f"gave the shape {tuple(found)} for {rows}. In `train` and Pyro's VAE, the decoder may "
            "be a function that makes it from that number of outputs for each value."
        )
    if x is None:
        return
    item = tuple(x.shape[1:] if x.ndim > 2 else shape)
    wanted = (outputs, *item) if outputs > 1 else item
    if not _same_axis_order(found[1:], wanted):
        raise ValueError(
            f"The decoder gives the shape {tuple(found[1:])} for each z, but it is read as "
            f"{wanted}, so the values would be scrambled. A dense decoder may return flat rows, "
            "and must if it is already trained. Otherwise move its axes into that order: from "
            "channels first, return output.permute(0, 2, 3, 1) in torch. Or give `train` "
            "keep_shape=True, which leaves the data's axes as they are."
        )


def count_items(x: Array | None, condition: Array | None, size: int | None) -> int:
    """Return the length of x, or else that of the conditions, or else `size`."""
    if x is not None:
        return len(x)
    if condition is not None and condition.ndim > 1:
        return len(condition)
    if size is None:
        raise ValueError("Give x, or the `size` of the batch to draw.")
    return size


def scalar_support(support: Any) -> Any:
    """Return the support of one latent, from that of an independent or a mixture prior."""
    support = base_constraint(support)
    if support.event_dim:
        raise ValueError(f"The guide cannot cover a prior whose support is {support}.")
    return support
