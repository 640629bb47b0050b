import gc
import os
import sys
from importlib.metadata import version

# The suite runs one process on each core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from cb_ppl._extras import installed  # noqa: E402

from .backends import BACKENDS  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the Pyro distribution tests compute")
    parser.addoption("--quick-compile", action="store_true", help="turn XLA's optimisations off")


def pytest_configure(config):
    """Compiling is most of a small JAX test's time. Notebooks and subprocesses inherit this."""
    if cache := getattr(config, "cache", None):  # so that no two processes compile the same
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache.mkdir("jax")))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if config.getoption("--device") == "simulated":
        from . import simulated

        simulated.install()
    if config.getoption("--quick-compile") and installed("numpyro"):
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
        if version("jaxlib").startswith("0.10."):  # XLA aborts at a flag that it does not know
            os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Compiling is most of a small JAX test's time, and both back ends share their formulas."""
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        in_numpyro = "numpyro" in (parameters.get("backend"), parameters.get("sampler"))
        is_costly = item.get_closest_marker("slow_to_compile") or parameters.get("b") == "float64"
        if in_numpyro and is_costly:
            item.add_marker("slow")


@pytest.fixture(params=list(BACKENDS))
def backend(request):
    if not installed(request.param):
        pytest.skip(f"the {request.param} extra is not installed")
    return request.param


@pytest.fixture(params=["numpyro", pytest.param("pyro", marks=pytest.mark.slow)])
def sampler(request):
    """A back end for a whole fit. The quick tests show that Pyro has the same joint density."""
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture(params=["float32", "float64"])
def b(request, backend):
    """One back end in one precision."""
    with BACKENDS[backend](request.param, request.config.getoption("--device")) as harness:
        yield harness


@pytest.fixture
def b32(backend):
    with BACKENDS[backend]("float32", "cpu") as harness:
        yield harness


@pytest.fixture
def b64(request, backend):
    with BACKENDS[backend]("float64", request.config.getoption("--device")) as harness:
        yield harness


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """Thousands of compiled functions would slow every later garbage collection."""
    yield
    if "jax" in sys.modules:
        sys.modules["jax"].clear_caches()
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_pyro():
    if "pyro" in sys.modules:
        sys.modules["pyro"].clear_param_store()
        sys.modules["pyro"].set_rng_seed(0)
        # torch.compile turns validation off for the whole process.
        sys.modules["pyro"].enable_validation(True)
