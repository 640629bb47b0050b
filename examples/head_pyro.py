"""Factor analysis of a table with gaps in Pyro, with a head as its likelihood."""

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from sklearn.datasets import load_wine
from sklearn.preprocessing import minmax_scale

from cb_ppl.pyro import Head

FACTORS = 3
pyro.set_rng_seed(0)
whole = torch.tensor(minmax_scale(load_wine().data), dtype=torch.float32)
present = torch.rand(whole.shape) > 0.2
table = whole.where(present, torch.nan)

# With the columns counted from the end, an engine may put axes of its own in front.
head = Head("logistic", dim=-1).start_from(table)
rows, columns = table.shape


def model(x=None):
    loadings = pyro.param("loadings", 0.01 * torch.randn(FACTORS, head.outputs * columns))
    offsets = pyro.param("offsets", torch.zeros(head.outputs * columns))
    with pyro.plate("rows", rows):
        factors = pyro.sample("factors", dist.Normal(0.0, 1.0).expand([FACTORS]).to_event(1))
        d = head(factors @ loadings + offsets)
        pyro.sample("x", d.mask(present).to_event(1), obs=x)


guide = AutoNormal(model)
svi = SVI(model, guide, pyro.optim.ClippedAdam({"lr": 0.03, "lrd": 0.997}), Trace_ELBO())
for _ in range(800):
    svi.step(table)

draws = Predictive(model, guide=guide, num_samples=400, parallel=True)()["x"]
lower, upper = draws.quantile(torch.tensor([0.05, 0.95]), dim=0)
covered = (lower <= whole) & (whole <= upper)
print(f"90% intervals cover {covered[~present].float().mean():.0%} of the hidden cells")
for name, filled in {"column means": table.nanmean(dim=0), "the model": draws.mean(dim=0)}.items():
    print(f"{name}: an error of {(filled - whole)[~present].square().mean().sqrt():.3f}")
