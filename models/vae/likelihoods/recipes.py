"""How each likelihood to use makes a head's design. `choices.VAE_HEADS` gives them their names."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from cb_ppl.heads import Beta, Cobin, Family, Logistic

from ...support.choices import VAE_HEADS
from ...support.registry import Registry
from ..settings import ModelSettings
from .families import ColumnCobin, InkCB, SoftplusBeta


class Recipe(NamedTuple):
    """A family, and what is wrapped around it whatever the settings say."""

    family: Callable[[ModelSettings], Family]
    levels: Literal["dequantised", "scored", "needed"]
    """What becomes of the data's levels. With masses at the ends they are always scored."""
    ends: bool = False
    """Whether it has masses at the ends without being asked."""


HEADS: Registry[Recipe] = VAE_HEADS


def _cb(settings: ModelSettings) -> Family:
    return InkCB(settings.link, settings.max_logit)


def _column_cobin(settings: ModelSettings) -> Family:
    return ColumnCobin(settings.link, settings.max_logit)


def _local_cobin(settings: ModelSettings) -> Family:
    return Cobin(settings.link, settings.max_logit)


def _beta(settings: ModelSettings) -> Family:
    return Beta() if settings.link == "sinh" else SoftplusBeta()


def _logistic(settings: ModelSettings) -> Family:
    return Logistic(least_log_scale=settings.least_log_scale)


PLAIN_CB = Recipe(_cb, "dequantised")
BINNED_CB = Recipe(_cb, "needed")
INFLATED_CB = Recipe(_cb, "scored", ends=True)
MIXED_CB = Recipe(_cb, "scored")
COLUMN_COBIN = Recipe(_column_cobin, "dequantised")
LOCAL_COBIN = Recipe(_local_cobin, "dequantised")
BETA = Recipe(_beta, "dequantised")
LOGISTIC = Recipe(_logistic, "scored")
