import numpy as np
import pytest

from cb_models.mixture import CBMixture, plot_components


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize("last", [0.004, 0.9])
def test_small_proportions_get_colours_of_their_own(last):
    means = np.array([0.001, 0.002, 0.004, last])
    image = plot_components(CBMixture(1).fit(np.outer([0.95, 1.05], means))).axes[0].images[0]
    assert np.diff(image.norm(means[:3])).min() > 0.1
