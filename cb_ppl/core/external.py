"""The frameworks' own distributions, as the base of a wrapper.

torch and NumPyro name their classes and attributes alike, so one adaptor fits both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .arrays import Array, Shape, floats, namespace
from .base import Bin, UnitDistribution
from .beta import Beta
from .checks import check_unit
from .numerics import logsumexp, safe_log, safe_logsumexp


def _is_a(distribution: object, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(distribution).__mro__)


def _unexpanded(distribution: Any) -> Any:
    """Take the distribution out of an expanded one, which hides its methods."""
    return distribution.base_dist if _is_a(distribution, "ExpandedDistribution") else distribution


def _components(distribution: Any) -> list[Any]:
    """List the distribution itself, or all those that it mixes."""
    distribution = _unexpanded(distribution)
    if _is_a(distribution, "MixtureSameFamily"):
        return _components(distribution.component_distribution)
    if _is_a(distribution, "MixtureGeneral"):
        return [leaf for one in distribution.component_distributions for leaf in _components(one)]
    return [distribution]


def checked_base(base: Any, wrapper: str) -> Any:
    """Raise unless a wrapper can take this distribution, and return it unexpanded."""
    for component in _components(base):
        support = component.support
        bounds = [getattr(support, "lower_bound", None), getattr(support, "upper_bound", None)]
        if any(bound is None for bound in bounds) or support.is_discrete or component.event_shape:
            raise ValueError(
                f"{wrapper} needs a continuous distribution of single numbers in [0, 1], "
                f"which {type(component).__name__} with the support {support} is not."
            )
        if _is_a(component, "Decoded") and component.design.has_masses:
            raise ValueError(
                f"{wrapper} cannot take a head's distribution that has masses. Give the head "
                "`levels` or `ends=True` in its place."
            )
        for bound in bounds:
            if not isinstance(bound, int | float) or not 0 <= bound <= 1:
                check_unit(floats(bound)[0], "The base's support")
    return _unexpanded(base)


def to_core(distribution: Any, zero: Array) -> UnitDistribution:
    """Adapt a distribution. `zero` has the library, type and device of its parameters."""
    distribution = _unexpanded(distribution)
    own = getattr(distribution, "core", None)
    if isinstance(own, UnitDistribution):
        return own
    if _is_a(distribution, "Beta"):
        return _ExternalBeta(distribution, zero)
    if _is_a(distribution, "MixtureSameFamily", "MixtureGeneral"):
        return _ExternalMixture(distribution, zero)
    return _External(distribution, zero)


@dataclass(frozen=True)
class _External(UnitDistribution):
    """A bin's probability is a difference of its cdf, so the far tails lose digits."""

    distribution: Any
    zero: Array

    @property
    def parameters(self) -> tuple[Array, ...]:
        return (self.zero,)

    @property
    def shape(self) -> Shape:
        return tuple(self.distribution.batch_shape)

    @property
    def interior_point(self) -> Array:
        first, *_ = _components(self.distribution)
        middle = (first.support.lower_bound + first.support.upper_bound) / 2
        is_component = first is not self.distribution
        has_axes = getattr(middle, "ndim", 0) > 0
        return middle[..., 0] if is_component and has_axes else middle

    @property
    def mean(self) -> Array:
        return self.distribution.mean

    @property
    def variance(self) -> Array:
        return self.distribution.variance

    def log_prob(self, x: Array) -> Array:
        return self.distribution.log_prob(x)

    def _call(self, method: str, x: Array) -> Array:
        try:
            return getattr(self.distribution, method)(x)
        except NotImplementedError as error:
            name = type(self.distribution).__name__
            raise NotImplementedError(
                f"{name} has no {method}, which its wrapper needs."
            ) from error

    def cdf(self, x: Array) -> Array:
        xp = namespace(x)
        support = self.distribution.support
        low, high = support.lower_bound, support.upper_bound
        # At the bounds the cdf is known, and its gradient may be infinite.
        inside = self._call("cdf", xp.where((x > low) & (x < high), x, (low + high) / 2))
        return xp.where(x <= low, 0.0, xp.where(x >= high, 1.0, inside))

    def icdf(self, u: Array) -> Array:
        return self._call("icdf", u)

    def log_bin(self, bin: Bin) -> Array:
        return safe_log(self.cdf(1 - bin.above) - self.cdf(bin.below))


class _ExternalBeta(_External):
    """torch's has no cdf, and NumPyro's has no gradient in the shapes."""

    @property
    def _ours(self) -> Beta:
        shapes = self.distribution.concentration1, self.distribution.concentration0
        return Beta(*floats(self.zero, *shapes)[1:])

    def log_bin(self, bin: Bin) -> Array:
        return self._ours.log_bin(bin)

    def cdf(self, x: Array) -> Array:
        return self._ours.cdf(x)

    def icdf(self, u: Array) -> Array:
        return self._ours.icdf(u)


class _ExternalMixture(_External):
    """Each component's bins are as exact as they would be alone."""

    cdf = UnitDistribution.cdf
    icdf = UnitDistribution.icdf

    @property
    def has_tables(self) -> bool:
        return any(to_core(one, self.zero).has_tables for one in _components(self.distribution))

    @property
    def boundary_masses(self) -> tuple[bool, bool]:
        each = [to_core(one, self.zero).boundary_masses for one in _components(self.distribution)]
        return any(at_zero for at_zero, _ in each), any(at_one for _, at_one in each)

    def log_prob(self, x: Array) -> Array:
        return self._mix(_log_prob_anywhere, x)

    def log_bin(self, bin: Bin) -> Array:
        return self._mix(lambda component, *lengths: component.log_bin(Bin(*lengths)), *bin)

    def _mix(self, log_quantity: Callable[..., Array], *arguments: Array) -> Array:
        """Average a function of a component and the arguments, in log space."""
        xp = namespace(self.zero)
        mixture = self.distribution
        if _is_a(mixture, "MixtureGeneral"):
            components = (to_core(one, self.zero) for one in mixture.component_distributions)
            parts = (log_quantity(component, *arguments) for component in components)
            each = xp.stack(xp.broadcast_arrays(*parts), axis=-1)
        else:
            for_each = (argument[..., None] for argument in floats(*arguments))
            each = log_quantity(to_core(mixture.component_distribution, self.zero), *for_each)
        # This is the one name in which torch and NumPyro differ.
        choice = getattr(mixture, "mixture_distribution", None) or mixture.mixing_distribution
        return safe_logsumexp(each + choice.logits) - logsumexp(choice.logits)


def _log_prob_anywhere(component: UnitDistribution, x: Array) -> Array:
    """A component need not cover [0, 1], and the framework would raise outside its support."""
    if type(component) is not _External:
        return component.log_prob(x)
    xp, support = namespace(x), component.distribution.support
    inside = (x >= support.lower_bound) & (x <= support.upper_bound)
    log_prob = component.log_prob(xp.where(inside, x, component.interior_point))
    return xp.where(inside, log_prob, -xp.inf)
