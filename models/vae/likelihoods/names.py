"""The likelihoods' names, which the settings and the command's help know without any framework."""

AUTO = "auto"
MIXTURES = ("cb-mixture", "logistic-mixture")
TO_USE = (
    "cb",
    "cb-binned",
    "cb-inflated",
    "cb-mixture",
    "cobin",
    "cobin-local",
    "beta",
    "logistic",
    "logistic-mixture",
)
FOR_THE_PAPER = (
    "bernoulli",
    "bernoulli-corrected",
    "bernoulli-binarised",
    "gaussian",
    "gaussian-unnormalised",
    "gaussian-fixed",
    "gaussian-truncated",
    "beta-unnormalised",
    "categorical",
    "torch-cb",
)
OPTIONS = ("likelihood", "components", "cells", "ends", "link", "max_logit")
"""The settings that make up a likelihood."""


def refuse_auto(name: str) -> None:
    """Raise if a model that has no data is asked to choose its likelihood."""
    if name == AUTO:
        raise ValueError(
            'likelihood="auto" is chosen from the data, which a VAE on its own does not have. Use '
            'train(data, out, likelihood="auto"), or name a likelihood. Head.for_data(x) shows '
            "which family and options suit some data."
        )
