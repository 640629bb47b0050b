"""Which settings the NumPyro pair acts on, and what to do in place of each of the others."""

from dataclasses import asdict
from typing import Any

from ...support.choices import VAE_HEADS
from ...support.messages import one_of, warn_of_fit
from ..settings import Settings, refuse_auto

_HONOURED = (
    "likelihood",
    "components",
    "cells",
    "ends",
    "network",
    "latent_dim",
    "hidden_dim",
    "activation",
    "link",
    "max_logit",
    "least_log_scale",
    "centre",
    "missing",
    "flows",
    "beta",
    "free_bits",
)
_OF_THE_DATA = {
    "warp": "Apply cb_models.data.warp to the data that you pass.",
    "clip_data": "Clip the data that you pass.",
}
_FROM_A_RUN = "Only `train` fits that, and `VAE.load` then opens its run."
_REMEDIES = _OF_THE_DATA | {
    "prior": _FROM_A_RUN,
    "prior_components": _FROM_A_RUN,
    "standardise": _FROM_A_RUN,
    "mean_bias": "The decoder never starts at the data's mean here.",
    "dropout": "Our networks have none here.",
    "importance_samples": "Give SVI a RenyiELBO.",
    "analytic_kl": "Give SVI a TraceMeanField_ELBO.",
}


def check(settings: Settings) -> None:
    """Refuse a model that NumPyro lacks, and warn of each other setting that has no effect."""
    refuse_auto(settings.likelihood)
    one_of("In NumPyro, the likelihood", settings.likelihood, VAE_HEADS)
    if settings.flows or settings.network == "conv":
        raise ValueError("In NumPyro the VAE has no flows, and convolutions only of your own.")
    for name, value in asdict(settings).items():
        if name not in _HONOURED and value != getattr(Settings, name):
            remedy = _REMEDIES.get(name, "That is for your own training loop to do.")
            warn_of_fit(f"NumPyro's VAE does not apply {name}={value!r}. {remedy}")


def after_training(settings: dict[str, Any]) -> dict[str, Any]:
    """Keep those of a finished run's settings that its weights do not already stand for."""
    return {name: value for name, value in settings.items() if name in (*_HONOURED, *_OF_THE_DATA)}
