"""The continuous Bernoulli's analytic divergences, which `kl_divergence` finds."""

from torch import distributions as stock
from torch.distributions import register_kl

from ..methods import divergences
from .continuous_bernoulli import ContinuousBernoulli as CB
from .continuous_bernoulli import Rescaled

register_kl(CB, CB)(divergences.cb_cb)
for _pair in ((Rescaled, Rescaled), (Rescaled, CB), (CB, Rescaled)):
    register_kl(*_pair)(divergences.rescaled_rescaled)
register_kl(CB, stock.Uniform)(divergences.cb_uniform)
register_kl(stock.Uniform, CB)(divergences.uniform_cb)
register_kl(CB, stock.Normal)(divergences.cb_normal)
register_kl(CB, stock.Exponential)(divergences.cb_exponential)
register_kl(CB, stock.Beta)(divergences.cb_beta)
register_kl(stock.Beta, CB)(divergences.beta_cb)
register_kl(CB, stock.Pareto)(divergences.infinite)
for _wider in ("Exponential", "Gamma", "Gumbel", "Laplace", "Normal", "Pareto"):
    register_kl(getattr(stock, _wider), CB)(divergences.infinite)
