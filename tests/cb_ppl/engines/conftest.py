"""Every row of the table of cases meets every engine. `make test` takes a part of the cells."""

import re
from pathlib import Path

import pytest

from ...backends import BACKENDS
from ...cases import CASES

QUICK = [
    r"model\[pyro-TraceGraph_ELBO-few-",
    r"model\[pyro-Trace_ELBO-many-(ContinuousBernoulli|binned CB)-likelihood",
    r"guide\[pyro-(Trace_ELBO|RenyiELBO)-many-(binned Beta|inflated Beta)\]",
    r"guide\[pyro-Trace_ELBO-many-real order\]",
    r"guide\[numpyro-Trace(Graph)?_ELBO-many-(binned CB|inflated Beta)\]",
    r"likelihood\[(micobin|inflated)-pyro-few-True",
    r"latent\[inflated Beta-",
    r"plates\[pyro-",
    r"density\[.*-(autocast|mapped_gradient)-few",
    r"cdf_adds.*\[float32-pyro-",
    r"least_value.*\[float64-pyro-",
    r"least_value.*\[float32-numpyro-(cobin|CB head)\]",
    r"(0_and_1|inverts|gradients_of_the_cdf).*\[pyro-",
    r"empty.*(\[pyro-|categorical)",
    r"forecast.*\[(cobin|categorical|learned edges|inflated Beta)\]",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        is_cell = item.path.parent == Path(__file__).parent and {"case", "transform"} & set(
            parameters
        )
        if is_cell and not re.search("|".join(QUICK), item.name):
            item.add_marker("slow")


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def pyro32():
    pytest.importorskip("pyro")
    with BACKENDS["pyro"]("float32", "cpu") as harness:
        yield harness
