"""torch distributions around another. `expand` leaves the one inside small."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import biject_to, constraints, transform_to

from ..core import wrappers
from ..core.arrays import arange_like, floats_like, like, with_batch
from ..core.external import checked_base, to_core
from .base import Distribution, arguments, parameters, rebuilt, tensors, validates


class _WithMasses(constraints.interval):
    """[0, 1], for a distribution that no smooth map from the real line can follow."""


@biject_to.register(_WithMasses)
@transform_to.register(_WithMasses)
def _refuse(_: constraints.Constraint) -> None:
    raise ValueError(wrappers.LATENT_MASS)


UNIT_WITH_MASSES = _WithMasses(0.0, 1.0)


class Binned(Distribution):
    """The index of the bin that a value in [0, 1] falls in, with that bin's exact probability.

    Use it for 8-bit pixels, ratings and rounded percentages. Its moments, `cdf` and `icdf` are
    those of the index.

    Args:
        base: one of our distributions, a Beta, any other on [0, 1] with a `cdf`, or a mixture.
        bins: a number of equal bins, or their edges from 0 to 1, of shape (…, bins + 1).
        validate_args: whether to check parameters and values; by default as torch is set.

    Raises:
        ValueError: if the base is not a distribution of numbers in [0, 1], or the edges are bad.

    >>> from cb_ppl.torch import ContinuousBernoulli
    >>> pixel = Binned(ContinuousBernoulli(logits=-500.0), 256)
    >>> pixel.log_prob(torch.tensor([0, 200]))
    tensor([-1.5295e-01, -3.9078e+02])
    """

    arg_constraints: dict[str, constraints.Constraint] = {}
    event_dims = {"bins": 1}
    has_enumerate_support = True
    infer_shapes = staticmethod(wrappers.binned_shapes)

    def __init__(self, base: Any, bins: Any, validate_args: bool | None = None) -> None:
        base, bins = _on_one_device(base, bins)
        self.base_dist = checked_base(base, "Binned")
        if wrappers.is_count(bins):
            self.bins = self.count = wrappers.checked_count(bins)
        else:
            edges = floats_like(bins, _zero_like(base))
            self.bins = wrappers.checked_edges(edges, bins, validates(validate_args))
            self.count = int(edges.shape[-1]) - 1
        shapes = self.infer_shapes(base.batch_shape, getattr(self.bins, "shape", ()))
        super().__init__(*shapes, validate_args=validate_args)

    @property
    def core(self) -> wrappers.Binned:
        base = to_core(self.base_dist, _zero_like(self.base_dist))
        return wrappers.Binned(base, self.count, None if isinstance(self.bins, int) else self.bins)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.count - 1)

    @property
    def edges(self) -> Tensor:
        """The bins' edges, from 0 to 1 along the last axis."""
        if isinstance(self.bins, int):
            return arange_like(self.count + 1, _zero_like(self.base_dist)) / self.count
        return self.bins

    def log_prob(self, value: Any) -> Tensor:
        if self._validate_args:
            value = value if isinstance(value, Tensor) else torch.as_tensor(value)
            wrappers.check_index(value, self.count)
        moved, value = _on_one_device(self, value)
        return with_batch(moved.core.log_prob(value), self.batch_shape)

    def cdf(self, value: Any) -> Tensor:
        """Compute P(index ≤ value), for any number. It is 0 at −1."""
        moved, value = _on_one_device(self, value)
        return with_batch(moved.core.cdf(floats_like(value, _zero_like(moved))), self.batch_shape)

    def icdf(self, value: Any) -> Tensor:
        """Find the least index whose `cdf` reaches this probability. It is a float."""
        moved, value = _on_one_device(self, value)
        u = self._in_unit(value, _zero_like(moved), "The probability")
        return with_batch(moved.core.icdf(u), self.batch_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.core.index_of(_base_sample(self, sample_shape).contiguous())

    def enumerate_support(self, expand: bool = True) -> Tensor:
        every = torch.arange(self.count, device=_zero_like(self).device)
        every = every.reshape(-1, *[1] * len(self.batch_shape))
        return every.expand(-1, *self.batch_shape) if expand else every


class ZeroOneInflated(Distribution):
    """Point masses at exactly 0 and 1, beside any distribution on [0, 1].

    `log_prob` is a log probability where there is a mass, and a log density elsewhere. It is for
    observed values: NUTS and automatic guides cannot reach a mass, and refuse a latent one.

    Args:
        base: the distribution of the values inside, such as a CB, a cobin or a Beta.
        zero_logits, one_logits: the log odds of that value against the base. None is no mass.
        validate_args: whether to check parameters and values; by default as torch is set.

    Raises:
        ValueError: if the base is not a distribution of numbers in [0, 1].

    >>> d = ZeroOneInflated(torch.distributions.Beta(2.0, 2.0), zero_logits=0.0)
    >>> d.log_prob(torch.tensor([0.0, 0.5])).exp()
    tensor([0.5000, 0.7500])
    """

    arg_constraints: dict[str, constraints.Constraint] = {}
    infer_shapes = staticmethod(wrappers.inflated_shapes)
    zero_logits: Tensor | None
    one_logits: Tensor | None

    def __init__(
        self,
        base: Any,
        zero_logits: Tensor | float | None = None,
        one_logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base, *given = _on_one_device(base, zero_logits, one_logits)
        self.base_dist = checked_base(base, "ZeroOneInflated")
        shapes = []
        for name, odds in zip(("zero_logits", "one_logits"), given, strict=True):
            if odds is not None:
                _, odds = tensors(_zero_like(base), odds)
                shapes.append(odds.shape)
                if validates(validate_args):
                    wrappers.check_odds(odds, name)
            setattr(self, name, odds)
        super().__init__(*self.infer_shapes(base.batch_shape, *shapes), validate_args=validate_args)

    @property
    def core(self) -> wrappers.Inflated:
        base = to_core(self.base_dist, _zero_like(self.base_dist))
        inflation = wrappers.Inflation.of_odds(self.zero_logits, self.one_logits)
        return wrappers.Inflated(base, inflation)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        has_masses = self.zero_logits is not None or self.one_logits is not None
        return UNIT_WITH_MASSES if has_masses else constraints.unit_interval

    def log_prob(self, value: Any) -> Tensor:
        moved, value = _on_one_device(self, value)
        x = self._in_unit(value, _zero_like(moved))
        return with_batch(moved.core.log_prob(x), self.batch_shape)

    def cdf(self, value: Any) -> Tensor:
        """Compute P(X ≤ value). At 0 it is the mass there."""
        moved, value = _on_one_device(self, value)
        return with_batch(moved.core.cdf(self._in_unit(value, _zero_like(moved))), self.batch_shape)

    def icdf(self, value: Any) -> Tensor:
        """Find the least x whose `cdf` reaches this probability."""
        moved, value = _on_one_device(self, value)
        u = self._in_unit(value, _zero_like(moved), "The probability")
        return with_batch(moved.core.icdf(u), self.batch_shape)

    def log_interval(self, low: Any, high: Any) -> Tensor:
        """Compute log P(low ≤ X ≤ high), with any mass at a boundary that it reaches."""
        moved, low, high = _on_one_device(self, low, high)
        log_prob = moved.core.log_interval(*self._interval(low, high, _zero_like(moved)))
        return with_batch(log_prob, self.batch_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        x = _base_sample(self, sample_shape)
        return self.core.inflate(x, torch.rand_like(x)).detach()


class Rescaled(Distribution):
    """What `ContinuousBernoulli.rescaled` returns.

    torch's own affine transform knows no moments, and may round past a bound.
    """

    arg_constraints: dict[str, constraints.Constraint] = {}
    has_rsample = True

    def __init__(self, base: Any, low: Any, high: Any, validate_args: bool | None = None) -> None:
        base, low, high = _on_one_device(base, low, high)
        _, self.low, self.high = tensors(base.logits, low, high)
        validate = base._validate_args if validate_args is None else validate_args
        if validate:
            wrappers.check_bounds(self.low, self.high)
        shape = torch.broadcast_shapes(base.batch_shape, self.low.shape, self.high.shape)
        self.base_dist = base.expand(shape)
        super().__init__(shape, validate_args=validate)

    @property
    def core(self) -> wrappers.Rescaled:
        return wrappers.Rescaled(self.base_dist.core, self.low, self.high)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        return type(self)(self.base_dist.expand(batch_shape), self.low, self.high)

    def log_prob(self, value: Any) -> Tensor:
        return self.base_dist.log_prob(self.core.to_unit(value)) - self.core.log_width

    def cdf(self, value: Any) -> Tensor:
        return self.base_dist.cdf(self.core.to_unit(value))

    def icdf(self, value: Any) -> Tensor:
        return self.core.from_unit(self.base_dist.icdf(value))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.core.from_unit(self.base_dist.rsample(sample_shape))

    @property
    def mode(self) -> Tensor:
        return self.core.from_unit(self.base_dist.mode)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.core.log_width


def _base_sample(wrapper: Binned | ZeroOneInflated, sample_shape: Sequence[int]) -> Tensor:
    shape = (*sample_shape, *wrapper.batch_shape)
    if 0 in shape:  # torch's mixture cannot draw nothing
        return _zero_like(wrapper).new_empty(shape)
    return wrapper.base_dist.expand(wrapper.batch_shape).sample(torch.Size(sample_shape))


def _first_parameter(distribution: torch.distributions.Distribution) -> Tensor:
    for parameter in parameters(distribution):
        return parameter
    return torch.zeros(())  # a distribution with no float tensor follows torch's defaults


def _zero_like(distribution: torch.distributions.Distribution) -> Tensor:
    return like(0, _first_parameter(distribution))


def _on_one_device(*values: Any) -> tuple[Any, ...]:
    """Move the distributions and tensors on the CPU to any other device that is among them.

    So a distribution of plain numbers follows the tensors that it meets.
    """
    kind = torch.distributions.Distribution
    examples = (_first_parameter(x) if isinstance(x, kind) else x for x in values)
    devices = [x.device for x in examples if isinstance(x, Tensor) and not x.is_cpu]
    return tuple(_moved(x, devices[0]) for x in values) if devices else values


def _moved(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device) if value.is_cpu else value
    if not isinstance(value, torch.distributions.Distribution):
        return value
    if not _first_parameter(value).is_cpu:
        return value
    # Ours are made again from their arguments, and others are copied field by field.
    if isinstance(value, Distribution):
        moved = {name: _moved(argument, device) for name, argument in arguments(value).items()}
        return rebuilt(value, moved).expand(value.batch_shape)
    new = copy.copy(value)
    vars(new).update({name: _moved(field, device) for name, field in vars(value).items()})
    return new
