"""`Head` for NumPyro."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import biject_to, constraints

from .. import heads
from ..core.arrays import with_batch
from ..heads import Design
from ..jax import head as plain
from .base import Distribution, for_the_elbo
from .wrappers import WithMasses, refuse_latent


class _WithMassAtZero(WithMasses):
    """The support of a head with masses, which always contains 0."""

    def feasible_like(self, prototype: Array) -> Array:
        """Return what a mask puts in place of a missing value. The middle may be no level."""
        return jnp.zeros_like(prototype)


biject_to.register(_WithMassAtZero, refuse_latent)  # the registry looks up the exact class


class Decoded(Distribution):
    """What a `Head` returns, for `numpyro.sample`."""

    arg_constraints = {"output": constraints.real_vector}
    has_rsample = False
    pytree_data_fields = ("output", "widths")
    pytree_aux_fields = ("design", "channel_axis")

    def __init__(
        self, design: Design, output: Array, widths: Array | None, channel_axis: int
    ) -> None:
        self.design = design
        self.output = output
        self.channel_axis = channel_axis
        # `scan` stacks each parameter along a new first axis, so both need as many axes.
        self.widths = None if widths is None else widths[(None,) * (output.ndim - widths.ndim)]
        super().__init__(output.shape[:-1], validate_args=False)

    @property
    def core(self) -> plain.Decoded:
        return plain.Decoded(self.design, self.output, self.widths, self.channel_axis)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return _WithMassAtZero(0.0, 1.0) if self.design.has_masses else constraints.unit_interval

    def log_prob(self, value: Any, mask: Any = None) -> Array:
        """Compute each value's log density, or its log probability on a level or a point mass.

        Where `mask` is False, a value gets 0 and may be NaN.
        """
        return with_batch(self.core.log_prob(value, mask), self.batch_shape)

    def cdf(self, value: ArrayLike) -> Array:
        """Compute P(X ≤ value), for any number."""
        return with_batch(self.core.cdf(value), self.batch_shape)

    def icdf(self, value: ArrayLike) -> Array:
        """Find the least x whose `cdf` reaches this probability. With levels, it is one of them."""
        return with_batch(self.core.icdf(value), self.batch_shape)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return for_the_elbo(self.core.sample(key, sample_shape), self, jumping=self)

    def __repr__(self) -> str:
        return repr(self.core)


@jax.tree_util.register_pytree_with_keys_class
class Head(plain.Head):
    """From a network's output to a distribution for `numpyro.sample(…, obs=x)`.

    It is `cb_ppl.jax.Head`, with its arguments and methods. Any learned bins are the
    `numpyro.param` `NAME.widths`, so SVI trains them, and `Predictive` needs SVI's `params`.

    Args:
        name: a different one for each head of a model. With None the head's own `widths` are used.

    >>> head = Head("beta", ends=True)
    >>> d = head(jnp.zeros((5, 3 * head.outputs))).to_event(1)
    >>> d.batch_shape, d.event_shape
    ((5,), (3,))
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
        dim: int = -1,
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
        )
        self.name = name

    @classmethod
    def for_data(
        cls, x: ArrayLike, *, dim: int = -1, levels: int | None = None, name: str | None = "head"
    ) -> Self:
        """Make a started head whose options suit the data, as `cb_ppl.jax.Head.for_data` does."""
        head = super().for_data(x, dim=dim, levels=levels)
        head.name = name
        return head

    def __call__(self, output: ArrayLike) -> Decoded:
        """Return the distribution that a network's output stands for."""
        widths = self.widths
        if widths is not None and self.name is not None:
            widths = numpyro.param(f"{self.name}.widths", widths)
            heads.check_stored_widths(self.design, widths, self.name)
        output = jnp.asarray(output)
        return Decoded(*heads.decode(self.design, output, self.start, widths, self.dim))
