"""The VAE's likelihoods, for torch and JAX. Each name stands for a row of `Head` options."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from cb_ppl import heads
from cb_ppl.core.arrays import Array, is_torch, log_sigmoid, move_axis, namespace
from cb_ppl.core.checks import is_off_levels
from cb_ppl.core.numerics import bounded, sigmoid
from cb_ppl.heads import CB, PACE, Beta, Cobin, Family, Logistic
from cb_ppl.survey import Moments

from ..support.choices import VAE_HEADS, VAE_MIXTURES, HeadOptions
from .settings import ModelSettings, is_colour

Distribution = Any
"""Pyro's for a torch output, and NumPyro's for a JAX one."""

_ORDER = 1
"""The index of the order among a cobin's outputs. The logit comes first."""
_INITIAL_ORDER = 4
"""Cobin's order, where it is not started from the data."""
_FINE_LEVELS = 256
"""From this many levels on, rounding moves a mean by 0.002 at most."""

_LEAST = 1e-6
"""It keeps a scale or a shape positive where the softplus underflows."""
_MIN_OUTPUT = -30.0
"""Here the softplus is negligible beside `_LEAST`, but its gradient is not yet 0."""


@dataclass(frozen=True)
class _RunDesign(heads.Design):
    def __post_init__(self) -> None:
        """`Settings` has checked the options, and a run may have more levels than a `Head`."""


@dataclass
class Likelihood:
    """Maps the decoder's output, of shape (…, outputs × values), to a distribution.

    Its values are in the data's units. Other code uses the properties below, never the name.
    """

    settings: ModelSettings = field(default_factory=ModelSettings)
    levels: int = 256
    """The number of the data's levels, or 0 where it has none."""
    shape: tuple[int, ...] = (1,)
    """The shape of one item."""
    weights: Mapping[str, Array] = field(default_factory=dict)
    """The current values of `initial_weights`, which the back end trains with the networks."""

    def __post_init__(self) -> None:
        name = self.settings.likelihood
        if self.options.levels == "needed" and self.levels < 2:
            raise ValueError(
                f"The {name} likelihood needs data that lies on levels, and is not warped or "
                "clipped. Give their number with --levels."
            )
        if self.options.coupled and (self.settings.ends or not is_colour(self.shape)):
            raise ValueError(f"The {name} likelihood needs colour images, and takes no --ends.")

    @property
    def options(self) -> HeadOptions:
        return VAE_HEADS[self.settings.likelihood]

    @cached_property
    def design(self) -> heads.Design:
        options, settings = self.options, self.settings
        ends = options.ends or settings.ends
        is_binned = self.levels >= 2 and (ends or options.levels != "dequantised")
        return _RunDesign(
            family_for(options.family, settings),
            components=settings.components if settings.likelihood in VAE_MIXTURES else 1,
            levels=self.levels if is_binned else 0,
            cells=settings.cells if is_binned else "equal",
            ends=ends,
            coupled=options.coupled,
        )

    @property
    def _has_column_orders(self) -> bool:
        return isinstance(self.design.family, ColumnCobin)

    @property
    def outputs(self) -> int:
        """How many numbers the decoder gives for each value."""
        return self.design.outputs - self._has_column_orders

    @property
    def event_shape(self) -> tuple[int, ...]:
        """An item is a flat row, unless its channels are coupled."""
        return self.shape if self.design.coupled else (math.prod(self.shape),)

    @property
    def discrete(self) -> bool:
        """True if levels get probabilities. Otherwise they are dequantised."""
        return self.design.levels > 0

    @property
    def scored_data(self) -> str | None:
        """A description of the data that it models, or None for a plain density."""
        if self.discrete:
            return "discrete"
        return "masses at 0 and 1 beside a density" if self.design.has_masses else None

    @property
    def meanings(self) -> list[str]:
        """A name for each output. Two likelihoods share a name if they read that output alike."""
        family, count = self.design.family, self.design.components
        if isinstance(family, heads.CB):  # a cobin has the CB's mean, so the two share a logit
            parts = [f"logit, through the {family.link} link", "order"]
            parts = parts[: family.size - self._has_column_orders]
        else:
            parts = [f"output {place} of {family!r}" for place in range(family.size)]
        if self.design.coupled:
            parts = [f"coupled {part}" for part in (*parts, "coefficient")]
        if count > 1:
            parts.append(f"weight of a {family.name}")
            parts = [f"{part}; {n} of {count}" for part in parts for n in range(count)]
        return [*parts, "odds of 0", "odds of 1"] if self.design.ends else parts

    def initial_weights(self) -> dict[str, np.ndarray]:
        """Return the initial values of the likelihood's own parameters."""
        weights = {}
        if (widths := self.design.initial_widths()) is not None:
            weights["widths"] = widths
        if self._has_column_orders:
            weights["log_order"] = np.full(self.event_shape, math.log(_INITIAL_ORDER) / heads.PACE)
        return weights

    def weights_for(self, moments: Moments) -> dict[str, np.ndarray]:
        """Return initial values for those parameters that are estimated from the data."""
        return {"log_order": self.design.start(moments)[_ORDER]} if self._has_column_orders else {}

    def bias(self, moments: Moments) -> np.ndarray:
        """Return the decoder's initial bias, from the data's moments."""
        start = self.design.start(moments)
        return (np.delete(start, _ORDER, axis=0) if self._has_column_orders else start).ravel()

    def by_value(self, output: Array) -> Array:
        """Rearrange the decoder's rows as a head has them: (…, *event_shape, outputs)."""
        xp = namespace(output)
        outputs = xp.reshape(output, (*output.shape[:-1], self.outputs, -1))
        if self._has_column_orders:
            logits, others = outputs[..., :_ORDER, :], outputs[..., _ORDER:, :]
            orders = xp.broadcast_to(self.weights["log_order"], logits.shape)
            outputs = xp.concat([logits, orders, others], axis=-2)
        if self.design.coupled:
            outputs = xp.reshape(outputs, (*outputs.shape[:-1], *self.shape))
            return move_axis(outputs, -1 - len(self.shape), -1)
        return move_axis(outputs, -2, -1)

    def _head(self, design: heads.Design, by_value: Array) -> Distribution:
        arguments = design, by_value, self.weights.get("widths"), -1
        if not is_torch(by_value):
            return import_module("cb_ppl.numpyro.head").Decoded(*arguments)
        return import_module("cb_ppl.pyro").Decoded(*arguments, validate_args=_torch_validates())

    def distribution(self, output: Array) -> Distribution:
        """Make the normalised distribution, by which the model is scored."""
        if self.design.family.name != "cb" or self.design.has_masses or self.outputs > 1:
            return self._head(self.design, self.by_value(output))
        if not is_torch(output):
            return import_module("cb_ppl.numpyro").ContinuousBernoulli(logits=self.logits(output))
        kind = import_module("cb_ppl.pyro").ContinuousBernoulli
        return kind(logits=self.logits(output), validate_args=_torch_validates())

    def objective(self, output: Array) -> Distribution:
        """Make the distribution that training uses. It differs only for the paper's comparisons."""
        return self.distribution(output)

    def mean(self, output: Array) -> Array:
        """Return the mean. Where a sum over levels would be costly, the mean before rounding."""
        design = self.design
        is_fine = design.family.name == "logistic" or design.levels >= _FINE_LEVELS
        if design.coupled and design.cells == "equal":  # the shifts have a mean of about 0
            outputs = move_axis(self.by_value(output), -1, 0)
            pixel = design.coupled_distribution(outputs, None, axis=-1)
            weights = namespace(output).exp(pixel.log_weights[..., :1])
            return (weights * pixel.loc.clip(0, 1)).sum(0)
        if is_fine and design.cells == "equal" and design.family.name != "cb":
            return self._head(replace(design, levels=0), self.by_value(output)).mean
        return self.distribution(output).mean

    def parameter(self, output: Array) -> Array:
        """Return what the paper shows as the decoder's image: λ, or the mean."""
        return sigmoid(self.logits(output)) if self.outputs == 1 else self.mean(output)

    def sample_at(self, output: Array, items: np.ndarray, columns: np.ndarray) -> Array:
        """Draw only the given (item, column) pairs, along the last axis."""
        return self._head(self.design, self.by_value(output)[..., items, columns, :]).sample()

    def logits(self, output: Array) -> Array:
        """Return the logits that some outputs stand for, in the CB and cobin families."""
        family = self.design.family
        if not isinstance(family, heads.CB):
            raise ValueError(f"The {self.settings.likelihood} likelihood has no logits.")
        if is_torch(output):
            return family.logits(output, import_module("cb_ppl.torch._fused").FusedCB)
        return family.logits(output)

    def order(self, output: Array) -> Array:
        """Return cobin's order. Where there is one for each column, the output may be None."""
        family = self.design.family
        if not isinstance(family, heads.Cobin):
            raise ValueError(f"The {self.settings.likelihood} likelihood has no order.")
        if self._has_column_orders:
            return family.order(self.weights["log_order"])
        return family.order(self.by_value(output)[..., _ORDER])

    def observed(self, x: Array) -> Array:
        """Return the data as the model and the encoder see it."""
        return x

    def fault_in(self, x: Array) -> str | None:
        """Return an error message if the data lies off the levels."""
        if not (self.design.levels and is_off_levels(x, self.levels, precision=0.0).any()):
            return None
        return (
            f"The values do not lie on {self.levels} even levels from 0 to 1. "
            "Give the VAE the data's `levels`, or levels=0 if it has none."
        )


def _torch_validates() -> bool:
    return import_module("cb_models.support.isolation").validate_args()


@dataclass
class OwnLikelihood(Likelihood):
    """A user's function from the decoder's rows to a distribution, such as a `Head`."""

    function: Callable[[Array], Distribution] = field(kw_only=True)

    def __post_init__(self) -> None:
        if getattr(self.function, "dim", -1) != -1:
            raise ValueError("The decoder's outputs come in rows, so give the head dim=-1.")

    @property
    def outputs(self) -> int:
        return getattr(self.function, "outputs", 1)

    def distribution(self, output: Array) -> Distribution:
        return self.function(output)


def family_for(name: str, settings: ModelSettings) -> Family:
    if name == "logistic":
        return Logistic(settings.least_log_scale)
    if name == "beta":
        return Beta() if settings.link == "sinh" else SoftplusBeta()
    kind = {"cb": InkCB, "cobin": Cobin, "column cobin": ColumnCobin}[name]
    return kind(settings.link, settings.max_logit)


@dataclass(frozen=True)
class InkCB(CB):
    """CBs whose mixture always starts as for ink on paper: one component on the background."""

    def mixture_start(self, moments: Moments, levels: int, count: int) -> list[np.ndarray]:
        if not moments.zeros.any():  # 0 and 1 are inflated, so no component needs to start there
            return super().mixture_start(moments, levels, count)
        return self.start_for_ink(moments, levels, count)


@dataclass(frozen=True)
class ColumnCobin(Cobin):
    """Cobin with one learned order for each column, stored as its log over `PACE`."""

    def log_order(self, output: Array) -> Array:
        return PACE * output

    def output_for_order(self, log_order: np.ndarray) -> np.ndarray:
        return log_order / PACE


@dataclass(frozen=True)
class SoftplusBeta(Beta):
    """The beta under `link="identity"`: as in the paper, a softplus makes its shapes."""

    def shapes(self, outputs: Array) -> Array:
        return scale_or_shape(outputs)

    def outputs_for(self, shapes: np.ndarray) -> np.ndarray:
        return inverse_softplus(shapes)


def positive(output: Array) -> Array:
    """Make a positive number from a network's output, by a softplus."""
    return _LEAST - log_sigmoid(-output)


def scale_or_shape(output: Array) -> Array:
    """Return a positive parameter whose gradient never vanishes, however low the output."""
    return positive(bounded(output, _MIN_OUTPUT, math.inf))


def inverse_softplus(y: np.ndarray) -> np.ndarray:
    """Compute log(e^y − 1), in a form that cannot overflow."""
    return y + np.log(-np.expm1(-y))
