"""Which settings a pair acts on in a user's own loop, and what to do in place of each other one."""

from collections.abc import Collection
from dataclasses import asdict, fields

from ..likelihoods.choice import without_effect
from ..likelihoods.heads import Likelihood
from ..settings import ModelSettings, Settings

APPLIED = (*(option.name for option in fields(ModelSettings)), "beta", "free_bits", "seed")
_REMEDIES = {
    "warp": "Apply cb_models.data.warp to the data that you pass.",
    "clip_data": "Clip the data that you pass.",
    "importance_samples": "Give SVI a RenyiELBO.",
    "analytic_kl": "Give SVI a TraceMeanField_ELBO.",
    "kl_warmup": "Raise the attribute `kl_weight` in your loop.",
}


def refuse_unapplied(
    settings: Settings, likelihood: Likelihood, applied: Collection[str] = APPLIED
) -> None:
    """Raise for a setting that differs from its default, and would have no effect."""
    given = {
        name: value for name, value in asdict(settings).items() if value != getattr(Settings, name)
    }
    for name, value in given.items():
        if name not in applied:
            remedy = _REMEDIES.get(name, "Only `train` does.")
            raise ValueError(f"A VAE on its own does not apply {name}={value!r}. {remedy}")
    for sentence in without_effect(likelihood, given):
        raise ValueError(sentence)
