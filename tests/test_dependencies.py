"""The private interfaces that we use. Each stands in one place, and fails here if it changes."""

import sys
from pathlib import Path

import numpy as np
import pytest
from formulaic.transforms import TRANSFORMS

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


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the kernels use a pool of threads")
def test_torch_is_linked_to_openmp():
    """`torch._numba.threads`."""
    pytest.importorskip("torch")
    from cb_ppl.torch._numba.threads import _openmp

    assert _openmp().GOMP_parallel_end


def test_jax_computes_on_constants_while_it_traces():
    """`core.arrays.fold_jax_constants`."""
    pytest.importorskip("jax")
    import jax

    from cb_ppl.core.arrays import fold_jax_constants

    def traced(x):
        with fold_jax_constants(1.0):
            assert not is_traced(jax.numpy.exp(1.0))
        with fold_jax_constants(x):
            assert is_traced(jax.numpy.exp(x))

    jax.jit(traced)(1.0)


def test_subclasses_share_their_frameworks_shape_and_validation(b64):
    """`_batch_shape` and `_validate_args`, in the back ends' `base.py`."""
    d = b64.stock.Normal(b64.array([0.0]), 1.0, validate_args=True)
    d._batch_shape = (3,)
    assert (d.batch_shape, d._validate_args) == ((3,), True)


def test_the_default_of_validation_is_kept_on_the_class(b64):
    """`_validate_args` of the class, in the back ends' `validates`."""
    default = b64.stock.Normal._validate_args
    assert b64.stock.Normal(b64.array([0.0]), 1.0)._validate_args is default


def test_torch_joins_the_shape_of_a_draw():
    """`_extended_shape`, in `torch.base` and its subclasses."""
    torch = pytest.importorskip("torch")
    d = torch.distributions.Dirichlet(torch.ones(3, 4))
    assert d._extended_shape(torch.Size([2])) == (2, 3, 4)


def test_torch_lets_a_module_see_its_state_before_loading_it():
    """`_load_from_state_dict`, in `torch.head`."""
    torch, found = pytest.importorskip("torch"), []

    class Watching(torch.nn.Linear):
        def _load_from_state_dict(self, state, prefix, *others):
            found.append(state[f"{prefix}bias"].shape)
            super()._load_from_state_dict(state, prefix, *others)

    network = torch.nn.Sequential(Watching(1, 2))
    network.load_state_dict(network.state_dict())
    assert found == [(2,)]


def test_pyros_masked_distribution_keeps_its_mask():
    """`_mask`, in `cb_ppl.pyro`."""
    stock, torch = pytest.importorskip("pyro.distributions"), pytest.importorskip("torch")
    mask = torch.tensor([True, False])
    assert torch.equal(stock.Normal(torch.zeros(2), 1.0).mask(mask)._mask, mask)


def test_formulaics_transforms_keep_their_state_in_a_dictionary():
    """`_state`, in `regression.formula.evaluation`."""
    state = {}
    TRANSFORMS["center"](np.array([1.0, 3.0]), _state=state)
    assert list(TRANSFORMS["center"](np.array([5.0]), _state=state)) == [3.0]


def test_formulaics_bases_describe_their_columns():
    """`__formulaic_metadata__`, in `regression.formula.encoding`."""
    x = np.arange(9.0)
    polynomial, spline = TRANSFORMS["poly"](x, 2), TRANSFORMS["bs"](x, include_intercept=True)
    assert isinstance(polynomial, np.ndarray) and isinstance(spline, dict)
    assert polynomial.__formulaic_metadata__.column_names == ("1", "2")
    assert spline.__formulaic_metadata__.spans_intercept
    assert spline.__formulaic_metadata__.drop_field == next(iter(spline))


def test_numpyros_optimiser_counts_its_steps_first_in_its_state():
    """`inference.numpyro._step`."""
    numpyro = pytest.importorskip("numpyro")
    from cb_models.inference.numpyro import _step

    adam = numpyro.optim.Adam(0.1)
    states = [adam.init({"x": 1.0})]
    for _ in range(2):
        states.append(adam.update({"x": 1.0}, states[-1]))
    steps = [_step(numpyro.infer.svi.SVIState(state, None, None)) for state in states]
    assert steps == [0, 1, 2]


def test_scikit_learn_reads_that_a_mixture_takes_gaps():
    """`CBMixture._more_tags`, which a pipeline's selectors read before version 1.6."""
    from sklearn import utils

    from cb_models.mixture import CBMixture

    if hasattr(utils, "get_tags"):
        assert utils.get_tags(CBMixture()).input_tags.allow_nan
    else:
        assert CBMixture()._get_tags()["allow_nan"]
