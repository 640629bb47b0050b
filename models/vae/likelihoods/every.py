"""Every likelihood of the Pyro VAE, by name."""

from ...support.choices import VAE_COMPARISONS, VAE_HEADS
from ...support.messages import one_of
from ..settings import Settings, is_colour, refuse_auto
from .base import Likelihood, levels_for
from .heads import HeadLikelihood


def likelihood_for(settings: Settings, levels: int | None, shape: tuple[int, ...]) -> Likelihood:
    """Make the likelihood that the settings name, for items of this shape on so many levels."""
    name = settings.likelihood
    refuse_auto(name)
    one_of("likelihood", name, [*VAE_HEADS, *VAE_COMPARISONS])
    make = HeadLikelihood if name in VAE_HEADS else VAE_COMPARISONS[name]
    return make(settings, levels_for(settings, levels), colour=is_colour(shape))
