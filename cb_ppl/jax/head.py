"""`Head` for JAX: from a network's output to a distribution."""

import copy
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .. import heads
from ._fused import FusedCB
from ._noise import JaxNoise

_ARRAYS = "start", "widths"
_Others = tuple[tuple[str, object], ...]
"""A head's other attributes by name, in a form that JAX can hash."""


@partial(
    jax.tree_util.register_dataclass,
    data_fields=["output", "widths"],
    meta_fields=["design", "channel_axis", "cb_type"],
)
@dataclass(frozen=True, eq=False, repr=False)
class Decoded(heads.Decoded):
    """What a `Head` returns: one distribution on [0, 1] for each value. It is a pytree."""

    cb_type: heads.CBType = FusedCB

    @property
    def deterministic_sample(self) -> Array:
        """The mean."""
        return self.mean

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw values in the data's units. They have no derivative."""
        return self.draw(JaxNoise(key), (*sample_shape, *self.batch_shape))


@jax.tree_util.register_pytree_with_keys_class
class Head:
    """The last step of a network whose data lies in [0, 1]: from its output to a distribution.

    Called with an output of shape (…, outputs × channels), in which the outputs vary slowest, it
    returns a distribution of shape (…, channels). That has `log_prob(x, mask=None)`, `mean`,
    `variance`, `cdf`, `icdf` and `sample(key)`, all elementwise and in the data's units. The head
    is a pytree of its start and any learned bins, so train and save it with the network.

    Args:
        family: `cb`, `cobin`, `beta` or `logistic`.
        components: how many of them are mixed for each value.
        levels: how many even levels the data lies on, such as 256. Each gets a probability.
        cells: the levels' bins in [0, 1], `equal` or `learned`.
        ends: whether exact 0s and 1s get masses of their own.
        coupled: for logistics on the levels of colour images. A pixel's channels then share one
            component, and each is shifted by the earlier ones, as in PixelCNN++.
        dim: the axis of the channels or columns, in the output and in the data.

    Raises:
        ValueError: if an option is bad, or learned bins have no levels.

    >>> x = jnp.array([[0.0, 0.5], [0.25, 1.0]])
    >>> head = Head("cb", levels=5, cells="learned").start_from(x)
    >>> gradient = jax.grad(lambda head: head(jnp.zeros((2, 2))).log_prob(x).sum())(head)
    >>> gradient.widths.shape
    (5,)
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
    ) -> None:
        self.design = heads.Design.of(family, components, levels, cells, ends, coupled)
        self.dim = operator.index(dim)
        widths = self.design.initial_widths()
        self.start = jnp.zeros(())
        self.widths = None if widths is None else jnp.asarray(widths)

    @property
    def outputs(self) -> int:
        """How many numbers the network must give for each value."""
        return self.design.outputs

    @classmethod
    def for_data(cls, x: ArrayLike, *, dim: int = -1, levels: int | None = None) -> Self:
        """Make a started head whose options suit the data, by the rule of the manual.

        Args:
            x, dim: as for `start_from`.
            levels: the data's; 0 if it has none. By default up to 256 are found from the values.
        """
        design = heads.design_for(x, dim, levels)
        return cls(design.family.name, **design.keywords, dim=dim).start_from(x)

    def start_from(self, x: ArrayLike) -> Self:
        """Make a new head, for which an output of 0 suits the data, for each index along `dim`.

        Args:
            x: an array of training items, with its channels along `dim`. NaN is missing.

        Raises:
            ValueError: if this head gives some of the data no likelihood.
        """
        started = copy.copy(self)
        started.start = jnp.asarray(heads.start_for(self.design, x, self.dim))
        return started

    def __call__(self, output: ArrayLike) -> Any:
        """Return the distribution that a network's output stands for."""
        output = jnp.asarray(output)
        return Decoded(*heads.decode(self.design, output, self.start, self.widths, self.dim))

    def __repr__(self) -> str:
        return f"Head({self.design.options}, dim={self.dim})"

    def tree_flatten_with_keys(self) -> tuple[list[tuple[object, Array | None]], _Others]:
        """Split the head into its arrays and all else."""
        arrays = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in _ARRAYS]
        others = [(name, value) for name, value in vars(self).items() if name not in _ARRAYS]
        return arrays, tuple(sorted(others))

    @classmethod
    def tree_unflatten(cls, others: _Others, arrays: Iterable[Array | None]) -> Self:
        """Put together the head that was flattened into these."""
        head = object.__new__(cls)
        vars(head).update(others, **dict(zip(_ARRAYS, arrays, strict=True)))
        return head
