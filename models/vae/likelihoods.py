"""Every likelihood of the Pyro VAE, by name."""

from . import peers
from .cb_family import CB_FAMILY
from .likelihood import Likelihood

LIKELIHOODS: dict[str, type[Likelihood]] = {
    **CB_FAMILY,
    "logistic": peers.Logistic,
    "bernoulli": peers.Bernoulli,
    "bernoulli-corrected": peers.CorrectedBernoulli,
    "bernoulli-binarised": peers.Binarised,
    "gaussian": peers.Gaussian,
    "gaussian-unnormalised": peers.UnnormalisedGaussian,
    "gaussian-fixed": peers.FixedGaussian,
    "gaussian-truncated": peers.TruncatedGaussian,
    "beta": peers.Beta,
    "beta-unnormalised": peers.UnnormalisedBeta,
    "categorical": peers.Categorical,
    "torch-cb": peers.TorchCB,
}
