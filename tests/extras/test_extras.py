"""The extras, with the other packages hidden. `make test-extras` installs them for real."""

import tomllib
from importlib.metadata import packages_distributions
from importlib.util import find_spec

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from cb_ppl._extras import _MODULES

from ..support import ROOT, python
from .install import FEATURES, USES

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
BASE = {"array-api-compat", "numpy"}
OF_FRAMEWORKS = {"torch": {"filelock"}, "jax": {"scipy"}, "pyro": {"tqdm"}, "numpyro": {"tqdm"}}
"""The modules of `models` that a framework depends on itself."""


def packages(extra, nested=True):
    """The names that an extra lists, beside the base, and perhaps those of the extras in it."""
    names = set()
    for requirement in map(Requirement, EXTRAS[extra]):
        if requirement.name != "cb-ppl":
            names.add(requirement.name)
        elif nested:
            names.update(*map(packages, requirement.extras))
    return names - BASE


def test_the_package_and_the_frameworks_extras_are_light():
    assert {Requirement(line).name for line in PROJECT["dependencies"]} == BASE
    assert packages("torch") == {"torch"}
    assert packages("jax") == {"jax", "jaxlib"}
    assert packages("pyro") == {"torch", "pyro-ppl"}
    assert packages("numpyro") == {"jax", "jaxlib", "numpyro"}
    assert packages("models") < packages("all")


def test_each_extra_is_installed_for_real():
    assert set(EXTRAS) - set(FEATURES) == {"test", "docs", "dev"}


def test_the_checks_agree_with_the_dependencies():
    owners = packages_distributions()
    for extra, modules in _MODULES.items():
        checked = {canonicalize_name(name) for module in modules for name in owners[module]}
        checked -= {"distributed"}  # it comes as an extra of Dask's
        assert packages(extra, nested=False) <= checked <= packages(extra), extra


@pytest.mark.parametrize(
    "extras",
    [
        "none",
        *(
            pytest.param(extras, marks=pytest.mark.slow)
            for extras in ("pyro", "numpyro", "models", "pyro,models")
        ),
    ],
)
def test_extras_need_nothing_else(extras):
    features = FEATURES[extras]
    kept = {name for f in features for name in (*_MODULES[f], *OF_FRAMEWORKS.get(f, ()))}
    if not all(map(find_spec, kept)):
        pytest.skip(f"needs {extras}")
    hidden = {"numba", "torchvision", *(name for names in _MODULES.values() for name in names)}
    code = f"""
import runpy, sys
from importlib.machinery import PathFinder

class Hiding(PathFinder):  # SciPy would trip over a None in sys.modules
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {sorted(hidden - kept)} else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
runpy.run_path({str(USES)!r}, run_name="__main__")
"""
    python("-c", code, *features)
