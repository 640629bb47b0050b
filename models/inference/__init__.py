"""What the Bayesian models share: one SVI loop and one NUTS driver for each back end, and ArviZ."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import numpyro, pyro
    from .engines import Engine

    # They are imported by name, so this is where mypy sees that each is an engine.
    _ENGINES: list[Engine] = [numpyro, pyro]
