"""What our torch distributions have in common."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self

import torch
from torch import Tensor
from torch.distributions import constraints
from torch.distributions.utils import lazy_property

from ..core.arrays import Array, float_tensors, floats_like, in_inference_mode, with_batch
from ..core.checks import check, check_unit

_SCALAR = torch.empty((), device="cpu")
"""This is expanded only to check shapes."""


class Distribution(torch.distributions.Distribution):
    """A subclass checks its parameters, and has their maths as `core`, from `cb_ppl.core`."""

    core: Any
    event_dims: dict[str, int] = {}
    """For the constructor's arguments that have them, how many last axes are not the batch's."""
    _unexpanded: tuple[str, ...] = ()
    """Parameters that cost much for each entry, so `expand` leaves them small."""

    def __init__(
        self,
        batch_shape: Sequence[int],
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        # The subclass has checked its parameters already, with better messages.
        super().__init__(torch.Size(batch_shape), torch.Size(event_shape), validate_args=False)
        self._validate_args = validates(validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        # The class must survive a plate, or Pyro's TraceMeanField_ELBO silently samples the KL.
        new = copy.copy(self) if _instance is None else _instance
        new.__dict__.update(self.__dict__)
        # A tensor's own rules refuse a shape that does not fit, and resolve −1.
        batch_shape = _SCALAR.expand(self.batch_shape).expand(batch_shape).shape
        new._batch_shape = batch_shape
        for name in self.arg_constraints:
            if name in self.__dict__ and name not in self._unexpanded:
                setattr(new, name, self.__dict__[name].expand(batch_shape + self.event_shape))
        return new

    @property
    def mean(self) -> Tensor:
        return with_batch(self.core.mean, self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return with_batch(self.core.variance, self.batch_shape)

    @property
    def deterministic_sample(self) -> Tensor:
        """The mean. TorchRL takes it as a policy's action where nothing is explored."""
        return self.mean

    def cdf(self, value: Any) -> Tensor:
        self._lacks("cdf")

    def icdf(self, value: Any) -> Tensor:
        self._lacks("icdf")

    def entropy(self) -> Tensor:
        self._lacks("entropy")

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        self._lacks("rsample, since its draws have no gradient")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        self._lacks("enumerate_support")

    def _lacks(self, what: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} has no {what}.")

    def _in_unit(self, value: Array, example: Tensor, name: str = "The value") -> Tensor:
        """Convert a value to the example's type, and when validating check that it is in [0, 1]."""
        return self._checked(floats_like(value, example), name)

    def _checked(self, value: Tensor, name: str = "The value") -> Tensor:
        if self._validate_args:
            check_unit(value, name)
        return value

    def _interval(self, low: Array, high: Array, example: Tensor) -> list[Tensor]:
        """Convert and check the arguments of `log_interval`."""
        low, high = tensors(
            *(self._in_unit(x, example, "An interval's bound") for x in (low, high))
        )
        if self._validate_args:
            check(low <= high, "An interval's lower bound must not exceed its upper bound", low)
        return [low, high]

    def _uniform(self, sample_shape: Sequence[int], like: Tensor) -> Tensor:
        shape = self._extended_shape(torch.Size(sample_shape))
        return torch.rand(shape, dtype=like.dtype, device=like.device)

    def __repr__(self) -> str:
        if self.arg_constraints:
            return super().__repr__()
        shown = (f"{name}: {_brief(value)}" for name, value in arguments(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"


class UnitIntervalDistribution(Distribution):
    """A distribution on [0, 1]. A subclass adds its constructor, its `core` and its sampler."""

    support = constraints.unit_interval

    @property
    def _example(self) -> Tensor:
        """The parameter whose type values are converted to."""
        return self.core.parameters[0]

    def log_prob(self, value: Any) -> Tensor:
        return self.core.log_prob(self._in_unit(value, self._example))

    def cdf(self, value: Any) -> Tensor:
        """Compute P(X ≤ value)."""
        return self.core.cdf(self._in_unit(value, self._example))

    def icdf(self, value: Any) -> Tensor:
        """Compute the quantile, with its gradient."""
        return self.core.icdf(self._in_unit(value, self._example, "The probability"))

    def log_interval(self, low: Any, high: Any) -> Tensor:
        """Compute log P(low ≤ X ≤ high), accurate far into the tails and for the narrowest bins.

        Args:
            low, high: in [0, 1], with low ≤ high. They broadcast with the batch.
        """
        log_prob = self.core.log_interval(*self._interval(low, high, self._example))
        return with_batch(log_prob, self.batch_shape)


def _brief(value: object) -> object:
    """Show a parameter as torch does: a single number, or else the shape."""
    return value.shape if isinstance(value, Tensor) and value.numel() != 1 else value


def validates(validate_args: bool | None) -> bool:
    """Resolve None to torch's default, which has a setter but no getter."""
    return Distribution._validate_args if validate_args is None else validate_args


def tensors(*values: Array) -> list[Tensor]:
    """Convert numbers, lists or arrays to float tensors of one type."""
    examples = [value for value in values if isinstance(value, Tensor)]
    if not examples:  # arrays bring their float type, and numbers take the default
        examples = [torch.tensor(value) for value in values if hasattr(value, "dtype")]
    return float_tensors(values, examples or [torch.empty(())])


class derived(lazy_property):
    """Computed on demand, and cached unless it follows a parameter that may be trained."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return super().__get__(instance, owner)
        with torch.enable_grad():
            value = self.wrapped(instance)
        # Inference mode hides whether the value follows a parameter.
        if not (value.requires_grad or in_inference_mode()):
            setattr(instance, self.wrapped.__name__, value)
        return value


def parameters(distribution: torch.distributions.Distribution) -> Iterator[Tensor]:
    """Yield the float tensors of a distribution, and of those inside it."""
    for value in vars(distribution).values():
        if isinstance(value, torch.distributions.Distribution):
            yield from parameters(value)
        elif isinstance(value, Tensor) and value.is_floating_point():
            yield value


def arguments(distribution: torch.distributions.Distribution) -> dict[str, Any]:
    """Return what the constructor needs to make a distribution again, from its attributes."""
    kinds = type(distribution).__mro__  # a user's subclass of ours may take other arguments
    kind: Any = next((one for one in kinds if one.__module__.startswith(__package__)), kinds[0])
    names = list(inspect.signature(kind.__init__).parameters)[1:]
    spare = {"validate_args", "lims", *(["probs"] if "logits" in names else [])}
    return {
        name: getattr(distribution, "base_dist" if name == "base" else name)
        for name in names
        if name not in spare
    }


def rebuilt(distribution: Distribution, arguments: dict[str, Any]) -> Any:
    """Make one of ours again from other arguments, which need no checks."""
    new = type(distribution)(**arguments, validate_args=False)
    new._validate_args = distribution._validate_args
    return new
