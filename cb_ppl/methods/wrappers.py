"""What `Binned` and `ZeroOneInflated` need of the law inside them, which may be anyone's."""

from typing import Any

from .. import laws
from .base import Methods, Shape
from .checks import check_range
from .foreign import law_of, unexpanded, unmixed


class WrapperMethods(Methods):
    """The methods of a distribution around another, which may be of any class of its framework."""

    base_dist: Any

    def _set_base(self, base: Any) -> Shape:
        """Check and keep the distribution inside, and return its batch shape."""
        for law in unmixed(base):
            support = law.support
            ends = [getattr(support, "lower_bound", None), getattr(support, "upper_bound", None)]
            if any(end is None for end in ends) or support.is_discrete or law.event_shape:
                raise ValueError(
                    f"{type(self).__name__} needs a continuous law of single numbers in [0, 1], "
                    f"which {type(law).__name__} with the support {support} is not."
                )
            for end in ends:
                if not isinstance(end, int | float) or not 0 <= end <= 1:
                    check_range(self._arrays(end)[0], "The base's support must lie in [0, 1]", 0, 1)
        self.base_dist = unexpanded(base)
        return tuple(base.batch_shape)

    @property
    def _base_law(self) -> laws.Law:
        return law_of(self.base_dist, self._example())
