"""What all of our torch distributions share."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor
from torch.distributions import constraints
from torch.distributions.utils import lazy_property

from ..core.arrays import Array, floats, is_inferring, like
from ..core.logits import logit, sigmoid
from ..methods.base import Methods
from .devices import first_parameter
from .library import TORCH

_SCALAR = torch.empty((), device="cpu")
"""This is expanded only to check shapes."""


class derived(lazy_property):
    """Computed on demand, and remembered unless it follows a parameter that may be trained."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return super().__get__(instance, owner)
        with torch.enable_grad():
            value = self.wrapped(instance)
        # Inference mode hides whether the value follows a parameter.
        if not (value.requires_grad or is_inferring()):
            setattr(instance, self.wrapped.__name__, value)
        return value


class Distribution(Methods, torch.distributions.Distribution):
    """The root of our torch distributions, with what the mixins ask of a back end."""

    _costly: tuple[str, ...] = ("order", "dispersion")
    """Parameters that a table is built from for each entry, so `expand` leaves them small."""

    _library = TORCH

    if TYPE_CHECKING:  # torch's own, which are narrower than the mixins ask

        @property
        def batch_shape(self) -> torch.Size: ...

        @property
        def event_shape(self) -> torch.Size: ...

    @staticmethod
    def _arrays(*values: Array) -> list[Tensor]:
        if not any(isinstance(value, Tensor) for value in values):
            # Arrays bring their float type. An integer tensor only picks torch as the library.
            typed = (torch.tensor(v) if hasattr(v, "dtype") else v for v in values)
            return floats(torch.tensor(0), *typed)[1:]
        return floats(*values)

    def _construct(
        self,
        batch_shape: Sequence[int],
        validate_args: bool | None,
        event_shape: Sequence[int] = (),
    ) -> None:
        """Finish `__init__`. The parameters have been checked, with better messages."""
        validates = self._validates(validate_args)
        shapes = torch.Size(batch_shape), torch.Size(event_shape)
        torch.distributions.Distribution.__init__(self, *shapes, validate_args=False)
        self._validate_args = validates

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        # The class must survive a plate, or Pyro's TraceMeanField_ELBO silently samples the KL.
        new = copy.copy(self) if _instance is None else _instance
        new.__dict__.update(self.__dict__)
        # A tensor's own rules refuse a shape that does not fit, and resolve −1.
        batch_shape = _SCALAR.expand(self.batch_shape).expand(batch_shape).shape
        new._batch_shape = batch_shape
        for name in self.arg_constraints:
            if name in self.__dict__ and name not in self._costly:
                setattr(new, name, self.__dict__[name].expand(batch_shape + self.event_shape))
        return new

    def _arguments(self) -> dict[str, Any]:
        """Give what the constructor would need to make this distribution again."""
        return {name: getattr(self, name) for name in self.arg_constraints if name != "probs"}

    def _rebuilt(self, change: Callable[[str, Any], Any], expand: bool = True) -> Self:
        """Make it again with each argument changed, and perhaps expand it to the present batch."""
        make: Callable[..., Self] = type(self)
        arguments = {name: change(name, value) for name, value in self._arguments().items()}
        new = make(**arguments, validate_args=False)
        new._validate_args = self._validate_args
        return new.expand(self.batch_shape) if expand else new

    def __repr__(self) -> str:
        if self.arg_constraints:
            return super().__repr__()
        shown = (f"{name}: {_brief(value)}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _uniform(self, sample_shape: Sequence[int], like: Tensor) -> Tensor:
        shape = self._extended_shape(torch.Size(sample_shape))
        return torch.rand(shape, dtype=like.dtype, device=like.device)

    def _for_draws(self, parameter: Tensor, sample_shape: Sequence[int]) -> Tensor:
        return parameter.expand(self._extended_shape(torch.Size(sample_shape)))

    def _check_score_is_used(self) -> None:
        """Raise if the inference engine at work would mishandle draws that have no derivative."""


def _brief(value: object) -> object:
    """Show a parameter as torch does: a single number, or else the shape."""
    return value.shape if isinstance(value, Tensor) and value.numel() != 1 else value


class Tilted(Distribution):
    """A law on [0, 1] that is given `probs` or `logits`, and derives the other on demand."""

    support = constraints.unit_interval

    @derived
    def logits(self) -> Tensor:
        return logit(self.probs)

    @derived
    def probs(self) -> Tensor:
        return sigmoid(self.logits)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        _ = self.logits  # derived from a constant `probs` once, and not from each copy of it
        return super().expand(batch_shape, _instance)


class Wrapper(Distribution):
    """A distribution around another. `expand` leaves that one small."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    base_dist: Any

    def _example(self) -> Tensor:
        return like(0, first_parameter(self.base_dist))

    def _base_sample(self, sample_shape: Sequence[int]) -> Tensor:
        self._check_score_is_used()
        shape = self._extended_shape(torch.Size(sample_shape))
        if 0 in shape:  # torch's mixture cannot draw nothing
            return self._example().new_empty(shape)
        return self.base_dist.expand(self.batch_shape).sample(torch.Size(sample_shape))
