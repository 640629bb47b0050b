import numpy as np

from cb_models.inference.engines import Scaled

SCALED = Scaled.of(np.dtype("float32"), first=(10.0, 2.0), second=([[1.0], [2.0]], [0.1, 0.2]))


def test_each_site_takes_its_own_part_of_z():
    free, _ = SCALED(np.array([[0.0] * 5, [1.0, 2.0, 3.0, 4.0, 5.0]]))
    np.testing.assert_allclose(free["first"], [10, 12])
    np.testing.assert_allclose(free["second"], [[[1, 1], [2, 2]], [[1.2, 1.6], [2.4, 3]]], 1e-6)


def test_chains_start_apart_in_the_models_type():
    starts = np.array(SCALED.starts(4, np.random.default_rng(0)))
    assert starts.shape == (4, 5)
    assert starts.dtype == np.float32
    assert np.ptp(starts, axis=0).min() > 0.5
