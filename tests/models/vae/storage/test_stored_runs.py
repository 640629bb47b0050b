"""Runs of each likelihood, as the release that wrote their format trained and scored them.

Each folder holds the weights after two epochs, and the checkpoint after the first.
"""

import json
import shutil

import numpy as np
import pytest
from torch.testing import assert_close

from cb_models import FitWarning
from cb_models.vae import load_run, train

from ....support import FIXTURES

RUNS = [
    f"run_v{version}/{path.name}"
    for version in (3, 4)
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
def test_a_logistic_that_ignored_its_learned_cells_goes_on_without_them(tmp_path):
    out = shutil.copytree(FIXTURES / "run_v3/logistic", tmp_path / "run")
    assert json.loads((out / "settings.json").read_text())["settings"]["cells"] == "learned"
    data, _ = expected("run_v3/logistic")
    with pytest.warns(FitWarning, match="goes on with equal cells"):
        run = train(data, out, resume=True, likelihood="logistic", cells="learned", progress=False)
    assert run.vae.settings.cells == "equal"
    more = train(data, tmp_path / "more", init_from=out, cells="learned", progress=False)
    assert list(more.vae.likelihood.weights) == ["widths"]


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_numpyro_opens_a_stored_run(name):
    pytest.importorskip("numpyro")
    from cb_models.vae.numpyro import VAE

    (twin, params), (data, stored) = VAE.load(FIXTURES / name), expected(name)
    x = data[:3] / 8 if twin.likelihood.discrete else (data[:3] + 0.5) / 9
    means = twin.decode(params, twin.encode(params, x))
    np.testing.assert_allclose(np.ravel(means), stored["means"], atol=1e-5)
