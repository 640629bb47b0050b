"""Use what the extras on the command line provide, and see all else fail in one line.

It needs nothing but cb-ppl, since it also runs in environments that have no test tools.
"""

import contextlib
import io
import math
import sys
import tempfile
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import numpy as np

LOG_PROB = math.log(2 * math.exp(2 * 0.25) / math.expm1(2))
"""That of 0.25 at the logit 2: the density is η exp(ηx) / (exp(η) − 1)."""
X = np.linspace(0.1, 0.6, 40, dtype=np.float32)
FLAT = 0.01, 0.01, 0.0
NEEDS = {
    "import cb_ppl.torch": ["torch"],
    "import cb_ppl.jax": ["jax"],
    "import cb_ppl.pyro": ["pyro"],
    "import cb_ppl.numpyro": ["numpyro"],
    "import cb_models.bayes.pyro": ["pyro"],
    "import cb_models.bayes.numpyro": ["numpyro"],
    "import cb_models.mixture.pyro": ["pyro"],
    "import cb_models.mixture.numpyro": ["numpyro"],
    "import cb_models.vae.numpyro": ["numpyro"],
    "from cb_models.vae import VAE": ["pyro"],
    "from cb_models.vae import Settings": [],
    "from cb_models.vae import train": ["pyro", "models"],
    "from cb_models.vae import load_run": ["pyro", "models"],
    "from cb_models.bayes import *; fit_lambda, plot_lambda": ["models"],
    "from cb_models.mixture import *; CBMixture, plot_components": ["models"],
    "from cb_models.regression import regress": ["models"],
    "from cb_models.data import read_table": ["models"],
    "from cb_models.paper import reproduce": ["models"],
}
COMMANDS = {
    "estimate x.csv --column y": ["models"],
    "mixture x.csv --components 2 --out out": ["models"],
    "regress x.csv y~x --out out": ["models"],
    "predict out": ["models"],
    "paper --out out": ["models"],
    "vae train --out out": ["pyro", "models"],
    "vae sample out": ["pyro", "models"],
    "vae train --out out --devices 2": ["lightning"],
}


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance)


def command(words):
    """Return the exit status of the installed command, its output and its errors."""
    (script,) = entry_points(group="console_scripts", name="cb-ppl")
    out, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
        try:
            status = script.load()(words.split())
        except SystemExit as stop:
            status = stop.code
    return status, out.getvalue(), errors.getvalue()


def succeeds(words):
    status, out, errors = command(words)
    assert status == 0, errors
    return out


def names_extras(message, missing):
    (line,) = message.splitlines()
    assert line.endswith(f'pip install ".[{",".join(missing)}]"'), line


def refusals(extras):
    for code, needs in NEEDS.items():
        missing = [extra for extra in needs if extra not in extras]
        try:
            exec(code, {})
        except ModuleNotFoundError as error:
            names_extras(str(error), missing)
        else:
            assert not missing, code
    for words, needs in COMMANDS.items():
        if "lightning" in needs and not {"pyro", "models"} <= extras:
            continue
        if missing := [extra for extra in needs if extra not in extras]:
            status, out, errors = command(words)
            assert (status, out) == (1, ""), words
            names_extras(errors, missing)
    assert not list(Path().iterdir())


def use_base():
    from cb_ppl import __version__, core

    assert succeeds("--version").strip() == __version__
    assert "regress" in succeeds("--help")
    assert "--epochs" in succeeds("vae train --help")
    for name in "bayes", "mixture", "vae":
        package = import_module(f"cb_models.{name}")
        assert set(package.__all__) <= set(dir(package))
        assert not hasattr(package, "unknown")

    logits, x = np.array(2.0), np.array(0.25)
    mass, mean = math.expm1(2) / 2, 1 / -math.expm1(-2) - 1 / 2
    below, entropy = math.expm1(0.5) / math.expm1(2), math.log(mass) - 2 * mean
    close(core.log_prob(logits, x), LOG_PROB)
    close(core.log_partition(logits), math.log(mass))
    close(core.log_normalizing_constant(logits), math.log(2 / math.tanh(1)))
    close(core.mean(logits), mean)
    close(core.inverse_mean(np.array(mean)), 2)
    close(core.variance(logits), 1 / 4 - 1 / (4 * math.sinh(1) ** 2))
    close(core.entropy(logits), entropy)
    close(core.kl_divergence(logits, 0 * logits), -entropy)
    close(core.cdf(logits, x), below)
    close(core.icdf(logits, np.array(below)), x)
    close(core.log_cdf(logits, x), math.log(below))
    close(core.log_survival(logits, x), math.log1p(-below))
    close(core.log_interval(logits, 0 * x, x), math.log(below))
    close(core.mgf(logits, x), math.expm1(2.25) / 2.25 / mass)
    close(core.characteristic_function(logits, x), np.expm1(2 + 0.25j) / (2 + 0.25j) / mass)


def use_torch():
    import torch

    from cb_ppl.torch import ContinuousBernoulli

    close(ContinuousBernoulli(logits=torch.tensor(2.0)).log_prob(torch.tensor(0.25)), LOG_PROB)


def use_jax():
    import jax.numpy as jnp

    from cb_ppl.jax import cb_loss_with_logits

    close(cb_loss_with_logits(jnp.array([2.0]), jnp.array([0.25])), -LOG_PROB)


def use_fast():
    import torch

    from cb_ppl.torch import cb_loss_with_logits

    logits = torch.full((2**15,), 2.0, requires_grad=True)
    close(cb_loss_with_logits(logits, torch.full_like(logits, 0.25)).detach(), -LOG_PROB)
    assert "numba" in sys.modules


def has_the_datas_mean(logits):
    """Under a flat prior on the logit, the posterior expects the sample's mean."""
    logits = np.asarray(logits, float)
    close(np.mean(1 / -np.expm1(-logits) - 1 / logits), X.mean(), 0.03)


def use_pyro():
    import pyro
    import torch
    from pyro.infer import MCMC, NUTS, SVI, Trace_ELBO

    from cb_models.bayes.pyro import guide, model
    from cb_models.mixture.pyro import Mixture
    from cb_models.vae import VAE
    from cb_ppl.pyro import LogitCBeta

    pyro.set_rng_seed(0)
    arguments = torch.tensor(X), LogitCBeta(*FLAT)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.03}), Trace_ELBO())
    for _ in range(100):
        svi.step(*arguments)
    assert 10 < pyro.param("count") < 160  # the exact one is 40
    mcmc = MCMC(NUTS(model), num_samples=100, warmup_steps=50, disable_progbar=True)
    mcmc.run(*arguments)
    has_the_datas_mean(mcmc.get_samples()["logits"])

    pair = Mixture([0.5, 0.5], [[-3.0], [3.0]])
    svi = SVI(pair.model, pair.guide, pyro.optim.Adam({}), Trace_ELBO())
    assert math.isfinite(svi.step(pair.model(None, size=10)))

    vae = VAE((4,), hidden_dim=4, latent_dim=2)
    svi = SVI(vae.model, vae.guide, pyro.optim.Adam({}), Trace_ELBO())
    assert math.isfinite(svi.step(torch.tensor(X).reshape(10, 4)))


def use_numpyro():
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO

    from cb_models.bayes.numpyro import guide, model
    from cb_models.mixture.numpyro import Mixture
    from cb_models.vae.numpyro import VAE
    from cb_ppl.numpyro import LogitCBeta

    key, x, prior = jax.random.key(0), jax.numpy.asarray(X), LogitCBeta(*FLAT)
    svi = SVI(model, guide, numpyro.optim.Adam(0.03), Trace_ELBO())
    assert 10 < svi.run(key, 100, x, prior, progress_bar=False).params["count"] < 160
    mcmc = MCMC(NUTS(model), num_samples=100, num_warmup=50, progress_bar=False)
    mcmc.run(key, x, prior)
    has_the_datas_mean(mcmc.get_samples()["logits"])

    pair = Mixture([0.5, 0.5], [[-3.0], [3.0]])
    svi = SVI(pair.model, pair.guide, numpyro.optim.Adam(0.01), Trace_ELBO())
    assert np.isfinite(svi.run(key, 2, x[:, None], progress_bar=False).losses).all()

    vae = VAE((4,), hidden_dim=4, latent_dim=2)
    svi = SVI(vae.model, vae.guide, numpyro.optim.Adam(0.01), Trace_ELBO())
    assert np.isfinite(svi.run(key, 2, x.reshape(10, 4), progress_bar=False).losses).all()


def use_models():
    import pandas as pd

    from cb_models.mixture import CBMixture
    from cb_models.regression import load_regression

    pd.DataFrame({"y": X}).to_parquet("x.parquet")
    succeeds("regress x.parquet y~1 --out regression")
    close(load_regression("regression").predict()["mean"], X.mean(), 1e-3)
    succeeds("estimate x.parquet --column y --out lambda")
    close(CBMixture(1, likelihood="cb").fit(X[:, None]).means_, X.mean(), 1e-3)


def use_dask():
    import dask.array

    from cb_models.mixture import CBMixture

    chunks = dask.array.from_array(X[:, None], chunks=(10, 1))
    close(CBMixture(1, likelihood="cb").fit(chunks).means_, X.mean(), 1e-3)


def use_lightning():
    succeeds("vae train digits --out mixed --epochs 1 --hidden-dim 8 --precision bf16-mixed")


def use_models_with(backend):
    from cb_models.bayes import fit_lambda

    idata = fit_lambda(X, method="nuts", backend=backend, chains=1, warmup=50, draws=100)
    has_the_datas_mean(idata.posterior["logits"])
    if backend == "pyro":
        assert "Held-out ELBO" in succeeds("vae train digits --out vae --epochs 1 --hidden-dim 8")
        succeeds("vae sample vae")


def main(extras):
    for framework in {"torch", "jax"} - extras:
        assert not find_spec(framework), f"{framework} came along"
    refusals(extras)
    for extra in ["base", *sorted(extras)]:
        globals()[f"use_{extra}"]()
    if "models" in extras:
        for backend in sorted({"pyro", "numpyro"} & extras):
            use_models_with(backend)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(set(sys.argv[1:]))
