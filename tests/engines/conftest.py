"""Every row of the table of cases meets every engine. `make test` takes a part of the cells."""

import pytest

from ..backends import BACKENDS
from ..cases import CASES


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture
def pyro32():
    pytest.importorskip("pyro")
    with BACKENDS["pyro"]("float32", "cpu") as harness:
        yield harness


@pytest.fixture
def b32(backend):
    with BACKENDS[backend]("float32", "cpu") as harness:
        yield harness
