"""The analytic divergences, which `kl_divergence` and `TraceMeanField_ELBO` find."""

from torch import distributions as stock
from torch.distributions import register_kl

from .cbeta import CBeta, Conjugate, as_cbeta
from .simplex import ContinuousCategorical as CC

register_kl(Conjugate, Conjugate)(Conjugate._kl_divergence)
register_kl(CBeta, stock.Beta)(lambda p, q: p._kl_divergence(as_cbeta(q)))
register_kl(stock.Beta, CBeta)(lambda p, q: as_cbeta(p)._kl_divergence(q))
register_kl(CC, CC)(CC._kl_divergence)
