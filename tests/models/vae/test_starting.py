"""`init_from` with another likelihood."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from cb_models.vae import train

from .tiny import TINY, X

pytestmark = pytest.mark.usefixtures("no_pictures")
STILL = {"learning_rate": 1e-12, "progress": True}
"""With these a run ends on the weights that it started from."""
PIXELS = (255 * X).astype(np.uint8)
LAST = "decoder.layers.6.weight"


@pytest.fixture
def continued(tmp_path, capsys):
    def run(data, first, second):
        old = train(data, tmp_path / "old", **TINY, **first)
        new = train(data, tmp_path / "new", init_from=old.path, **STILL, **second)
        return old.vae.state_dict(), new.vae.state_dict(), capsys.readouterr().err

    return run


def test_a_last_layer_of_the_same_shape_but_another_meaning_starts_from_the_data(
    continued, tmp_path
):
    old, new, said = continued(X, {"likelihood": "beta"}, {"likelihood": "logistic"})
    fresh = train(X, tmp_path / "fresh", likelihood="logistic", **TINY | STILL)
    assert_close(new, old | {LAST: 0 * old[LAST], "decoder.bias": fresh.vae.decoder.bias})
    assert "Kept: the encoder, the decoder's hidden layers.\n" in said
    assert "Started afresh: the decoder's last layer.\n" in said


@pytest.mark.parametrize("network", ["dense", "conv"])
def test_adding_ends_keeps_the_other_outputs_and_the_orders(continued, network):
    first = {"likelihood": "cobin", "network": network}
    old, new, said = continued(X[:, None], first, {"ends": True})
    for name, weight in old.items():
        assert_close(new[name][: len(weight)], weight)
    assert (new["decoder.bias"][3:] < -4).all()  # there are no 0s or 1s
    assert "1 of the last layer's 3 outputs for each value, the columns' orders." in said


@pytest.mark.parametrize(
    ("second", "cells_are_kept"),
    [({"components": 2}, True), ({"likelihood": "logistic-mixture"}, False)],
)
def test_learned_bins_stay_within_their_family(continued, second, cells_are_kept):
    old, new, _ = continued(PIXELS, {"likelihood": "cb-mixture", "cells": "learned"}, second)
    name = "likelihood_weights.widths"
    assert_close(new[name], old[name] if cells_are_kept else 0 * old[name])
    assert new[LAST].abs().max() < 1e-9


def test_outputs_that_suited_learned_bins_do_not_suit_equal_ones(continued):
    *_, said = continued(PIXELS, {"likelihood": "logistic", "cells": "learned"}, {"cells": "equal"})
    assert "Started afresh: the decoder's last layer." in said


@pytest.mark.filterwarnings("error::cb_models.DataWarning")
def test_another_likelihood_takes_the_new_levels_and_keeps_a_layer_that_fits(continued):
    second = {"likelihood": "cb-binned", "levels": 256}
    old, new, _ = continued(PIXELS / 255, {"likelihood": "cb", "prior": "normal"}, second)
    assert_close(new, old)


def test_a_run_goes_on_to_auto_and_from_it(tmp_path):
    zeros = np.where(X < 0.2, 0, X)
    train(X, tmp_path / "cobin", likelihood="cobin", **TINY)
    options = {"init_from": tmp_path / "cobin", "likelihood": "auto", "progress": False}
    auto = train(zeros, tmp_path / "auto", **options)
    assert auto.vae.likelihood.design.has_masses
    assert train(zeros, tmp_path / "auto", resume=True, **options).metrics == auto.metrics
    for name in ("cb-mixture", "gaussian"):  # each would refuse something that auto chose
        train(X, tmp_path / name, init_from=auto.path, likelihood=name, progress=False)


class TwoBranches(nn.Module):
    """Its hidden layer is its last attribute, so that only running it shows the order."""

    def __init__(self, outputs):
        super().__init__()
        self.first, self.others = nn.Linear(4, 3), nn.Linear(4, 3 * (outputs - 1))
        self.hidden = nn.Linear(2, 4)

    def forward(self, z):
        features = self.hidden(z).tanh()
        return torch.cat([self.first(features), self.others(features)], dim=-1)


@pytest.mark.parametrize(
    ("second", "outputs"), [({"likelihood": "logistic"}, 2), ({"ends": True}, 4)]
)
def test_an_own_decoder_keeps_all_but_its_last_layers(continued, second, outputs):
    decoder = TwoBranches(outputs)
    passed = {name: x.clone() for name, x in decoder.state_dict(prefix="decoder.").items()}
    first = {"likelihood": "beta", "decoder": TwoBranches(2)}
    old, new, said = continued(X, first, second | {"decoder": decoder})
    assert_close(new, old | {name: x for name, x in passed.items() if "hidden" not in name})
    assert "Started afresh: your decoder's 'first.weight'" in said
