"""`Head` for torch: from a network's output to a distribution."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.distributions import constraints

from .. import heads
from ..core.arrays import with_batch
from ..heads import LOG_SCALES, Design, Logistic
from . import _compiled
from ._fused import FusedCB
from ._noise import TorchNoise
from .base import Distribution
from .wrappers import UNIT_WITH_MASSES


class Decoded(Distribution):
    """What a `Head` returns: one distribution on [0, 1] for each value."""

    arg_constraints = {"output": constraints.real_vector}
    event_dims = {"output": 1, "widths": 1}
    _unexpanded = ("output",)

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
        # Pyro's MCMC turns torch's validation off for all threads, so on a CPU we ignore that flag.
        self._checks_on_cpu = validate_args is not False
        super().__init__(output.shape[:-1], validate_args=validate_args)

    @property
    def core(self) -> heads.Decoded:
        return heads.Decoded(self.design, self.output, self.widths, self.channel_axis, FusedCB)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return UNIT_WITH_MASSES if self.design.has_masses else constraints.unit_interval

    def log_prob(self, value: Any, mask: Any = None) -> Tensor:
        """Compute each value's log density, or its log probability on a level or a point mass.

        Where `mask` is False, a value gets 0 and may be NaN.
        """
        core = self.core
        observed = core.observed(value, mask, self.batch_shape)
        x = observed.x
        log_prob = _compiled.head_log_prob(core.design, self.output, self.widths, x)
        if log_prob is None:
            checks = self._validate_args or (x.is_cpu and self._checks_on_cpu)
            x = self.design.checked(x, observed.precision) if checks else self.design.unchecked(x)
            log_prob = core.distribution(x.ndim).log_prob(x)
        return with_batch(observed.finish(log_prob), self.batch_shape)

    def cdf(self, value: Any) -> Tensor:
        """Compute P(X ≤ value), for any number."""
        return with_batch(self.core.cdf(value), self.batch_shape)

    def icdf(self, value: Any) -> Tensor:
        """Find the least x whose `cdf` reaches this probability. With levels, it is one of them."""
        return with_batch(self.core.icdf(value), self.batch_shape)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.core.draw(TorchNoise(), (*sample_shape, *self.batch_shape))

    def __repr__(self) -> str:
        return f"Decoded({self.design.options}, batch_shape={tuple(self.batch_shape)})"


class Head(nn.Module):
    """The last step of a network whose data lies in [0, 1]: from its output to a distribution.

    Called with an output of shape (…, outputs × channels, …), in which the outputs vary slowest, it
    returns a distribution of shape (…, channels, …). That has `log_prob(x, mask=None)`, `mean`,
    `variance`, `cdf`, `icdf` and `sample`, all elementwise and in the data's units. The head owns
    its start and any learned bins, so train and save it with the network.

    A logistic's log scale lies in [−9, 5], or lower on over 256 levels, and a beta's log shapes
    within ±12. Past a bound an output keeps a fading gradient, so it can come back. In float32, a
    learned bin of width w is exact to 6e-8/w of itself, so use `head.double()` where single log
    probabilities matter. Cobin's bins lose digits once its first output passes ±8.

    A coupled head's coefficients follow its log scales among the outputs, and only the first
    channel's log weights count. Its mask must keep or drop whole pixels. Its marginals average over
    256 points, so they may miss an event rarer than 1 in 256.

    Args:
        family: `cb`, `cobin`, `beta` or `logistic`.
        components: how many of them are mixed for each value.
        levels: how many even levels the data lies on, such as 256. Each gets a probability.
        cells: the levels' bins in [0, 1], `equal` or `learned`.
        ends: whether exact 0s and 1s get masses of their own.
        coupled: for logistics on the levels of colour images. A pixel's channels then share one
            component, and each is shifted by the earlier ones, as in PixelCNN++.
        dim: the axis of the channels or columns, in the output and in the data.
        channels: their number, which gives the start its shape at once. A loader that fills tensors
            in place, as `torch.distributed.checkpoint` does, needs that.

    Raises:
        ValueError: if an option is bad, or learned bins have no levels.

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
        coupled: bool = False,
        dim: int = 1,
        channels: int | None = None,
    ) -> None:
        super().__init__()
        self.design = Design.of(family, components, levels, cells, ends, coupled)
        self.dim = operator.index(dim)
        self.register_buffer(
            "start", torch.zeros(() if channels is None else channels * self.outputs)
        )
        if isinstance(self.design.family, Logistic):
            least, _ = self.design.family.log_scales(self.design.levels)
            if least < LOG_SCALES[0]:
                self.register_buffer("least_log_scale", torch.tensor(least))
        widths = self.design.initial_widths()
        self.widths = None if widths is None else nn.Parameter(self.start.new_tensor(widths))

    @property
    def outputs(self) -> int:
        """How many numbers the network must give for each value."""
        return self.design.outputs

    @classmethod
    def for_data(cls, x: Any, *, dim: int = 1, levels: int | None = None) -> Self:
        """Make a started head whose options suit the data, by the rule of the manual.

        Args:
            x, dim: as for `start_from`.
            levels: the data's; 0 if it has none. By default up to 256 are found from the values.

        >>> Head.for_data(torch.tensor([[0.1234, 0.5], [0.3, 0.8]]))
        Head('logistic', components=1, levels=None, cells='equal', ends=False, dim=1)
        """
        design = heads.design_for(x, dim, levels)
        return cls(design.family.name, **design.keywords, dim=dim).start_from(x)

    def start_from(self, x: Any) -> Self:
        """Make an output of 0 suit the data, for each index along `dim`, and return this head.

        Args:
            x: training items as a tensor or an array, with channels along `dim`. NaN is missing.

        Raises:
            ValueError: if this head gives some of the data no likelihood.
        """
        self.start = self.start.new_tensor(heads.start_for(self.design, x, self.dim))
        return self

    def forward(self, output: Tensor) -> Decoded:
        """Return the distribution that a network's output stands for."""
        return Decoded(*heads.decode(self.design, output, self.start, self.widths, self.dim))

    def extra_repr(self) -> str:
        """Show the options."""
        return f"{self.design.options}, dim={self.dim}"

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """A stored start has the size of its data, which a fresh head cannot know."""
        stored = state.get(f"{prefix}start")
        if stored is not None and (stored.ndim == 0 or len(stored) % self.outputs == 0):
            self.start = self.start.new_zeros(stored.shape)
        if stored is not None and hasattr(self, "least_log_scale"):
            # A state without this bound was trained with the one for 256 levels.
            least = state.setdefault(f"{prefix}least_log_scale", torch.tensor(LOG_SCALES[0]))
            self.design = replace(self.design, family=Logistic(least.item()))
        super()._load_from_state_dict(state, prefix, *others)
