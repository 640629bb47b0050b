"""A pair's settings in a user's own loop. One that would have no effect there is refused."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, fields
from typing import Any

from ...support.choices import VAE_MIXTURES
from ..likelihoods import likelihood_for
from ..likelihoods.choice import without_effect
from ..likelihoods.heads import Likelihood, OwnLikelihood
from ..settings import LIKELIHOOD_OPTIONS, ModelSettings, Settings

APPLIED = (*(option.name for option in fields(ModelSettings)), "beta", "free_bits", "seed")
_REMEDIES = {
    "warp": "Apply cb_models.data.warp to the data that you pass.",
    "clip_data": "Clip the data that you pass.",
    "importance_samples": "Give SVI a RenyiELBO.",
    "analytic_kl": "Give SVI a TraceMeanField_ELBO.",
    "kl_warmup": "Raise the KL's weight in your loop: in Pyro, the attribute `kl_weight`.",
}
_STANDARD_PARTS = {"prior": "normal", "likelihood": "cb"}


def options_of(parts: Mapping[str, Any], options: dict[str, Any], whole: Settings | None) -> dict:
    """Return the options that were given, with any prior or likelihood that was given by name."""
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
    """Return the likelihood that the settings name, unless the user has `given` a function."""
    if isinstance(given, str):
        return likelihood_for(settings, levels, shape)
    return OwnLikelihood(settings, 0, shape, function=given)


def refuse_unapplied(
    options: Mapping[str, Any],
    likelihood: Likelihood,
    parts: Mapping[str, Any],
    applied: Collection[str] = APPLIED,
) -> None:
    """Raise for an option that differs from its default, and has no effect with these parts."""
    reasons = {
        name: _REMEDIES.get(name, "Only `train` does.")
        for name in asdict(Settings())
        if name not in applied
    }
    if parts["encoder"] is not None and parts["decoder"] is not None:
        ours = "network", "hidden_dim", "activation", "dropout"
        reasons |= dict.fromkeys(ours, "Both networks are your own.")
    if not isinstance(parts["prior"], str):
        reasons["free_bits"] = "They are measured from the standard normal, not from your prior."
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
    for sentence in without_effect(likelihood, given):
        raise ValueError(sentence)
