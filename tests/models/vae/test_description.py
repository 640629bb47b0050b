"""Runs of each likelihood, as the release that wrote their format trained and scored them.

Each folder holds the weights after two epochs, and the checkpoint after the first.
"""

import json
import shutil

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cb_models import FitWarning
from cb_models.vae import VAE, load_run, train

from ...support import FIXTURES

RUNS = [
    f"run_v{version}/{path.name}"
    for version in (3, 4, 5)
    for path in sorted((FIXTURES / f"run_v{version}").iterdir())
]


def expected(name):
    version, _, run = name.partition("/")
    stored = json.loads((FIXTURES / f"{version}_expected.json").read_text())
    return np.array(stored["data"]), stored[run]


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_gives_its_scores_and_means(name):
    run, (data, stored) = load_run(FIXTURES / name), expected(name)
    np.testing.assert_allclose(
        run.score(data[:3], draws=5).log_likelihood, stored["scores"], atol=1e-5
    )
    np.testing.assert_allclose(np.ravel(run.reconstruct(data[:3])), stored["means"], atol=1e-5)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_resumes_to_its_weights(tmp_path, name):
    out = shutil.copytree(FIXTURES / name, tmp_path / "run")
    (out / "weights.safetensors").unlink()
    resumed = train(expected(name)[0], out, resume=True, progress=False)
    assert_close(resumed.vae.state_dict(), load_run(FIXTURES / name).vae.state_dict())


@pytest.mark.usefixtures("no_pictures")
def test_a_logistic_that_ignored_its_learned_bins_goes_on_without_them(tmp_path):
    out = shutil.copytree(FIXTURES / "run_v3/logistic", tmp_path / "run")
    assert json.loads((out / "settings.json").read_text())["settings"]["cells"] == "learned"
    data, _ = expected("run_v3/logistic")
    with pytest.warns(FitWarning, match="goes on with equal bins"):
        run = train(data, out, resume=True, likelihood="logistic", cells="learned", progress=False)
    assert run.vae.settings.cells == "equal"
    more = train(data, tmp_path / "more", init_from=out, cells="learned", progress=False)
    assert list(more.vae.likelihood.weights) == ["widths"]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_numpyro_opens_a_stored_run(name):
    pytest.importorskip("numpyro")
    from cb_models.vae import numpyro

    (twin, params), (data, stored) = numpyro.VAE.load(FIXTURES / name), expected(name)
    x = data[:3] / 8 if twin.likelihood.discrete else (data[:3] + 0.5) / 9
    means = twin.decode(params, twin.encode(params, x))
    np.testing.assert_allclose(np.ravel(means), stored["means"], atol=1e-5)


def test_a_stored_logistic_on_16_bits_keeps_its_floor():
    """Its log scales are −12, which version 4 scored as −9."""
    path = FIXTURES / "run_v4_16_bits"
    run, stored = load_run(path), json.loads((path / "expected.json").read_text())
    scores = run.score(np.uint16(stored["data"]), draws=5).log_likelihood
    np.testing.assert_allclose(scores, stored["scores"], atol=1e-3)

    new = VAE(1, levels=65536, likelihood="logistic", hidden_dim=1).likelihood
    d = new.distribution(torch.tensor([[0.0, -12.0]]))
    exact = -np.log1p(np.exp(-0.5 / 65535 / np.exp(-12)))  # the first cell holds the left tail
    assert d.log_prob(torch.zeros(1, 1)).item() == pytest.approx(exact, abs=1e-4)
