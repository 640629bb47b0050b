"""The analytic divergences, which `kl_divergence` and `TraceMeanField_ELBO` find."""

from numpyro import distributions as stock
from numpyro.distributions import kl_divergence

from ..core import kl
from . import cbeta, simplex
from .cb import ContinuousBernoulli as CB
from .cbeta import BaseCBeta, CBeta, as_cbeta
from .simplex import ContinuousCategorical as CC
from .wrappers import Rescaled

kl_divergence.register(CB, CB)(kl.cb_cb)
for _pair in ((Rescaled, Rescaled), (Rescaled, CB), (CB, Rescaled)):
    kl_divergence.register(*_pair)(kl.rescaled_rescaled)
kl_divergence.register(CB, stock.Uniform)(kl.cb_uniform)
kl_divergence.register(stock.Uniform, CB)(kl.uniform_cb)
kl_divergence.register(CB, stock.Normal)(kl.cb_normal)
kl_divergence.register(CB, stock.Exponential)(kl.cb_exponential)
kl_divergence.register(CB, stock.Beta)(kl.cb_beta)
kl_divergence.register(stock.Beta, CB)(kl.beta_cb)

kl_divergence.register(BaseCBeta, BaseCBeta)(cbeta.kl_divergence)
kl_divergence.register(CBeta, stock.Beta)(lambda p, q: cbeta.kl_divergence(p, as_cbeta(q)))
kl_divergence.register(stock.Beta, CBeta)(lambda p, q: cbeta.kl_divergence(as_cbeta(p), q))
kl_divergence.register(CC, CC)(simplex.kl_divergence)
