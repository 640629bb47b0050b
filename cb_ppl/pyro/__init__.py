"""The distributions for Pyro."""

from .._extras import require

require("pyro")

from .continuous_bernoulli import ContinuousBernoulli  # noqa: E402
