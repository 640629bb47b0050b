"""A mixture's log density for NumPy, torch and JAX, with no rows × components × columns array."""

from cb_ppl import core
from cb_ppl.core.arrays import Array, clamp, logsumexp, namespace


def _row_products(rows: Array, components: Array) -> Array:
    if components.ndim == 2:
        return rows @ components.T
    return namespace(rows).einsum("...d,...kd->...k", rows, components)


def fill_missing(x: Array) -> tuple[Array, Array]:
    """The data with 0 for NaN, and 1 where a value is present."""
    xp = namespace(x)
    missing = xp.isnan(x)
    return xp.where(missing, 0.0, x), xp.astype(~missing, x.dtype)


def capped(logits: Array, max_logit: float | None) -> Array:
    return logits if max_logit is None else clamp(logits, -max_logit, max_logit)


def component_log_probs(x: Array, present: Array | None, logits: Array, partition: Array) -> Array:
    """log p(row | component). `partition` is A(logits); without `present`, nothing is missing."""
    if present is None:
        return _row_products(x, logits) - namespace(x).sum(partition, axis=-1)
    return _row_products(x, logits) - _row_products(present, partition)


def log_prob(x: Array, weights: Array, logits: Array) -> Array:
    """Of each row, with the assignment and any NaN cell summed out."""
    each = component_log_probs(*fill_missing(x), logits, core.log_partition(logits))
    return logsumexp(each + namespace(x).log(weights))


def standard_errors(weights: Array, logits: Array, rows: int) -> Array:
    """Of the logits, were the assignments known. Guides and chains take their scale from it."""
    return ((1 + rows * weights[:, None]) * core.variance(logits)) ** -0.5
