"""Items of any shape, with the user's own networks."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from cb_models.data import load_data
from cb_models.vae import load_run, pictures, train

from .tiny import TINY

pytestmark = pytest.mark.filterwarnings("error::cb_models.DataWarning")


class Encoder(nn.Module):
    """It takes only items with so many channels on their first axis, unless it is dense."""

    def __init__(self, shape, dense=False):
        super().__init__()
        convolution = nn.Conv2d if len(shape) == 3 else nn.Conv3d
        self.first = nn.Identity() if dense else convolution(shape[0], shape[0], 1)
        self.last = nn.Linear(math.prod(shape), 4)

    def forward(self, x):
        loc, log_scale = self.last(self.first(x).flatten(1)).chunk(2, dim=-1)
        return loc, log_scale.exp()


def networks(shape, dense=False):
    def decoder(outputs):
        last = nn.Linear(2, outputs * math.prod(shape))
        return nn.Sequential(last, nn.Unflatten(1, (outputs * shape[0], *shape[1:])))

    return {"encoder": Encoder(shape, dense), "decoder": decoder}


def items(shape):
    return np.random.default_rng(0).random((12, *shape), dtype=np.float32)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    ("shape", "source"),
    [((3, 4, 5), "dataset"), ((1, 4, 5), "array"), ((4, 5, 6), "file"), ((2, 3, 4, 5), "array")],
    ids=str,
)
def test_own_networks_get_the_items_as_they_are(tmp_path, shape, source):
    x = items(shape)
    x[0].flat[7] = np.nan
    np.save(tmp_path / "x.npy", x)
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(x))
    data = {"array": x, "dataset": dataset, "file": tmp_path / "x.npy"}[source]
    train(data, tmp_path / "run", likelihood="logistic", **networks(shape), **TINY)
    run = load_run(tmp_path / "run", **networks(shape))
    assert run.sample(2).shape == (2, *shape)
    z = run.encode(data)
    np.testing.assert_allclose(z, run.vae.encode(torch.from_numpy(x)).detach(), atol=1e-6)
    np.testing.assert_array_equal(run.decode(z).reshape(12, -1), run.reconstruct(data))
    assert np.isfinite(run.score(data, draws=2)).all(axis=None)
    filled = run.impute(data, draws=2).filled.to_numpy().reshape(x.shape)
    assert np.flatnonzero(filled != x).tolist() == [7]
    assert train(data, run.path, resume=True, **networks(shape)).metrics == run.metrics


@pytest.mark.usefixtures("no_pictures")
def test_an_encoder_that_takes_channels_last_gets_them_unless_told_otherwise(tmp_path):
    x = items((3, 4, 5))
    last = train(x, tmp_path / "last", **networks((4, 5, 3), dense=True), **TINY)
    first = train(x, tmp_path / "first", keep_shape=True, **networks((3, 4, 5), True), **TINY)
    assert (last.vae.shape, first.vae.shape) == ((4, 5, 3), (3, 4, 5))


def test_other_shapes_need_own_networks_or_keep_shape(tmp_path):
    with pytest.raises(ValueError, match="own networks takes any shape"):
        train(items((4, 5, 6)), tmp_path, **TINY)
    assert load_data(items((4, 5, 6)), keep_shape=True).train.shape == (4, 5, 6)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((5, 6), lambda x: x),
        ((5, 6, 3), lambda x: x),
        ((1, 5, 6), lambda x: x[:, 0]),
        ((3, 5, 6), lambda x: x.transpose(0, 2, 3, 1)),
        ((2, 5, 6), lambda x: np.concatenate([x[:, 0], x[:, 1]], axis=-1)),
        ((5, 6, 2), lambda x: np.concatenate([x[..., 0], x[..., 1]], axis=-1)),
        ((1, 8, 8, 8), lambda x: np.concatenate([x[:, 0, i] for i in (1, 3, 5, 7)], axis=-1)),
    ],
)
def test_pictures_show_an_items_planes(shape, expected):
    np.testing.assert_array_equal(pictures._as_images(items(shape))[0], expected(items(shape)))
