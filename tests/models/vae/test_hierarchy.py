import copy

import numpy as np
import pyro
import pytest
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from torch import nn
from torch.testing import assert_close

from cb_models.data import load_data
from cb_models.vae import VAE, HierarchicalVAE, load_run, train
from cb_models.vae.evaluation import bounds
from cb_models.vae.planning import describe_new
from cb_models.vae.trainer import Batch, MuonAdamW, Objective, Trainer

QUICK = {"network": "hierarchical", "progress": False, "prior_components": 2}


def images(count, shape):
    """Smooth ramps, whose channels rise and fall together."""
    rng = np.random.default_rng(0)
    ramps = rng.random((count, 1, 1)) * np.linspace(0.2, 0.9, shape[1]) + rng.normal(
        0, 0.03, (count, *shape[:2])
    )
    if len(shape) == 3:
        ramps = ramps[..., None] + rng.normal(0, 0.005, (count, *shape))
    return (255 * ramps.clip(0.01, 0.99)).astype(np.uint8)


def stirred(vae):
    """Many layers start near 0, which would hide a wrong path."""
    for weight in vae.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    return vae


@pytest.mark.parametrize("shape", [(1, 1), (7, 10), (9, 5, 3), (20, 3, 3)])
def test_any_size_generates_encodes_and_decodes(shape):
    vae = VAE(shape, network="hierarchical", latent_dim=3, conditions=2)
    assert type(vae) is HierarchicalVAE
    x, condition = torch.rand(4, *shape), torch.randn(4, 2)
    Objective(stirred(vae))(Batch(x, condition=condition)).backward()
    assert all(weight.grad.isfinite().all() for weight in vae.parameters())
    z = vae.encode(x, condition)
    assert vae.decode(z, condition).shape == (4, *shape)
    assert not torch.equal(vae.decode(z, condition), vae.decode(z, -condition))
    drawn = Predictive(vae.model, num_samples=2, parallel=True)(None, condition)["x"]
    assert drawn.shape == (2, 4, np.prod(shape))


def test_plain_svi_has_the_loss_and_gradients_of_a_pass_made_afresh():
    """The model takes the guide's pass down the ladder, where it is given the same latents."""
    vae = stirred(HierarchicalVAE((6, 6, 3), likelihood="logistic-coupled", components=2))
    x, forgetful = torch.tensor(images(5, vae.shape)) / 255, copy.deepcopy(vae)
    forgetful.decoder.remember = lambda descent: None
    found = []
    for one in (vae, forgetful):
        torch.manual_seed(1)
        loss = Trace_ELBO().differentiable_loss(one.model, one.guide, x)
        found.append((loss, torch.autograd.grad(loss, list(one.parameters()))))
    assert_close(*found, rtol=1e-4, atol=1e-3)
    torch.manual_seed(1)
    assert_close(Objective(vae)(Batch(x)), found[0][0])


def test_free_bits_charge_the_top_latents_alone():
    x, losses = torch.rand(5, 4, 4), []
    for free_bits in (0.0, 9.0):
        torch.manual_seed(0)
        vae = HierarchicalVAE((4, 4), latent_dim=2, free_bits=free_bits)
        losses.append(Trace_ELBO().loss(vae.model, vae.guide, x))
    kl = torch.distributions.kl_divergence(vae.posterior(x), vae.prior()).sum().item()
    assert losses[1] - losses[0] == pytest.approx(9 * 2 * 5 - kl, abs=1e-3)


def test_a_plain_trace_elbo_trains_it():
    vae = HierarchicalVAE((8, 8), likelihood="logistic")
    svi = SVI(vae.model, vae.guide, pyro.optim.Adam({"lr": 0.003}), Trace_ELBO())
    x = torch.tensor(images(16, (8, 8))) / 255
    bits = [svi.step(x) / x.numel() / np.log(2) for _ in range(150)]
    assert bits[-1] < 7 < bits[0]


def test_the_weighted_estimate_is_the_probability_under_draws_from_the_model():
    vae = stirred(HierarchicalVAE((1, 2), likelihood="logistic", levels=2, latent_dim=2)).eval()
    every = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
    with torch.no_grad():
        drawn = vae.model(None, size=20_000).numpy()
    frequencies = (drawn[:, None] == every).all(axis=-1).mean(axis=0)
    table = bounds(vae, load_data(every[:, None], levels=2).train, draws=4000)
    np.testing.assert_allclose(np.exp(table.log_likelihood), frequencies, atol=0.02)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"flows": 1}, "flows"),
        ({"missing": "masked"}, "missing"),
        ({"decoder": nn.Linear(2, 16)}, "no encoder or decoder of your own"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        HierarchicalVAE((4, 4), **options)


@pytest.mark.parametrize(
    ("count", "shape", "options", "chosen"),
    [
        (50_000, (4, 4), {}, ("hierarchical", 10)),
        (50_000, (4, 4), {"network": "auto", "epochs": 2}, ("hierarchical", 2)),
        (50_000, (4, 4), {"likelihood": "cb-binned"}, ("auto", 30)),
        (50_000, (2, 2, 3), {}, ("auto", 30)),
        (9_000, (4, 4), {}, ("auto", 30)),
    ],
)
def test_it_is_the_default_for_many_grey_images(count, shape, options, chosen):
    settings = describe_new(images(count, shape), None, {}, {}, options).description["settings"]
    assert (settings["network"], settings["epochs"]) == chosen


def test_data_that_it_cannot_take_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no missing values"):
        train(np.where(np.eye(8), np.nan, images(20, (8, 8)) / 255), tmp_path, **QUICK)
    with pytest.raises(ValueError, match="`compile`"):
        train(images(20, (8, 8)), tmp_path, compile=True, **QUICK)
    with pytest.raises(ValueError, match="images"):
        train(np.random.default_rng(0).random((20, 5)), tmp_path, **QUICK)


@pytest.mark.filterwarnings("ignore:The run took only")
@pytest.mark.parametrize(("shape", "chosen"), [((6, 6), "logistic"), ((6, 6, 3), "coupled")])
def test_a_run_is_stored_scored_and_continued(shape, chosen, tmp_path):
    x, labels = images(80, shape), np.arange(80) % 2
    run = train(x, tmp_path / "run", epochs=5, condition=labels.astype(str), **QUICK)
    assert chosen in run.vae.settings.likelihood
    again, given = load_run(tmp_path / "run"), {"condition": labels.astype(str)}
    assert again.score(x, draws=3, **given).equals(run.score(x, draws=3, **given))
    assert again.sample(3).shape == (3, *shape)
    decoded = again.decode(again.encode(x, **given).to_numpy(), **given)
    assert decoded.shape == x.shape
    assert again.evaluate(x, draws=2, **given)["bits_per_dim"] < 8
    errors = [
        np.square(np.reshape(found, x.shape) - x / 255).mean()
        for found in (again.reconstruct(x, **given).to_numpy(), decoded)
    ]
    assert errors[0] < errors[1]  # only the first has the details
    tuned = train(x, tmp_path / "next", init_from=run.path, progress=False, **given)
    assert tuned.metrics["elbo"] > run.metrics["elbo"]


@pytest.mark.filterwarnings("ignore:The run took only")
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    x, epoch = images(80, (4, 4)), Trainer.epoch
    unbroken = train(x, tmp_path / "unbroken", epochs=2, **QUICK)

    def first_only(trainer, items, number, progress):
        if number:
            raise KeyboardInterrupt
        return epoch(trainer, items, number, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "epoch", first_only)
        train(x, tmp_path / "run", epochs=2, **QUICK)
    resumed = train(x, tmp_path / "run", resume=True, progress=False)
    assert_close(resumed.vae.state_dict(), unbroken.vae.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("cells", ["equal", "learned"])
@torch.no_grad()
def test_the_coupled_mean_is_that_of_the_draws(cells):
    likelihood = VAE((1, 1, 3), likelihood="logistic-coupled", components=1, cells=cells).likelihood
    for widths in likelihood.weights.values():
        widths.copy_(torch.linspace(0.3, -0.3, 256))
    output = torch.tensor([[0.4, 0.5, 0.6, -3, -3, -3, 0.5, 0.2, 0.7]])
    draws = likelihood.distribution(output).sample((4000,))
    assert_close(likelihood.mean(output), draws.mean(dim=0), atol=0.01, rtol=0)


def test_muon_steps_alike_in_all_of_a_gradients_directions():
    matrix, bias = nn.Parameter(torch.zeros(4, 9)), nn.Parameter(torch.zeros(4))
    left, _, right = torch.linalg.svd(torch.randn(4, 9), full_matrices=False)
    matrix.grad, bias.grad = left * torch.tensor([1, 0.3, 0.1, 0.03]) @ right, torch.randn(4)
    signs = bias.grad.sign()
    MuonAdamW([matrix, bias], [matrix], lr=0.1).step()
    along = -(left.T @ matrix @ right.T).diag()
    assert 0.6 * along.max() < along.min()
    assert matrix.square().mean().sqrt().item() == pytest.approx(0.05, rel=0.3)
    assert_close(bias.data, -0.1 * signs)
