import ast
import graphlib
import importlib.util
import tomllib
from collections import defaultdict

import pytest

from cb_models.support import choices

from .support import ROOT, python

SOURCES = {"cb_ppl": ROOT / "cb_ppl", "cb_models": ROOT / "models"}
FAMILIES = ["cb_models.bayes", "cb_models.mixture", "cb_models.regression", "cb_models.vae"]
LAYERS = [
    ["cb_ppl.core"],
    ["cb_ppl.survey"],
    ["cb_ppl.heads"],
    ["cb_ppl.torch", "cb_ppl.jax"],
    ["cb_ppl._pyro_contrib"],
    ["cb_ppl.pyro", "cb_ppl.numpyro"],
    ["cb_models.priors", "cb_models.support"],
    ["cb_models.data", "cb_models.inference"],
    FAMILIES,
    ["cb_models.paper"],
    ["cb_models.cli"],
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imports():
    """Pairs of a module of ours and a name that it imports."""
    for top, folder in SOURCES.items():
        for path in folder.rglob("*.py"):
            parts = [top, *path.relative_to(folder).with_suffix("").parts]
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from ((".".join(parts), alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    name = "." * node.level + (node.module or "")
                    base = importlib.util.resolve_name(name, ".".join(parts[:-1]))
                    yield from ((".".join(parts), f"{base}.{alias.name}") for alias in node.names)


def test_imports_run_one_way():
    checked = 0
    for module, target in imports():
        source, sink = (".".join(name.split(".")[:2]) for name in (module, target))
        if source != sink and source in HEIGHT and sink in HEIGHT:
            assert HEIGHT[sink] < HEIGHT[source], (module, target)
            checked += 1
        library = target.partition(".")[0]
        if source in ("cb_ppl.core", "cb_ppl.survey", "cb_ppl.heads"):
            assert library not in ("torch", "jax", "pyro", "numpyro"), module
        assert library != "arviz" or module == "cb_models.inference.arviz"
    assert checked > 100


def test_no_imports_form_a_cycle():
    """Among the files and folders of each package, be it within a function or only for types."""
    pairs = list(imports())
    modules = {module for module, _ in pairs}
    needs = defaultdict(set)
    for module, target in pairs:
        while target and not {target, f"{target}.__init__"} & modules:
            target = target.rpartition(".")[0]
        if target and target not in modules:
            target += ".__init__"
        source, sink = module.split("."), target.split(".")
        if target and source != sink:
            shared = next(i for i, name in enumerate(source) if name != sink[i])
            needs[".".join(source[: shared + 1])].add(".".join(sink[: shared + 1]))
    assert len(needs) > 100
    graphlib.TopologicalSorter(needs).prepare()


def test_every_folder_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [
        ".".join([top, *path.parent.relative_to(folder).parts])
        for top, folder in SOURCES.items()
        for path in folder.rglob("__init__.py")
    ]
    assert sorted(listed) == sorted(found)


def loaded(code):
    frameworks = "print(*sorted({'torch', 'jax', 'arviz'} & set(sys.modules)), sep=',', end='.')"
    return python("-c", f"import sys\ntry:\n    {code}\nfinally:\n    {frameworks}").splitlines()[
        -1
    ]


@pytest.mark.slow
def test_one_back_end_never_loads_the_other(backend):
    modules = f"cb_ppl.{backend}, cb_models.mixture.{backend}"
    assert loaded(f"import {modules}") == {"pyro": "torch.", "numpyro": "jax."}[backend]


@pytest.mark.parametrize("extra", ["torch", "jax"])
@pytest.mark.slow
def test_the_distributions_need_only_numpy_and_their_back_end(extra):
    pytest.importorskip(extra)
    code = f"""
import sys, numpy, {extra}
def libraries():
    return {{name.partition(".")[0] for name in sys.modules}} - set(sys.stdlib_module_names)
before, x = libraries(), {"torch.tensor" if extra == "torch" else "jax.numpy.array"}([0.5])
import cb_ppl.{extra}
cb_ppl.{extra}.cb_loss_with_logits(cb_ppl.core.sinh_link(x), x, levels=3)
print(*libraries() - before - {{"array_api_compat"}})
"""
    assert python("-c", code).split() == ["cb_ppl"]


def test_help_and_em_load_no_framework():
    assert loaded("from cb_models.cli import main; main(['vae', 'train', '--help'])") == "."
    assert loaded("from cb_models.mixture import CBMixture; CBMixture().fit([[0.1], [0.3]])") == "."


@pytest.mark.parametrize(
    ("extra", "blocked"),
    [("pyro", "torch"), ("numpyro", "jax"), ("torch", "torch"), ("jax", "jax")],
)
def test_a_missing_extra_gives_the_command(extra, blocked):
    code = f"import sys\nsys.modules['{blocked}'] = None\ntry:\n import cb_ppl.{extra}\n"
    (line,) = python("-c", code + "except ImportError as error:\n print(error)").splitlines()
    assert line.endswith(f'pip install ".[{extra}]"')


@pytest.mark.slow
def test_importing_and_fitting_change_no_global_state():
    pytest.importorskip("pyro"), pytest.importorskip("numpyro")
    code = """
import random, sys, jax, matplotlib, numpy as np, numpyro, pyro, torch

def state():
    return (
        random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2],
        torch.get_rng_state().tolist(), torch.get_default_dtype(), jax.config.jax_enable_x64,
        torch.distributions.Distribution._validate_args, pyro.infer.is_validation_enabled(),
        numpyro.distributions.Distribution._validate_args, list(pyro.get_param_store()),
        matplotlib.get_backend(auto_select=False), np.geterr(),
    )

before = state()
from cb_models.bayes import fit_lambda, plot_lambda
from cb_models.mixture import CBMixture
from cb_models.vae import VAE, train
for backend in ("pyro", "numpyro"):
    for method in ("svi", "nuts"):
        effort = {"chains": 1, "warmup": 5, "draws": 5, "steps": 5}
        plot_lambda(fit_lambda([0.1, 0.4], method=method, backend=backend, **effort))
CBMixture(2).fit([[0.1], [0.2], [0.9]]).sample(3)
print([i for i, (old, new) in enumerate(zip(before, state())) if old != new])
"""
    assert python("-c", code).strip() == "[]"


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "import cb_ppl.pyro",
        "import cb_models.bayes.pyro",
        "import cb_models.mixture.pyro",
        "from cb_models.vae import load_run",
        "from cb_models.bayes import *; fit_lambda([0, 1], method='svi', backend='pyro', steps=1)",
    ],
)
def test_our_import_of_pyro_leaves_validation_off(use):
    pytest.importorskip("pyro")
    code = f"""
from torch.distributions import Distribution, Normal
Distribution.set_default_validate_args(False)
{use}
print(Normal(0.0, -1.0).scale.item())
"""
    assert python("-c", code).split()[-1] == "-1.0"


def test_the_commands_help_names_every_family():
    pytest.importorskip("pyro")
    from cb_models.mixture import families as mixture
    from cb_models.regression.boundaries import ENDS
    from cb_models.regression.families import FAMILIES
    from cb_models.vae.comparisons import COMPARISONS

    assert list(choices.MIXTURE_FAMILIES) == list(mixture.FAMILIES)
    assert tuple(FAMILIES) == choices.REGRESSION_FAMILIES
    assert tuple(ENDS) == choices.REGRESSION_ENDS
    assert tuple(COMPARISONS) == choices.VAE_COMPARISONS


def test_no_constant_is_defined_twice():
    """The second would silently replace the first, and neither ruff nor mypy tells."""
    for path in (path for folder in SOURCES.values() for path in folder.rglob("*.py")):
        assignments = (
            node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.Assign)
        )
        names = [ast.unparse(target) for node in assignments for target in node.targets]
        assert len(names) == len(set(names)), path
