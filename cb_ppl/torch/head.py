"""`Head` for torch: from a network's output to a distribution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.distributions import constraints

from ..heads import Design
from ..heads.families import LOG_SCALES, Logistic
from ..methods.decoded import DecodedMethods
from ..methods.head import HeadMethods
from . import compiled
from .base import Distribution
from .inflated import UNIT_WITH_MASSES
from .library import Noise


class Decoded(DecodedMethods, Distribution):
    """What a `Head` returns: one distribution on [0, 1] for each value."""

    arg_constraints = {"output": constraints.real_vector}
    _costly = ("output",)

    def __init__(
        self,
        design: Design,
        output: Tensor,
        widths: Tensor | None,
        channel_axis: int,
        validate_args: bool | None = None,
    ) -> None:
        self.design = design
        self.output = output
        self.widths = widths
        self.channel_axis = channel_axis
        self._construct(output.shape[:-1], validate_args)

    def _arguments(self) -> dict[str, Any]:
        names = "design", "output", "widths", "channel_axis"
        return {name: getattr(self, name) for name in names}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return UNIT_WITH_MASSES if self.design.has_masses else constraints.unit_interval

    def _checks(self, value: Tensor) -> bool:
        """On an accelerator a check waits for the result, so there it can be turned off."""
        return self._validate_args or value.is_cpu

    def _score(self, x: Tensor, precision: float) -> Tensor:
        score = compiled.head_log_prob(self.design, self.output, self.widths, x)
        return super()._score(x, precision) if score is None else score

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        self._check_score_is_used()
        with torch.no_grad():
            fixed = self._rebuilt(lambda name, value: value.detach() if name == "output" else value)
            return fixed._draw(Noise(), tuple(sample_shape))


class Head(HeadMethods, nn.Module):
    """The last step of a network whose data lies in [0, 1]: from its output to a distribution.

    Called with an output of shape (…, outputs × channels, …), in which the outputs vary slowest, it
    returns a distribution of shape (…, channels, …). That has `log_prob(x, mask=None)`, `mean`,
    `variance` and `sample`, all elementwise and in the data's units. The head owns its start and
    any learned cells, so train and save it with the network.

    Args:
        family: `cb`, `cobin`, `beta` or `logistic`.
        components: how many of them are mixed for each value.
        levels: how many even levels the data lies on, such as 256. Their probabilities are scored.
        cells: the levels' shares of [0, 1], `equal` or `learned`.
        ends: whether exact 0s and 1s get masses of their own.
        dim: the axis of the channels or columns, in the output and in the data.
        channels: their number, which gives the start its shape at once. A loader that fills tensors
            in place, as `torch.distributed.checkpoint` does, needs that.

    Raises:
        ValueError: if an option is bad, or learned cells have no levels.

    >>> pixels = torch.randint(256, (16, 3, 8, 8)) / 255
    >>> head = Head("logistic", components=2, levels=256).start_from(pixels)
    >>> network = nn.Conv2d(3, 3 * head.outputs, 1)
    >>> head(network(pixels)).log_prob(pixels).shape
    torch.Size([16, 3, 8, 8])
    """

    start: Tensor

    def __init__(
        self,
        family: str = "cb",
        *,
        components: int = 1,
        levels: int | None = None,
        cells: str = "equal",
        ends: bool = False,
        dim: int = 1,
        channels: int | None = None,
    ) -> None:
        super().__init__()
        self._set_options(family, components, levels, cells, ends, dim)
        self.register_buffer(
            "start", torch.zeros(() if channels is None else channels * self.outputs)
        )
        if isinstance(self.design.family, Logistic):
            least, _ = self.design.family.log_scales(self.design.levels)
            if least < LOG_SCALES[0]:
                self.register_buffer("least_log_scale", torch.tensor(least))
        widths = self.design.initial_widths()
        self.widths = None if widths is None else nn.Parameter(self.start.new_tensor(widths))

    @classmethod
    def for_data(cls, x: Any, *, dim: int = 1, levels: int | None = None) -> Self:
        """Make a started head whose options suit the data, by the rule of the manual.

        Args:
            x, dim: as for `start_from`.
            levels: the data's; 0 if it has none. By default up to 256 are found from the values.

        >>> Head.for_data(torch.tensor([[0.1234, 0.5], [0.3, 0.8]]))
        Head('logistic', components=1, levels=None, cells='equal', ends=False, dim=1)
        """
        return cls._for_data(x, dim, levels)

    def start_from(self, x: Any) -> Self:
        """Make an output of 0 suit the data, for each index along `dim`, and return this head.

        Args:
            x: training items as a tensor or an array, with channels along `dim`. NaN is missing.

        Raises:
            ValueError: if this head could not score the data.
        """
        self.start = self.start.new_tensor(self._start_for(x))
        return self

    def forward(self, output: Tensor) -> Decoded:
        """Give the distribution that a network's output stands for."""
        return Decoded(*self._decoding(output, self.widths))

    def extra_repr(self) -> str:
        """Show the options."""
        return self._options

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """A stored start has the size of its data, which a fresh head cannot know."""
        stored = state.get(f"{prefix}start")
        if stored is not None and (stored.ndim == 0 or len(stored) % self.outputs == 0):
            self.start = self.start.new_zeros(stored.shape)
        if stored is not None and hasattr(self, "least_log_scale"):
            # A state without this bound was trained with the one that serves 256 levels.
            least = state.setdefault(f"{prefix}least_log_scale", torch.tensor(LOG_SCALES[0]))
            self.design = replace(self.design, family=Logistic(least_log_scale=least.item()))
        super()._load_from_state_dict(state, prefix, *others)
