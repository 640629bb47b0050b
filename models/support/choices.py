"""The options' names, choices and limits. `--help` reads them without loading any model."""

from numbers import Integral
from typing import Literal, NamedTuple

BACKENDS = ("numpyro", "pyro")
LAMBDA_METHODS = ("exact", "svi", "nuts")
MIXTURE_METHODS = ("em", "svi", "nuts")
REGRESSION_METHODS = ("nuts", "svi", "laplace")
REGRESSION_LINKS = ("logit", "cobit")
AVERAGED_OVER = ("population", "observed")
UNSEEN_LEVELS = ("error", "draw")
MISSING_ROWS = ("refuse", "drop")

MIXTURE_FAMILIES = {
    "cb": "has one logit for each component and column",
    "cb-inflated": "adds zero and one inflation",
    "cobin": "suits tight clusters",
    "beta": "has a precision for each component and column",
    "beta-inflated": "adds zero and one inflation",
}
REGRESSION_FAMILIES = ("fractional", "beta", "cb", "cobin", "micobin")
REGRESSION_ENDS = ("ordered", "inflated", "regressed")


class HeadOptions(NamedTuple):
    """The `Head` options behind the name of a VAE's likelihood."""

    family: str
    levels: Literal["dequantised", "scored", "needed"]
    """How data on levels is treated. With zero and one inflation, it is always discretised."""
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
"""The VAE's likelihoods, in both back ends."""

VAE_MIXTURES = tuple(name for name, options in VAE_HEADS.items() if options.is_mixture)

VAE_COMPARISONS = (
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
"""The likelihoods that the paper compares with. They work in Pyro only."""


TABLE_OPTIONS = (
    "sep",
    "decimal",
    "thousands",
    "header",
    "skiprows",
    "skipfooter",
    "encoding",
    "sheet",
)
DATA_OPTIONS = (
    "data_dir",
    "resize",
    "levels",
    "percent",
    "keep_shape",
    "name_column",
    "label_column",
    "factors",
    *TABLE_OPTIONS,
)


def take(options: dict, names: tuple[str, ...]) -> dict:
    """Remove these options and return those that were given. Only a header can be None."""
    taken = {name: options.pop(name) for name in names if name in options}
    return {name: value for name, value in taken.items() if value is not None or name == "header"}


MOST_NUMBERS = 2**30
"""That is 4 GiB in float32."""
MOST_DRAWS_FOR_AN_ITEM = 100_000
MOST_PROCESSES = 1024


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value}.")
    if int(value) > most:
        raise ValueError(f"{name} can be at most {most:,}, not {int(value):,}.")


def check_held(what: str, numbers: int, remedy: str, most: int = MOST_NUMBERS) -> None:
    """Raise if an array of this many numbers would exceed the limit."""
    if numbers > most:
        raise ValueError(
            f"{what} would hold {numbers:,} numbers, over the limit of {most:,}. {remedy}"
        )
