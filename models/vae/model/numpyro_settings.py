"""The settings that the NumPyro pair refuses."""

from ...support.choices import VAE_HEADS
from ...support.messages import one_of
from ..likelihoods.heads import Likelihood
from ..settings import LIKELIHOOD_OPTIONS, Settings, refuse_auto
from .applied import APPLIED, refuse_unapplied

_ONLY_IN_TRAINING = "prior", "prior_components", "standardise", "dropout", "seed"
"""Pyro's pair applies these, and NumPyro's does not. `VAE.load` opens a run that had them."""


def refuse_pyro_only(settings: Settings) -> None:
    """Raise for a model that NumPyro lacks."""
    refuse_auto(settings.likelihood)
    one_of("In NumPyro, the likelihood", settings.likelihood, VAE_HEADS)
    if settings.network not in ("auto", "dense"):
        raise ValueError(
            f"In NumPyro the VAE has no network={settings.network!r}. Use Pyro's VAE, or give "
            "Flax networks of your own."
        )
    if settings.flows:
        raise ValueError("In NumPyro the VAE has no flows. Use Pyro's VAE.")


def refuse_ignored(
    settings: Settings,
    likelihood: Likelihood,
    *,
    own_networks: bool,
    own_prior: bool,
    own_likelihood: bool,
) -> None:
    """Raise for a setting that would have no effect, given which parts are the user's own."""
    reasons = {"kl_warmup": "Copy the pair, and pass it the KL's weight at each step."}
    if own_networks:
        reasons |= dict.fromkeys(("hidden_dim", "activation"), "Both networks are your own.")
    if own_prior:
        reasons["free_bits"] = "They are measured from the standard normal, not from your prior."
    if own_likelihood:
        reasons |= dict.fromkeys(LIKELIHOOD_OPTIONS, "The likelihood is your own.")
    for name, reason in reasons.items():
        if (value := getattr(settings, name)) != getattr(Settings, name):
            raise ValueError(f"This VAE does not apply {name}={value!r}. {reason}")
    refuse_unapplied(settings, likelihood, set(APPLIED) - set(_ONLY_IN_TRAINING))
