"""The private interfaces that we use. Each stands in one place, and fails here if it changes."""

from pathlib import Path

import pytest

from cb_ppl.core.arrays import is_traced, untraced


def test_torch_tells_when_a_transform_is_active():
    """`core.arrays.is_traced`."""
    torch, found = pytest.importorskip("torch"), []

    def noting(x):
        found.append(is_traced(x))
        return x.sum()

    for call in (noting, torch.func.vmap(noting), torch.func.grad(noting)):
        call(torch.ones(2))
    assert found == [False, True, True]


def test_torchs_compiler_takes_a_marked_result_as_given():
    """`core.arrays.untraced`."""
    torch = pytest.importorskip("torch")

    @untraced
    def untraceable(number):
        return number if Path(__file__).stat().st_size else 0.0

    scaled = torch.compile(lambda x: x * untraceable(0.5), backend="eager", fullgraph=True)
    assert scaled(torch.tensor(3.0)) == 1.5


def test_jax_computes_on_constants_while_it_traces():
    """`numpyro.base.at_once_if_constant`."""
    pytest.importorskip("numpyro")
    import jax

    from cb_ppl.numpyro.base import at_once_if_constant

    def traced(x):
        with at_once_if_constant(1.0):
            assert not is_traced(jax.numpy.exp(1.0))
        with at_once_if_constant(x):
            assert is_traced(jax.numpy.exp(x))

    jax.jit(traced)(1.0)


def test_subclasses_share_their_frameworks_shape_and_validation(b64):
    """`_batch_shape` and `_validate_args`, in the back ends' `base.py`."""
    law = b64.stock.Normal(b64.array([0.0]), 1.0, validate_args=True)
    law._batch_shape = (3,)
    assert (law.batch_shape, law._validate_args) == ((3,), True)
