"""The options' values and the registries, which the command can load without any framework."""

from typing import Literal, NamedTuple

from .registry import Entry, Registry

BACKENDS = ("numpyro", "pyro")
LAMBDA_METHODS = ("exact", "svi", "nuts")
MIXTURE_METHODS = ("em", "svi", "nuts")
REGRESSION_METHODS = ("nuts", "svi", "laplace")
REGRESSION_LINKS = ("logit", "cobit")
AVERAGED_OVER = ("population", "observed")
UNSEEN_LEVELS = ("error", "draw")
MISSING_ROWS = ("refuse", "drop")

MIXTURE_FAMILIES: Registry = Registry(
    "cb_models.mixture.families",
    {
        "cb": Entry("cb", "CB", "slopes towards 0 or 1"),
        "cb-inflated": Entry("inflated", "inflated_cb", "adds masses at 0 and 1"),
        "cobin": Entry("cobin", "Cobin", "suits tight clusters"),
        "beta": Entry("beta", "Beta", "has a precision for each component and column"),
        "beta-inflated": Entry("inflated", "inflated_beta", "adds masses at 0 and 1"),
    },
)

REGRESSION_FAMILIES: Registry = Registry(
    "cb_models.regression.model.families",
    {
        "fractional": Entry("fractional", "Fractional"),
        "beta": Entry("beta", "Beta"),
        "cb": Entry("cb", "CB"),
        "cobin": Entry("cobin", "Cobin"),
        "micobin": Entry("micobin", "Micobin"),
    },
)

REGRESSION_ENDS: Registry = Registry(
    "cb_models.regression.model",
    {
        "ordered": Entry("ends", "Ordered"),
        "inflated": Entry("ends", "Inflated"),
        "regressed": Entry("ends", "Regressed"),
    },
)

REGRESSION_TERMS: Registry = Registry(
    "cb_models.regression.model.terms",
    {
        "gp": Entry("gaussian_process", "GaussianProcess"),
        "group": Entry("group", "Group"),
        "offset": Entry("offset", "Offset"),
    },
)


class HeadOptions(NamedTuple):
    """What the name of a VAE's likelihood says of its `Head`."""

    family: str
    levels: Literal["dequantised", "scored", "needed"]
    """What becomes of the data's levels. With masses at 0 and 1 they always get probabilities."""
    ends: bool = False
    is_mixture: bool = False
    coupled: bool = False


VAE_HEADS = {
    "cb": HeadOptions("cb", "dequantised"),
    "cb-binned": HeadOptions("cb", "needed"),
    "cb-inflated": HeadOptions("cb", "scored", ends=True),
    "cb-mixture": HeadOptions("cb", "scored", is_mixture=True),
    "cobin": HeadOptions("column cobin", "dequantised"),
    "cobin-local": HeadOptions("cobin", "dequantised"),
    "beta": HeadOptions("beta", "dequantised"),
    "logistic": HeadOptions("logistic", "scored"),
    "logistic-mixture": HeadOptions("logistic", "scored", is_mixture=True),
    "logistic-coupled": HeadOptions("logistic", "needed", is_mixture=True, coupled=True),
}
"""The VAE's likelihoods to use, in both back ends."""

VAE_MIXTURES = tuple(name for name, options in VAE_HEADS.items() if options.is_mixture)

VAE_COMPARISONS: Registry = Registry(
    "cb_models.vae.likelihoods",
    {
        "bernoulli": Entry("paper", "Bernoulli"),
        "bernoulli-corrected": Entry("paper", "CorrectedBernoulli"),
        "bernoulli-binarised": Entry("paper", "Binarised"),
        "gaussian": Entry("paper", "Gaussian"),
        "gaussian-unnormalised": Entry("paper", "UnnormalisedGaussian"),
        "gaussian-fixed": Entry("paper", "FixedGaussian"),
        "gaussian-truncated": Entry("paper", "TruncatedGaussian"),
        "beta-unnormalised": Entry("paper", "UnnormalisedBeta"),
        "categorical": Entry("paper", "Categorical"),
        "torch-cb": Entry("paper", "TorchCB"),
    },
)
"""The likelihoods that the paper compares with, which serve Pyro alone."""
