"""What a user does with a model/guide pair, in the framework's own calls."""

import ast
import importlib
import importlib.util
from pathlib import Path

import numpy as np
import pytest


def copied(name, folder, *changes):
    """Import a copy of a module from outside the package, with some of its text replaced."""
    source = Path(importlib.import_module(name).__file__).read_text()
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    path = folder / "mine.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location("mine", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def private_imports(name):
    """The names of ours that a module imports, and that no `__all__` has."""
    found = []
    for node in ast.walk(ast.parse(Path(importlib.import_module(name).__file__).read_text())):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names if alias.name.startswith("cb_")]
        elif isinstance(node, ast.ImportFrom) and node.level:
            found.append(node.module)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("cb_"):
            public = getattr(importlib.import_module(node.module), "__all__", ())
            for alias in node.names:
                if alias.name not in public and (node.module, alias.name) != ("cb_ppl", "core"):
                    found.append(f"{node.module}.{alias.name}")
    return found


class User:
    def __init__(self, backend):
        self.backend = backend
        self.ppl = pytest.importorskip(backend)
        self.infer = importlib.import_module(f"{backend}.infer")
        self.autoguide = importlib.import_module(f"{backend}.infer.autoguide")
        self.ours = importlib.import_module(f"cb_ppl.{backend}")
        self.dist = self.ppl.distributions


class PyroUser(User):
    def array(self, values):
        import torch

        values = torch.tensor(np.asarray(values))
        return values.float() if values.is_floating_point() else values

    def site(self, model, at, *args, **kwargs):
        """The distribution of x and each row's weighted log likelihood, at these latent values."""
        fixed = self.ppl.condition(model, {name: self.array(value) for name, value in at.items()})
        trace = self.ppl.poutine.trace(fixed).get_trace(*args, **kwargs)
        trace.compute_log_prob()
        return trace.nodes["x"]["fn"], trace.nodes["x"]["log_prob"].numpy()

    def predictive(self, model, draws=500, **options):
        def run(*args, **kwargs):
            sites = self.infer.Predictive(model, num_samples=draws, **options)(*args, **kwargs)
            return {name: value.detach().numpy().squeeze() for name, value in sites.items()}

        return run

    def svi(self, model, guide, *args, steps=500, **kwargs):
        """Fit, and return a `Predictive` of all sites."""
        decay = {"lrd": 0.03 ** (1 / steps), "betas": (0.9, 0.95), "clip_norm": np.inf}
        adam = self.ppl.optim.ClippedAdam({"lr": 0.1, **decay})
        svi = self.infer.SVI(model, guide, adam, self.infer.Trace_ELBO())
        for _ in range(steps):
            svi.step(*args, **kwargs)
        return self.predictive(model, guide=guide)

    def nuts(self, model, *args, draws=150, start=None, **kwargs):
        import arviz

        values = {name: self.array(value) for name, value in (start or {}).items()}
        kernel = self.infer.NUTS(model, init_strategy=self.autoguide.init_to_value(values=values))
        mcmc = self.infer.MCMC(kernel, draws, 100, disable_progbar=True)
        mcmc.run(*args, **kwargs)
        return arviz.from_pyro(mcmc, log_likelihood=True)


class NumPyroUser(User):
    def __init__(self, backend):
        super().__init__(backend)
        self.key = importlib.import_module("jax").random.key(0)

    def array(self, values):
        return importlib.import_module("jax.numpy").asarray(np.asarray(values))

    def site(self, model, at, *args, **kwargs):
        handlers = self.ppl.handlers
        fixed = handlers.condition(model, {name: self.array(value) for name, value in at.items()})
        site = handlers.trace(handlers.seed(fixed, 0)).get_trace(*args, **kwargs)["x"]
        scale = 1 if site["scale"] is None else site["scale"]
        return site["fn"], np.asarray(scale * site["fn"].log_prob(site["value"]))

    def predictive(self, model, draws=500, **options):
        def run(*args, **kwargs):
            predictive = self.infer.Predictive(model, num_samples=draws, **options)
            sites = predictive(self.key, *args, **kwargs)
            return {name: np.asarray(value) for name, value in sites.items()}

        return run

    def svi(self, model, guide, *args, steps=500, **kwargs):
        adam = self.ppl.optim.Adam(lambda step: 0.1 * 0.03 ** (step / steps), b2=0.95)
        svi = self.infer.SVI(model, guide, adam, self.infer.Trace_ELBO())
        params = svi.run(self.key, steps, *args, progress_bar=False, **kwargs).params
        sites = self.ppl.handlers.trace(self.ppl.handlers.seed(model, 0)).get_trace(*args, **kwargs)
        names = [name for name, site in sites.items() if site["type"] == "sample"]
        return self.predictive(model, guide=guide, params=params, return_sites=names)

    def nuts(self, model, *args, draws=1000, start=None, **kwargs):
        import arviz

        values = {name: self.array(value) for name, value in (start or {}).items()}
        kernel = self.infer.NUTS(model, init_strategy=self.infer.init_to_value(values=values))
        mcmc = self.infer.MCMC(kernel, num_warmup=300, num_samples=draws, progress_bar=False)
        mcmc.run(self.key, *args, **kwargs)
        return arviz.from_numpyro(mcmc, log_likelihood=True)


@pytest.fixture
def user(backend):
    return {"pyro": PyroUser, "numpyro": NumPyroUser}[backend](backend)


def cb_log_prob(logits, x):
    """The CB's log density by its definition, for logits that are not 0."""
    return logits * x + np.log(logits / np.expm1(logits))


def cb_mean(logits):
    return 1 / 2 + 1 / (2 * np.tanh(logits / 2)) - 1 / logits


def cb_draws(logits, rng):
    return np.log1p(rng.random(np.shape(logits)) * np.expm1(logits)) / logits
