"""The analytic divergences that `kl_divergence` and `TraceMeanField_ELBO` find."""

from numpyro import distributions as stock
from numpyro.distributions import kl_divergence

from ..methods import divergences
from .cbeta import CBeta, Conjugate, as_cbeta
from .continuous_bernoulli import ContinuousBernoulli as CB
from .continuous_bernoulli import Rescaled
from .simplex import ContinuousCategorical as CC

kl_divergence.register(CB, CB)(divergences.cb_cb)
for _pair in ((Rescaled, Rescaled), (Rescaled, CB), (CB, Rescaled)):
    kl_divergence.register(*_pair)(divergences.rescaled_rescaled)
kl_divergence.register(CB, stock.Uniform)(divergences.cb_uniform)
kl_divergence.register(stock.Uniform, CB)(divergences.uniform_cb)
kl_divergence.register(CB, stock.Normal)(divergences.cb_normal)
kl_divergence.register(CB, stock.Exponential)(divergences.cb_exponential)
kl_divergence.register(CB, stock.Beta)(divergences.cb_beta)
kl_divergence.register(stock.Beta, CB)(divergences.beta_cb)

kl_divergence.register(Conjugate, Conjugate)(Conjugate._kl_divergence)
kl_divergence.register(CBeta, stock.Beta)(lambda p, q: p._kl_divergence(as_cbeta(q)))
kl_divergence.register(stock.Beta, CBeta)(lambda p, q: as_cbeta(p)._kl_divergence(q))
kl_divergence.register(CC, CC)(CC._kl_divergence)
