"""One face for both back ends, so that one test serves both."""

import itertools
import sys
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
        self.kl, self.ppl = torch.distributions.kl_divergence, pyro
        self.handlers, self.Decoded = pyro.poutine, cb_ppl.pyro.Decoded
        # The trace is what is tested. TorchScript would take minutes to optimise the larger ones.
        self.enter_context(torch.jit.optimized_execution(False))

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

    def param(self, name, params):
        return self.ppl.param(name, lambda: self.array(params[name]))

    def forced_coin(self, logits, side):
        coin = self.stock.Bernoulli(logits=logits)
        coin.sample = lambda shape=(): side
        return coin

    def elbo(self, name, program):
        """A function that gives an estimate of the ELBO, and of its gradient."""
        store, (model, guide, params, data) = self.ppl.get_param_store(), program
        store.clear()
        particles = {"num_particles": 2, "vectorize_particles": True} if "Renyi" in name else {}
        elbo = getattr(self.ppl.infer, name)(max_plate_nesting=1, **particles)
        if name.startswith("Jit"):  # traced at other numbers, which the trace must not keep
            for key, value in params.items():
                store[key] = (
                    self.array(value).flip(0) if np.ndim(value) else self.array(value) / 1.25
                )
            elbo.loss_and_grads(model, guide, *(x.flip(0) for x in data))
            for key, value in params.items():
                store[key].data.copy_(self.array(value))

        def estimate(*data):
            for value in store.values():
                value.grad = None
            loss = elbo.loss_and_grads(model, guide, *data)
            return -loss, {key: -self.numpy(store[key].grad) for key in params}

        return estimate

    def value_and_grad(self, f, at):
        at = self.array(at).requires_grad_()
        value = f(at)
        return value.item(), self.torch.autograd.grad(value, at)[0].item()

    def log_joint(self, model, *arguments):
        return self.handlers.trace(model).get_trace(*arguments).log_prob_sum()

    def potential(self, model, data, start, jit):
        """What NUTS moves in: a function from free values to the energy and its gradient."""
        from pyro.infer.autoguide import init_to_value
        from pyro.infer.mcmc.util import initialize_model
        from pyro.ops.integrator import potential_grad

        options = {"init_strategy": init_to_value(values=start), "jit_compile": jit}
        first, energy, *_ = initialize_model(model, data, max_plate_nesting=1, **options)
        energy(first)  # a trace is made here, at other numbers

        def at(free):
            gradient, value = potential_grad(energy, {k: self.array(v) for k, v in free.items()})
            return value.item(), {name: self.numpy(slope) for name, slope in gradient.items()}

        return at

    def predictive(self, model, samples, parallel):
        return self.ppl.infer.Predictive(model, samples, parallel=parallel)()


class NumPyro(Harness):
    def __init__(self, dtype, device):
        super().__init__(dtype)
        import jax
        import numpyro.distributions

        import cb_ppl.numpyro
        from cb_models.inference.numpyro import enable_x64

        self.jax, self.ours, self.stock = jax, cb_ppl.numpyro, numpyro.distributions
        self.kl, self.ppl = numpyro.distributions.kl_divergence, numpyro
        self.handlers, self.Decoded = numpyro.handlers, cb_ppl.numpyro.head.Decoded
        if funsor := sys.modules.get("funsor"):  # Pyro's contrib package switches it to torch
            funsor.set_backend("jax")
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

    def param(self, name, params):
        return self.ppl.param(name, self.array(params[name]))

    def forced_coin(self, logits, side):
        coin = self.stock.Bernoulli(logits=logits)
        coin.sample = lambda key, sample_shape=(): side.astype(int)
        return coin

    def elbo(self, name, program):
        """A function that gives an estimate of the ELBO, and of its gradient."""
        jax, (model, guide, params, _) = self.jax, program
        options = {"TraceEnum_ELBO": {"max_plate_nesting": 1}, "RenyiELBO": {"num_particles": 2}}
        elbo, seeds = getattr(self.ppl.infer, name)(**options.get(name, {})), itertools.count()
        at = {key: self.array(value) for key, value in params.items()}

        @jax.jit
        @jax.value_and_grad
        def objective(params, key, *data):
            return -elbo.loss(key, params, model, guide, *data)

        def estimate(*data):
            return jax.tree.map(np.asarray, objective(at, jax.random.key(next(seeds)), *data))

        return estimate

    def value_and_grad(self, f, at):
        return [x.item() for x in self.jax.jit(self.jax.value_and_grad(f))(self.array(at))]

    def log_joint(self, model, *arguments):
        return self.ppl.infer.util.log_density(model, arguments, {}, {})[0]

    def potential(self, model, data, start, jit):
        """What NUTS moves in. It is always compiled; `jit` has the data traced too."""
        jax, infer = self.jax, self.ppl.infer
        options = {"model_args": data, "dynamic_args": True, "validate_grad": False}
        options["init_strategy"] = infer.init_to_value(values=start)
        make = infer.util.initialize_model(jax.random.key(0), model, **options).potential_fn

        @jax.jit
        @jax.value_and_grad
        def energy(free, traced):
            return make(*(traced if jit else data))(free)

        return lambda free: energy({k: self.array(v) for k, v in free.items()}, data)

    def predictive(self, model, samples, parallel):
        predictive = self.ppl.infer.Predictive(model, samples, parallel=parallel)
        return predictive(self.jax.random.key(0))


BACKENDS = {"numpyro": NumPyro, "pyro": Pyro}
