import pytest

pytest.importorskip("numba")
pytest.importorskip("torch")

from cb_ppl.torch import one_pass


@pytest.fixture
def served(monkeypatch):
    """For each call that reached a kernel, whether the kernel gave the result."""
    outcomes, call = [], one_pass.Score.__call__

    def noted(self, *tensors):
        result = call(self, *tensors)
        outcomes.append(result is not None)
        return result

    monkeypatch.setattr(one_pass.Score, "__call__", noted)
    return outcomes


@pytest.fixture
def without_numba(monkeypatch):
    def call(function, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(one_pass, "has_numba", lambda: False)
            return function(*arguments)

    return call
