"""The methods of cobin and micobin."""

from numbers import Integral

from .. import laws
from ..core.arrays import Array
from ..core.irwin_hall import MAX_ORDER
from ..core.orders import Orders
from .checks import check, check_range
from .continuous_bernoulli import TiltedMethods


class ContinuousBinomialMethods(TiltedMethods):
    order: Array
    _integers: Orders | None = None
    """This is set where the order came as integers, which stay whole under every transform."""

    def _set_order(self, order: Array, given: Array) -> None:
        """Check and keep the order. `given` is the order as it came, before it was made a float."""
        # Checked whatever the validation: no other order has a table.
        message = f"order must lie from 1 to {MAX_ORDER}"
        check_range(order, message, 1, MAX_ORDER)
        self.order = order
        if isinstance(given, int):
            if not 1 <= given <= MAX_ORDER:  # a trace hides the array, but not the number
                raise ValueError(f"{message}, but found {given}.")
            self._integers = Orders((int(given),), whole=True)
        elif "int" in str(getattr(given, "dtype", "")):
            self._integers = Orders(Orders.of(order).tabulated, whole=True)

    @property
    def _law(self) -> laws.Cobin:
        return laws.Cobin(self.logits, self.order, self._integers)

    def entropy(self) -> Array:
        return self._batched(self._law.entropy())


class MixedContinuousBinomialMethods(TiltedMethods):
    dispersion: Array
    max_order: int

    def _set_mixing(self, dispersion: Array, max_order: int, validate_args: bool | None) -> None:
        if not isinstance(max_order, Integral) or not 1 <= int(max_order) <= MAX_ORDER:
            raise ValueError(f"max_order must be a whole number from 1 to {MAX_ORDER}.")
        if self._validates(validate_args):
            check((dispersion > 0) & (dispersion <= 1), "dispersion must lie in (0, 1]", dispersion)
        self.dispersion = dispersion
        self.max_order = int(max_order)

    @property
    def _law(self) -> laws.Micobin:
        return laws.Micobin(self.logits, self.dispersion, self.max_order)

    @property
    def truncated_mass(self) -> Array:
        """The share of the law of k that lies above `max_order`, and is spread over the rest."""
        return self._batched(self._law.truncated_mass)
