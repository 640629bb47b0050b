"""The decoder's likelihoods. Each name is a row of `Head` options, or one of the paper's rivals."""

from ...support.choices import VAE_COMPARISONS, VAE_HEADS
from ...support.messages import one_of
from ..settings import Settings, changes_values, refuse_auto
from .heads import Likelihood


def levels_for(settings: Settings, levels: int | None) -> int:
    """Count the data's levels as a likelihood meets them. Warping and clipping leave none."""
    return 0 if changes_values(settings) else levels or 0


def likelihood_for(settings: Settings, levels: int | None, shape: tuple[int, ...]) -> Likelihood:
    """Make the likelihood that the settings name, for items of this shape on so many levels."""
    name = settings.likelihood
    refuse_auto(name)
    one_of("likelihood", name, [*VAE_HEADS, *VAE_COMPARISONS])
    kind = Likelihood
    if name in VAE_COMPARISONS:
        from .paper import COMPARISONS  # they need torch

        kind = COMPARISONS[name]
    return kind(settings, levels_for(settings, levels), shape)
