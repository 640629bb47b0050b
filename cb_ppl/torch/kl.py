"""The analytic divergences, which `kl_divergence` and Pyro's `TraceMeanField_ELBO` find."""

from torch import distributions as stock
from torch.distributions import register_kl

from ..core import kl
from . import cbeta, simplex
from .cb import ContinuousBernoulli as CB
from .cbeta import BaseCBeta, CBeta, as_cbeta
from .simplex import ContinuousCategorical as CC
from .wrappers import Rescaled

register_kl(CB, CB)(kl.cb_cb)
for _pair in ((Rescaled, Rescaled), (Rescaled, CB), (CB, Rescaled)):
    register_kl(*_pair)(kl.rescaled_rescaled)
register_kl(CB, stock.Uniform)(kl.cb_uniform)
register_kl(stock.Uniform, CB)(kl.uniform_cb)
register_kl(CB, stock.Normal)(kl.cb_normal)
register_kl(CB, stock.Exponential)(kl.cb_exponential)
register_kl(CB, stock.Beta)(kl.cb_beta)
register_kl(stock.Beta, CB)(kl.beta_cb)
register_kl(CB, stock.Pareto)(kl.infinite)
for _wider in ("Exponential", "Gamma", "Gumbel", "Laplace", "Normal", "Pareto"):
    register_kl(getattr(stock, _wider), CB)(kl.infinite)

register_kl(BaseCBeta, BaseCBeta)(cbeta.kl_divergence)
register_kl(CBeta, stock.Beta)(lambda p, q: cbeta.kl_divergence(p, as_cbeta(q)))
register_kl(stock.Beta, CBeta)(lambda p, q: cbeta.kl_divergence(as_cbeta(p), q))
register_kl(CC, CC)(simplex.kl_divergence)
