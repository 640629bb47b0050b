"""Every likelihood of the Pyro VAE, by name."""

from ...messages import one_of
from ..settings import Settings
from . import paper
from .base import Likelihood, levels_for
from .heads import HEADS, HeadLikelihood
from .names import refuse_auto

LIKELIHOODS: dict[str, type[Likelihood]] = {
    **dict.fromkeys(HEADS, HeadLikelihood),
    "bernoulli": paper.Bernoulli,
    "bernoulli-corrected": paper.CorrectedBernoulli,
    "bernoulli-binarised": paper.Binarised,
    "gaussian": paper.Gaussian,
    "gaussian-unnormalised": paper.UnnormalisedGaussian,
    "gaussian-fixed": paper.FixedGaussian,
    "gaussian-truncated": paper.TruncatedGaussian,
    "beta-unnormalised": paper.UnnormalisedBeta,
    "categorical": paper.Categorical,
    "torch-cb": paper.TorchCB,
}


def likelihood_for(settings: Settings, levels: int | None, shape: tuple[int, ...]) -> Likelihood:
    """The likelihood that the settings name, for items of this shape on so many levels."""
    refuse_auto(settings.likelihood)
    one_of("likelihood", settings.likelihood, LIKELIHOODS)
    make = LIKELIHOODS[settings.likelihood]
    return make(settings, levels_for(settings, levels), colour=shape[2:] == (3,))
