"""The continuous Bernoulli's methods, and the parameters that its relatives share with it."""

from typing import Any, Self

from .. import core, laws
from ..core.arrays import Array, floats, like, namespace
from .base import IntervalMethods, check, check_finite, check_range, weighted


class TiltedMethods(IntervalMethods):
    """For a law on [0, 1] with a logit η and the mean μ(η)."""

    logits: Array

    @classmethod
    def _given(
        cls, probs: Any, logits: Any, validate_args: bool | None, *others: Any
    ) -> tuple[str, Array]:
        """The name and the checked value of the one that was given, in the type of any others."""
        if (probs is None) == (logits is None):
            raise ValueError("Either `probs` or `logits` must be specified, but not both.")
        value, *_ = cls._arrays(logits if probs is None else probs, *others)
        if cls._validates(validate_args):
            if probs is None:
                check_finite(value, "logits")
            else:
                check_range(value, "probs must lie in [0, 1]", 0, 1)
        return "logits" if probs is None else "probs", value

    @classmethod
    def from_mean(
        cls, mean: Any, *args: Any, validate_args: bool | None = None, **kwargs: Any
    ) -> Self:
        """The distribution with this mean. Other parameters are the constructor's."""
        (mean,) = cls._arrays(mean)
        if cls._validates(validate_args):
            check((mean > 0) & (mean < 1), "The mean must lie strictly between 0 and 1", mean)
        kwargs.update(logits=cls._compiled(core.inverse_mean)(mean), validate_args=validate_args)
        return cls(*args, **kwargs)

    def _example(self) -> Array:
        return like(0, self.logits)

    def _at_logits(self, function: Any, *others: Any) -> Array:
        return self._compiled(function)(*floats(self.logits, *others))


class ContinuousBernoulliMethods(TiltedMethods):
    _rescaled: Any  # the back end's class

    @classmethod
    def fit(cls, x: Any, weights: Any = None, *, validate_args: bool | None = None) -> Self:
        """The maximum-likelihood fit to observations along the first axis.

        `weights` has one entry for each observation, or one for each value.
        """
        x, weights = cls._arrays(x, 1.0 if weights is None else weights)
        x, weights = weighted(x, weights, cls._validates(validate_args))
        xp = namespace(x)
        ones, zeros = xp.sum(weights * x, axis=0), xp.sum(weights * (1 - x), axis=0)
        total = ones + zeros
        check(total > 0, "A fit needs observations with a total weight above 0", total)
        check(
            (ones > 0) & (zeros > 0),
            "Values that are all 0 or all 1 have no finite fit: dequantise them, or use a prior. "
            "Their mean must lie strictly between 0 and 1",
            ones / total,
        )
        logits = cls._compiled(core.inverse_mean)(ones / total, zeros / total)
        return cls(logits=logits, validate_args=validate_args)  # type: ignore[call-arg]

    @property
    def _law(self) -> laws.CB:
        return laws.CB(self.logits)

    @property
    def mode(self) -> Array:
        """0 or 1. At η = 0 the density is flat and, as for torch's uniform, the mode is NaN."""
        xp = namespace(self.logits)
        return xp.where(self.logits == 0, xp.nan, xp.astype(self.logits > 0, self.logits.dtype))

    def entropy(self) -> Array:
        return self._at_logits(core.entropy)

    def cdf(self, value: Any) -> Array:
        return self._at_logits(core.cdf, self._in_unit(value, self.logits))

    def log_cdf(self, value: Any) -> Array:
        """log P(X ≤ value)."""
        return self._at_logits(core.log_cdf, self._in_unit(value, self.logits))

    def log_survival(self, value: Any) -> Array:
        """log P(X > value)."""
        return self._at_logits(core.log_survival, self._in_unit(value, self.logits))

    def icdf(self, value: Any) -> Array:
        return self._at_logits(core.icdf, self._in_unit(value, self.logits, "The probability"))

    def rescaled(self, low: Any, high: Any) -> Any:
        """The law of low + (high − low)·X, such as a bounded action's.

        It keeps `mean`, `variance`, `mode`, `entropy`, `cdf`, `icdf` and reparameterised draws,
        and scores both ends.
        """
        return self._rescaled(self, low, high)

    def mgf(self, t: Any) -> Array:
        """The moment generating function E[exp(tX)]."""
        return self._at_logits(core.mgf, t)

    def characteristic_function(self, t: Any) -> Array:
        """E[exp(itX)], a complex array."""
        return self._at_logits(core.characteristic_function, t)
