import pytest

pytest.importorskip("numba")
pytest.importorskip("torch")

from cb_ppl.torch import _compiled
from cb_ppl.torch._numba.autograd import LogProb


@pytest.fixture
def served(monkeypatch):
    """For each call that reached a kernel, whether the kernel gave the result."""
    outcomes, call = [], LogProb.__call__

    def noted(self, *tensors):
        result = call(self, *tensors)
        outcomes.append(result is not None)
        return result

    monkeypatch.setattr(LogProb, "__call__", noted)
    return outcomes


@pytest.fixture
def without_numba(monkeypatch):
    def call(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(_compiled, "has_numba", lambda: False)
            return function(*arguments)

    return call
