"""The distributions for Pyro: those of `cb_ppl.torch`, with Pyro's mixin."""

from ._extras import require

require("pyro")

import sys
import warnings
from collections.abc import Sequence
from typing import Any, Self

import pyro
import torch
from pyro.distributions import MaskedDistribution, TorchDistribution
from pyro.distributions.torch_distribution import TorchDistributionMixin
from pyro.infer import ELBO, RenyiELBO
from torch import Tensor

from . import _pyro_contrib, heads
from . import torch as plain
from .core.callers import caller, needs_score
from .torch import base, head, wrappers

__all__ = [
    "Binned",
    "CBeta",
    "ContinuousBernoulli",
    "ContinuousBinomial",
    "ContinuousCategorical",
    "Head",
    "LogitCBeta",
    "MixedContinuousBinomial",
    "ZeroOneInflated",
]


class _Distribution(base.Distribution, TorchDistribution):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # That package has no hook for our classes, and importing it would set funsor's back end.
        if not torch.compiler.is_compiling() and _pyro_contrib.FORECAST in sys.modules:
            _pyro_contrib.register_with_forecast()


def _elbo_without_score_term() -> ELBO | None:
    """Find the ELBO that is drawing a site, if it would silently give a wrong gradient.

    `RenyiELBO` has no score term. funsor's ELBOs lose theirs, also for Pyro's own Poisson.
    """
    elbo = caller(ELBO, "loss_and_grads", "differentiable_loss")
    if type(elbo).__module__.startswith("pyro.contrib.funsor"):
        return elbo
    is_site = isinstance(elbo, RenyiELBO) and caller(TorchDistributionMixin, "__call__") is not None
    return elbo if is_site else None


class _NeedsScoreTerm(base.Distribution):
    """For distributions whose draws may have no gradient, and so need a score-function term."""

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        if not (self.has_rsample or torch.compiler.is_compiling()) and torch.is_grad_enabled():
            elbo = _elbo_without_score_term()
            if elbo and any(parameter.requires_grad for parameter in base.parameters(self)):
                raise ValueError(needs_score(self, elbo))
        return super().sample(torch.Size(sample_shape))


class ContinuousBernoulli(plain.ContinuousBernoulli, _Distribution):
    """The distribution on [0, 1] with density C(λ) λˣ (1 − λ)¹⁻ˣ.

    It is `cb_ppl.torch.ContinuousBernoulli` with Pyro's methods, for `pyro.sample`.

    >>> ContinuousBernoulli(logits=torch.zeros(3)).to_event(1).event_shape
    torch.Size([3])
    """

    def rescaled(self, low: Any, high: Any) -> "Rescaled":
        """Return the distribution of low + (high − low)·X, such as a bounded action's."""
        return Rescaled(self, low, high)


class Rescaled(wrappers.Rescaled, _Distribution):
    """What `ContinuousBernoulli.rescaled` returns."""


class LogitCBeta(plain.LogitCBeta, _Distribution):
    """The CB's conjugate prior, as a distribution of the logit. Use it to infer λ.

    It is `cb_ppl.torch.LogitCBeta` with Pyro's methods, for `pyro.sample`.

    >>> LogitCBeta(torch.ones(3), 1.0, 0.0).to_event(1).event_shape
    torch.Size([3])
    """


class CBeta(plain.CBeta, _Distribution):
    """The CB's conjugate prior, as a distribution of λ.

    It is `cb_ppl.torch.CBeta` with Pyro's methods, for `pyro.sample`.

    >>> CBeta(torch.ones(3), 1.0, 0.0).to_event(1).event_shape
    torch.Size([3])
    """


class ContinuousBinomial(plain.ContinuousBinomial, _Distribution):
    """Cobin: the mean of several continuous Bernoulli draws.

    It is `cb_ppl.torch.ContinuousBinomial` with Pyro's methods, for `pyro.sample`.

    >>> ContinuousBinomial(4, logits=[0.0, 1.0]).to_event(1).event_shape
    torch.Size([2])
    """


class MixedContinuousBinomial(_NeedsScoreTerm, plain.MixedContinuousBinomial, _Distribution):
    """Micobin: cobin with an order drawn for each value.

    It is `cb_ppl.torch.MixedContinuousBinomial` with Pyro's methods, for `pyro.sample`.

    >>> MixedContinuousBinomial(0.5, logits=[0.0, 1.0]).to_event(1).event_shape
    torch.Size([2])
    """


class ContinuousCategorical(_NeedsScoreTerm, plain.ContinuousCategorical, _Distribution):
    """The distribution on the simplex with density proportional to exp(η·x).

    It is `cb_ppl.torch.ContinuousCategorical` with Pyro's methods, for `pyro.sample`.

    >>> ContinuousCategorical(logits=torch.zeros(2, 3)).to_event(1).event_shape
    torch.Size([2, 3])
    """


class Binned(_NeedsScoreTerm, plain.Binned, _Distribution):
    """The index of the bin that a value in [0, 1] falls in.

    It is `cb_ppl.torch.Binned` with Pyro's methods, for `pyro.sample`.

    >>> Binned(torch.distributions.Beta(torch.ones(3), 2.0), 10).to_event(1).event_shape
    torch.Size([3])
    """


class ZeroOneInflated(_NeedsScoreTerm, plain.ZeroOneInflated, _Distribution):
    """Point masses at exactly 0 and 1, beside any distribution on [0, 1].

    It is `cb_ppl.torch.ZeroOneInflated` with Pyro's methods, for `pyro.sample`.

    >>> ZeroOneInflated(torch.distributions.Beta(2.0, 2.0), 0.0).expand([3]).to_event(1).mean
    tensor([0.2500, 0.2500, 0.2500])
    """


class _Masked(MaskedDistribution):
    """Pyro's `MaskedDistribution` evaluates the masked values too, so they could not be NaN."""

    def log_prob(self, value: Tensor) -> Tensor:
        return self.base_dist.log_prob(value, mask=self._mask)


class Decoded(_NeedsScoreTerm, head.Decoded, _Distribution):
    """What a `Head` returns, for `pyro.sample`."""

    def mask(self, mask: Tensor | bool) -> MaskedDistribution:
        """Leave out the values where the mask is False. They may be NaN."""
        if isinstance(mask, bool):
            return MaskedDistribution(self, mask)
        self.core.check_shape(tuple(mask.shape), self.batch_shape, "A mask")
        return _Masked(self, mask)


class Head(plain.Head):
    """From a network's output to a distribution for `pyro.sample(…, obs=x)`.

    It is `cb_ppl.torch.Head`, with its arguments and methods. Each call enters any learned bins in
    Pyro's parameter store, as `NAME.widths`. As with any `pyro.param`, a value that the store
    already has under that name is the one that is used, with a warning.

    Args:
        name: a different one for each head of a model. With None, a module that holds the head
            must register it, as `pyro.module` and `PyroModule` do.

    >>> head = Head("beta", ends=True)
    >>> d = head(torch.zeros(5, 3 * head.outputs)).to_event(1)
    >>> d.batch_shape, d.event_shape
    (torch.Size([5]), torch.Size([3]))
    """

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
        name: str | None = "head",
    ) -> None:
        super().__init__(
            family,
            components=components,
            levels=levels,
            cells=cells,
            ends=ends,
            coupled=coupled,
            dim=dim,
            channels=channels,
        )
        self.name = name

    def __getstate__(self) -> dict[str, Any]:
        if self.widths is not None:  # Pyro's weak reference, which it makes anew at each call
            self.widths.__dict__.pop("unconstrained", None)
        return super().__getstate__()

    @classmethod
    def for_data(
        cls, x: Any, *, dim: int = 1, levels: int | None = None, name: str | None = "head"
    ) -> Self:
        """Make a head that suits the data, as `cb_ppl.torch.Head.for_data` does."""
        made = super().for_data(x, dim=dim, levels=levels)
        made.name = name
        return made

    def forward(self, output: Tensor) -> Decoded:
        """Return the distribution that a network's output stands for."""
        widths = self.widths
        key = f"{self.name}.widths"
        # Registering frozen bins in the store would make them trainable.
        is_shared = widths is not None and (widths.requires_grad or key in pyro.get_param_store())
        if is_shared and self.name is not None:
            widths = pyro.param(key, widths)
            heads.check_stored_widths(self.design, widths, self.name)
            if pyro.get_param_store()[key] is not self.widths:
                warnings.warn(
                    f"Pyro's store already has {key!r}, so those bins are used and trained in "
                    "place of this head's own. Give each head its own `name`, or call "
                    "pyro.clear_param_store(). If you have loaded that store, all is well.",
                    stacklevel=1,
                )
        return Decoded(*heads.decode(self.design, output, self.start, widths, self.dim))
