"""Without Lightning, a training is the one that Fabric gives."""

import sys

import numpy as np
import pytest

pytest.importorskip("lightning_fabric")

from cb_models.vae import train

X = np.random.default_rng(0).beta(2, 3, (40, 6))
TINY = {"epochs": 2, "hidden_dim": 4, "batch_size": 8, "accelerator": "cpu"}
pytestmark = pytest.mark.usefixtures("no_pictures")


def hide_lightning(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning_fabric", None)


@pytest.mark.parametrize("clip_gradient", ["norm", "value"])
def test_the_weights_are_fabrics(tmp_path, monkeypatch, clip_gradient):
    def weights(name):
        train(X, tmp_path / name, clip_gradient=clip_gradient, **TINY)
        return (tmp_path / name / "weights.safetensors").read_bytes()

    expected = weights("fabric")
    hide_lightning(monkeypatch)
    assert weights("torch") == expected

    (tmp_path / "fabric" / "weights.safetensors").unlink()
    train(X, tmp_path / "fabric", resume=True, accelerator="cpu")
    assert (tmp_path / "fabric" / "weights.safetensors").read_bytes() == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"devices": 2}, ImportError, r"\.\[lightning\]"),
        ({"precision": "bf16-mixed"}, ImportError, r"\.\[lightning\]"),
        ({"accelerator": "tpu"}, ValueError, "no hardware for accelerator='tpu'"),
        ({"tensorboard": True}, ImportError, "pip install tensorboard"),
    ],
)
def test_what_is_missing_is_named_before_any_work(tmp_path, monkeypatch, options, error, message):
    hide_lightning(monkeypatch)
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(error, match=message):
        train(X, tmp_path, **TINY | options)
    assert not list(tmp_path.iterdir())
