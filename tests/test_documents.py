"""Everything that users are shown runs: docstrings, the manual, examples and notebooks."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import nbclient
import nbformat
import pytest

import cb_models
import cb_ppl
from cb_models.regression.families import FAMILIES
from cb_models.regression.specification import TERMS

from .support import ROOT

pytest.importorskip("pyro")
pytest.importorskip("numpyro")

MODULES = [
    importlib.import_module(name)
    for package in (cb_ppl, cb_models)
    for _, name, _ in pkgutil.walk_packages(package.__path__, package.__name__ + ".")
    if not name.endswith("__main__")
]
DOCTESTS = [t for module in MODULES for t in doctest.DocTestFinder().find(module) if t.examples]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_name(item):
    return item.name


def slow_in_jax(test):
    in_jax = {"jax", "numpyro"} & set(test.name.split("."))
    return pytest.param(test, marks=[pytest.mark.slow] if in_jax else [], id=test.name)


@pytest.mark.parametrize("test", [slow_in_jax(test) for test in DOCTESTS])
def test_docstring(test):
    with warnings.catch_warnings(action="ignore"):
        assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


def test_every_public_name_is_in_the_reference():
    reference = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    public = [m for m in (cb_ppl, cb_models, *MODULES) if getattr(m, "__all__", ())]
    assert len(public) > 10
    assert [m.__name__ for m in public if f"automodule:: {m.__name__}\n" not in reference] == []
    assert all(inspect.getdoc(getattr(m, name)) for m in public for name in m.__all__)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_page(page):
    names = {}
    with mock.patch.dict(FAMILIES), mock.patch.dict(TERMS):  # extending.md adds to them
        for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(block, names)


def first_example(page):
    names = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[0], names)
    return names


def test_the_manuals_short_pairs_have_the_elbos_of_the_shipped_ones():
    import pyro
    import torch

    from cb_models import vae
    from cb_models.bayes import pyro as bayes
    from cb_ppl.pyro import LogitCBeta

    def elbo(make, *arguments):
        pyro.clear_param_store()
        pyro.set_rng_seed(0)
        pair = make()
        return pyro.infer.Trace_ELBO().loss(pair.model, pair.guide, *arguments)

    x, prior = torch.rand(8, 4), LogitCBeta(1.0, 1.0, 0.0)
    short = first_example("docs/vae.md")["MyVAE"]
    assert elbo(lambda: short(4), x) == pytest.approx(elbo(lambda: vae.VAE(4), x))
    short = SimpleNamespace(**first_example("docs/bayes.md"))
    assert elbo(lambda: short, x[0], prior) == pytest.approx(elbo(lambda: bayes, x[0], prior))


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=by_name)
def test_example(script, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script.name])
    names = runpy.run_path(str(script))
    *_, before, last = capsys.readouterr().out.splitlines()
    one, other = ([float(x) for x in re.findall(r"-?\d+\.\d+", line)] for line in (before, last))
    assert one
    if "vae" in script.name:
        # The last line has the VAE's ELBO, and the one before the best model with no latents.
        assert other[0] > one[0] + 3
    elif script.stem in ("pixelcnn", "head_pyro"):  # bits or errors, without and with the model
        assert other[0] < 0.85 * one[0]
    else:  # two methods, which should agree
        assert one == pytest.approx(other, rel=0.15)
    if script.stem == "pixelcnn":  # its bits mean nothing if a pixel sees itself or a later one
        image = names["test"][:1]
        before = names["network"](image).flatten(2)
        for pixel in range(image.numel()):
            changed = image.clone()
            changed.view(-1)[pixel:] = 1 - changed.view(-1)[pixel:]
            after = names["network"](changed).flatten(2)
            assert (after - before)[..., : pixel + 1].abs().max() < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=by_name)
def test_notebook(path):
    def pictures(notebook):
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        return sum("image/png" in output.get("data", ()) for output in outputs)

    notebook = nbformat.read(path, as_version=4)
    committed = pictures(notebook)
    assert pictures(nbclient.execute(notebook, timeout=180)) == committed > 0


@pytest.mark.slow
def test_both_back_ends_reach_the_same_elbo(capsys):
    def elbo(name, seed):
        source = (ROOT / "examples" / name).read_text()
        exec(re.sub(r"(set_rng_seed|random\.key)\(0\)", rf"\1({seed})", source), {})
        return float(capsys.readouterr().out.split()[-2])

    one, other = (
        sum(elbo(name, seed) for seed in range(3)) / 3 for name in ("vae_svi.py", "vae_numpyro.py")
    )
    assert one == pytest.approx(other, abs=1.5)
