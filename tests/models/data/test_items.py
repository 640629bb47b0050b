import numpy as np
import pytest

from cb_models.data import load_data, warp


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.array([[0.5, np.nan], [-1, 255]]), {}, "run from -1 to 255; item 1"),
        (np.array([[0, 200]]), {}, "--levels"),
        (np.array([[0, 200]]), {"levels": 17}, r"\[0, 16\]"),
        (np.array([[0.25]]), {"levels": 3}, "3 even levels"),
        (np.zeros((0, 3)), {}, "no items"),
        (np.zeros((1, 5, 5, 7)), {}, "Reshape"),
    ],
)
def test_bad_arrays(array, options, message):
    with pytest.raises(ValueError, match=message):
        load_data(array, **options)


@pytest.mark.parametrize("values", [np.uint8([[51, 7]]), np.array([[0.2, -999]])])
def test_masked_cells_are_missing(values):
    masked = np.ma.masked_array(values, [[False, True]])
    np.testing.assert_allclose(load_data(masked).train.read(), [[0.2, np.nan]])


def test_the_warp():
    x = np.array([0, 0.25, 0.5, 1, np.nan])
    np.testing.assert_array_equal(warp(x, -0.5), [0, 0, 1, 1, np.nan])
    np.testing.assert_array_equal(warp(x, 0), x)
    np.testing.assert_array_equal(warp(x, 0.25), [0.25, 0.375, 0.5, 0.75, np.nan])
