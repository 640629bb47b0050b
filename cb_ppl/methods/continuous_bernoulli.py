"""The continuous Bernoulli's methods, and the parameters that its relatives share with it."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from .. import core, laws
from ..core.arrays import Array, floats, like, namespace
from .base import IntervalMethods
from .checks import check, check_finite, check_range, weighted


class TiltedMethods(IntervalMethods):
    """The methods of a law on [0, 1] with a logit η and the mean μ(η)."""

    logits: Array

    @classmethod
    def _given(
        cls, probs: Array | None, logits: Array | None, validate_args: bool | None, *others: Array
    ) -> tuple[str, Array]:
        """Give the name and the checked value of the one that was given, in any others' type."""
        if (probs is None) == (logits is None):
            raise ValueError("Either `probs` or `logits` must be specified, but not both.")
        name = "logits" if probs is None else "probs"
        value, *_ = cls._arrays(logits if probs is None else probs, *others)
        if cls._validates(validate_args):
            if probs is None:
                check_finite(value, name)
            else:
                check_range(value, "probs must lie in [0, 1]", 0, 1)
        return name, value

    @classmethod
    def from_mean(
        cls, mean: Array, *args: Any, validate_args: bool | None = None, **kwargs: Any
    ) -> Self:
        """Make the distribution with this mean. Other parameters are the constructor's."""
        (mean,) = cls._arrays(mean)
        if cls._validates(validate_args):
            check((mean > 0) & (mean < 1), "The mean must lie strictly between 0 and 1", mean)
        logits = cls._library.compiled(core.inverse_mean)(mean)
        kwargs.update(logits=logits, validate_args=validate_args)
        return cls(*args, **kwargs)

    def _example(self) -> Array:
        return like(0, self.logits)

    def log_prob(self, value: Array) -> Array:
        """Compute the log density. Each back end checks the value in its framework's way."""
        raise NotImplementedError

    def _at_logits(self, function: Callable[..., Array], *others: Array) -> Array:
        """Call a core function of the logits and the others, as arrays of one type."""
        return self._library.compiled(function)(*floats(self.logits, *others))


class ContinuousBernoulliMethods(TiltedMethods):
    _rescaled: ClassVar[type[Any]]
    """The back end's class for `rescaled`."""

    @classmethod
    def fit(
        cls, x: Array, weights: Array | None = None, *, validate_args: bool | None = None
    ) -> Self:
        """Find the maximum-likelihood fit to observations along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        x, weights = cls._arrays(x, 1.0 if weights is None else weights)
        x, weights = weighted(x, weights, cls._validates(validate_args))
        xp = namespace(x)
        ones = xp.sum(weights * x, axis=0)
        zeros = xp.sum(weights * (1 - x), axis=0)
        total = ones + zeros
        check(total > 0, "A fit needs observations with a total weight above 0", total)
        check(
            (ones > 0) & (zeros > 0),
            "Values that are all 0 or all 1 have no finite fit: dequantise them, or use a prior. "
            "Their mean must lie strictly between 0 and 1",
            ones / total,
        )
        logits = cls._library.compiled(core.inverse_mean)(ones / total, zeros / total)
        return cls(logits=logits, validate_args=validate_args)  # type: ignore[call-arg]

    @property
    def _law(self) -> laws.CB:
        return laws.CB(self.logits)

    @property
    def mode(self) -> Array:
        """The mode is 0 or 1.

        At η = 0 the density is flat and, as for torch's uniform, it is NaN.
        """
        xp = namespace(self.logits)
        return xp.where(self.logits == 0, xp.nan, xp.astype(self.logits > 0, self.logits.dtype))

    def entropy(self) -> Array:
        return self._at_logits(core.entropy)

    def cdf(self, value: Array) -> Array:
        return self._at_logits(core.cdf, self._in_unit(value, self.logits))

    def log_cdf(self, value: Array) -> Array:
        """Compute log P(X ≤ value)."""
        return self._at_logits(core.log_cdf, self._in_unit(value, self.logits))

    def log_survival(self, value: Array) -> Array:
        """Compute log P(X > value)."""
        return self._at_logits(core.log_survival, self._in_unit(value, self.logits))

    def icdf(self, value: Array) -> Array:
        return self._at_logits(core.icdf, self._in_unit(value, self.logits, "The probability"))

    def rescaled(self, low: Array, high: Array) -> Any:
        """Give the law of low + (high − low)·X, such as a bounded action's.

        It keeps `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` and reparameterised draws,
        and scores both ends.
        """
        return self._rescaled(self, low, high)

    def mgf(self, t: Array) -> Array:
        """Compute the moment generating function E[exp(tX)]."""
        return self._at_logits(core.mgf, t)

    def characteristic_function(self, t: Array) -> Array:
        """Compute E[exp(itX)], a complex array."""
        return self._at_logits(core.characteristic_function, t)
