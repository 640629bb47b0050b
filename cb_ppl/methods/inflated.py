"""The methods of `ZeroOneInflated`: masses at 0 and 1 beside a law on [0, 1]."""

import numpy as np

from .. import laws
from ..core.arrays import Array, broadcast_shapes
from .base import IntervalMethods, Shape
from .checks import check
from .wrappers import WrapperMethods

LATENT_MASS = (
    "This site has a mass at 0 or 1, as a ZeroOneInflated or a head may have, which NUTS and "
    "automatic guides cannot reach, so it must be observed. For a latent one, sample the choice "
    "among 0, the inside and 1 as a discrete site, or use such a guide with TraceGraph_ELBO."
)


class ZeroOneInflatedMethods(IntervalMethods, WrapperMethods):
    zero_logits: Array | None
    one_logits: Array | None

    @classmethod
    def infer_shapes(
        cls, base: Shape, zero_logits: Shape | None = None, one_logits: Shape | None = None
    ) -> tuple[Shape, Shape]:
        """Give the batch and event shapes, from the base's batch shape and the masses' shapes."""
        return broadcast_shapes(base, zero_logits or (), one_logits or ()), ()

    def _set_masses(
        self, zero: Array | None, one: Array | None, validate_args: bool | None
    ) -> Shape:
        """Check and keep the ends' log odds, and return their batch shape."""
        shapes: list[Shape] = [()]
        for name, value in {"zero_logits": zero, "one_logits": one}.items():
            if value is not None:
                _, value = self._arrays(self._example(), value)
                if self._validates(validate_args):
                    check(value < np.inf, f"{name} must be a number below infinity", value)
                shapes.append(tuple(value.shape))
            setattr(self, name, value)
        return broadcast_shapes(*shapes)

    @property
    def _has_masses(self) -> bool:
        return self.zero_logits is not None or self.one_logits is not None

    @property
    def _law(self) -> laws.WithEnds:
        shares = laws.Shares.of_odds(self.zero_logits, self.one_logits)
        return laws.WithEnds(self._base_law, shares)

    def _log_prob(self, value: Array) -> Array:
        return self._at_least_batched(self._law.log_prob(value))
