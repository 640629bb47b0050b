"""One face for both back ends, so that one test serves both."""

from contextlib import ExitStack

import numpy as np


class Harness(ExitStack):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.double = np.dtype(dtype), dtype == "float64"

    def rounded(self, x):
        """As float64, but exact in this precision."""
        return np.asarray(x, self.dtype).astype(float)


class Pyro(Harness):
    def __init__(self, dtype, device):
        super().__init__(dtype)
        import pyro.distributions
        import torch

        import cb_ppl.pyro

        self.torch, self.ours, self.stock, self.device = (
            torch,
            cb_ppl.pyro,
            pyro.distributions,
            device,
        )
        self.kl = torch.distributions.kl_divergence

    def array(self, x):
        return self.torch.tensor(np.asarray(x, self.dtype), device=self.device)

    def numpy(self, x):
        return x.numpy(force=True)

    def grad(self, f):
        """The derivative of each entry, by eager reverse mode; it can be nested."""

        def derivative(x):
            nested = x.requires_grad
            x = x if nested else x.clone().requires_grad_()
            return self.torch.autograd.grad(f(x).sum(), x, create_graph=nested)[0]

        return derivative

    def sample(self, d, count):
        self.torch.manual_seed(0)
        return d.rsample((count,)) if d.has_rsample else d.sample((count,))

    def vmap(self, f):
        return self.torch.func.vmap(f)


class NumPyro(Harness):
    def __init__(self, dtype, device):
        super().__init__(dtype)
        import jax
        import numpyro.distributions

        import cb_ppl.numpyro
        from cb_models.inference.numpyro import enable_x64

        self.jax, self.ours, self.stock = jax, cb_ppl.numpyro, numpyro.distributions
        self.kl = numpyro.distributions.kl_divergence
        self.enter_context(numpyro.validation_enabled())  # off by default in older releases
        self.enter_context(enable_x64(self.double))

    def array(self, x):
        return self.jax.numpy.asarray(np.asarray(x, self.dtype))

    def numpy(self, x):
        return np.asarray(x)

    def grad(self, f):
        return self.jax.jit(self.jax.grad(lambda x: f(x).sum()))

    def sample(self, d, count):
        return d.sample(self.jax.random.key(0), (count,))

    def vmap(self, f):
        return self.jax.jit(self.jax.vmap(f))


BACKENDS = {"numpyro": NumPyro, "pyro": Pyro}
