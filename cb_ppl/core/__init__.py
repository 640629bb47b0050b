"""The continuous Bernoulli's maths, from the logit η, for NumPy, torch and JAX arrays.

The formulas work elementwise: they broadcast their arguments, and return an array of that shape
and library, in at least float32. They can be differentiated to any order. They check nothing and
raise nothing: the distributions validate.
"""

from .cb import (
    cdf,
    characteristic_function,
    entropy,
    icdf,
    inverse_mean,
    kl_divergence,
    log_cdf,
    log_interval,
    log_normalizing_constant,
    log_partition,
    log_prob,
    log_survival,
    mean,
    mgf,
    sinh_link,
    variance,
)
from .recipe import bits_per_dim, dequantize, output_bias

__all__ = [
    "bits_per_dim",
    "cdf",
    "characteristic_function",
    "dequantize",
    "entropy",
    "icdf",
    "inverse_mean",
    "kl_divergence",
    "log_cdf",
    "log_interval",
    "log_normalizing_constant",
    "log_partition",
    "log_prob",
    "log_survival",
    "mean",
    "mgf",
    "output_bias",
    "sinh_link",
    "variance",
]
