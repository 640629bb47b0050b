"""What a run makes of awkward data and of the user's own decoder."""

import json
import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from pyro.infer import JitTrace_ELBO
from torch import nn

from cb_models import DataWarning
from cb_models.data import Dataset, load_data
from cb_models.data.items import from_array
from cb_models.vae import VAE, Settings, load_run, pictures, train
from cb_models.vae.batches import prepare
from cb_models.vae.conditions import places_of
from cb_models.vae.trainer import Trainer

from .tiny import TINY, X

pytestmark = [
    pytest.mark.usefixtures("no_pictures"),
    pytest.mark.filterwarnings("error::cb_models.DataWarning"),
]


def decoder(*shape):
    return nn.Sequential(nn.Linear(2, int(np.prod(shape))), nn.Unflatten(1, shape))


@pytest.mark.parametrize(
    ("item", "likelihood", "right", "wrong"),
    [
        ((6, 6, 3), "cb", (6, 6, 3), (3, 6, 6)),
        ((4, 5), "cb", (1, 4, 5), (5, 4)),
        ((4, 5), "cb-inflated", (3, 4, 5), (4, 5, 3)),
        ((4, 5, 3), "cobin-local", (2, 60), (6, 4, 5)),
        ((20,), "cobin-local", (2, 4, 5), (20, 2)),
    ],
)
def test_a_decoder_with_its_axes_in_another_order_is_refused(item, likelihood, right, wrong):
    options = {"latent_dim": 2, "hidden_dim": 4, "likelihood": likelihood, "levels": 0}
    x = torch.full((2, *item), 0.5)
    VAE(item, decoder=decoder(*right), **options).model(x)
    with pytest.raises(ValueError, match=r"scrambled.*permute"):
        VAE(item, decoder=decoder(*wrong), **options).model(x)


def test_training_refuses_a_decoder_with_channels_first(tmp_path):
    images = np.random.default_rng(0).random((8, 3, 4, 4))
    with pytest.raises(ValueError, match=r"shape \(3, 4, 4\).*read as \(4, 4, 3\)"):
        train(images, tmp_path, decoder=decoder(3, 4, 4), **TINY)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")
def test_a_traced_decoder_in_the_right_order_is_taken():
    vae = VAE((4, 5), latent_dim=2, hidden_dim=4, levels=0, decoder=decoder(4, 5))
    assert np.isfinite(JitTrace_ELBO().loss(vae.model, vae.guide, torch.full((2, 4, 5), 0.5)))


def test_imputing_returns_each_observed_cell_under_its_own_name(tmp_path):
    table = pd.DataFrame(X, columns=["abc1", "ABC1", "other"])
    table.iloc[0, 2], table.iloc[1, 0] = np.nan, 1 - 1e-12
    run = train(table, tmp_path, **TINY)
    for found in run.impute(table[["ABC1", "other", "abc1"]], draws=2):
        np.testing.assert_array_equal(found.where(table.notna()), table)
    with pytest.raises(ValueError, match="lacks the columns 'ABC1'"):
        run.impute(table[["abc1", "other"]])


def test_letter_case_is_ignored_only_where_one_pair_is_left():
    assert places_of(["a", "A", "b"], ["B", "A", "a"]) == {"a": 2, "A": 1, "b": 0}
    assert places_of(["ab", "AB"], ["Ab"]) == places_of(["ab"], ["Ab", "AB"]) == {}
    with pytest.raises(ValueError, match="More than one column is named 'a'"):
        places_of(["a"], ["a", "a"])


def test_a_column_with_no_value_is_named_in_training_and_stays_missing(tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(b=np.nan)
    with pytest.warns(DataWarning, match="columns 'b' have no value in any training item"):
        run = train(table, tmp_path, **TINY)
    path = tmp_path / "settings.json"
    stored = json.loads(path.read_text())
    assert stored.pop("empty") == [1]
    path.write_text(json.dumps(stored))  # as earlier versions wrote it
    for one in (run, load_run(tmp_path)):
        for found in one.impute(table.assign(c=np.nan), draws=2):
            assert found.isna().sum().to_dict() == {"a": 0, "b": len(table), "c": 0}


def test_values_between_a_runs_levels_are_not_scored(tmp_path):
    on_levels = np.round(4 * X) / 4
    run = train(on_levels, tmp_path / "run", levels=5, likelihood="cb-binned", **TINY)
    fine = np.round(8 * X) / 8
    more = partial(train, out=tmp_path / "more", init_from=run.path)
    for use in (run.score, run.evaluate, more):
        with pytest.warns(DataWarning), pytest.raises(ValueError, match="lie between them"):
            use(fine, levels=9)


@pytest.mark.parametrize("likelihood", ["cobin", "beta"])
def test_a_value_next_to_a_boundary_can_be_trained_on(tmp_path, likelihood):
    x = X.copy()
    x[::2, 0], x[1::2, 0] = 1 - 1e-9, 1e-60
    run = train(x, tmp_path, likelihood=likelihood, **TINY)
    assert np.isfinite(run.score(x, draws=1)).all(axis=None)


def test_only_a_boundary_becomes_a_boundary_in_float32():
    items = load_data(np.array([[0, 1e-60, 0.3, 1 - 1e-9, 1, np.nan]])).train
    least, most = np.float32(2**-126), np.float32(1 - 2**-24)
    vaes = (VAE(6, settings=Settings(hidden_dim=1, clip_data=by)) for by in (0, 1e-50))
    plain, clipped = (prepare(vae, items) for vae in vaes)
    np.testing.assert_array_equal(plain[0], np.float32([0, least, 0.3, most, 1, np.nan]))
    np.testing.assert_array_equal(clipped[0], np.float32([least, least, 0.3, most, most, np.nan]))


def test_a_boundary_among_the_held_out_items_is_found_before_training(tmp_path):
    held_out = X.copy()
    held_out[7, 1] = 1
    data = Dataset(load_data(X).train, load_data(held_out).train)
    with pytest.raises(ValueError, match="exactly 0 or 1, the first in item 7"):
        train(data, tmp_path, likelihood="cobin", **TINY)


class Flipped(torch.utils.data.Dataset):
    def __init__(self, uniform):
        self.uniform = uniform

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X[row, ::-1] if self.uniform() < 0.5 else X[row]


def test_a_dataset_with_torchs_random_flips_resumes_exactly(tmp_path, monkeypatch):
    data, options, epoch = Flipped(lambda: torch.rand(())), TINY | {"epochs": 2}, Trainer.epoch
    before = torch.get_rng_state()
    whole = train(data, tmp_path / "whole", **options)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "epoch", lambda self, x, n, bar: epoch(self, x, n, bar) / (1 - n))
        train(data, tmp_path / "broken", **options)
    torch.manual_seed(2)
    resumed = train(data, tmp_path / "broken", resume=True)
    torch.testing.assert_close(resumed.vae.state_dict(), whole.vae.state_dict(), rtol=0, atol=0)


def test_a_dataset_with_other_random_flips_is_told_at_the_start(tmp_path):
    data = Flipped(random.Random(0).random)
    with pytest.warns(DataWarning, match="cannot be resumed"):
        train(data, tmp_path, **TINY)
    with pytest.raises(ValueError, match="change from one reading to the next"):
        train(data, tmp_path, resume=True)


def test_an_error_names_the_options_that_came_from_the_run(tmp_path):
    table = pd.DataFrame(X, columns=list("abc"))
    table.to_csv(semicolons := tmp_path / "semicolons.csv", sep=";", index=False)
    table.to_csv(commas := tmp_path / "commas.csv", index=False)
    run = train(semicolons, tmp_path / "run", sep=";", **TINY)
    with pytest.raises(ValueError, match=r"commas\.csv was read .* with sep=';'.* its own --sep"):
        run.encode(commas)
    pd.testing.assert_frame_equal(run.encode(commas, sep=","), run.encode(semicolons))


@pytest.mark.parametrize("labels", [np.arange(120) % 4, np.repeat(range(4), [40, 1, 16, 2])])
def test_the_picture_of_reconstructions_shows_every_class(labels):
    items = from_array(np.tile(labels[:, None] / 4, 3), labels)
    shown = pictures.reconstructions_figure(VAE(3, hidden_dim=1), items).axes[0].images[0]
    assert shown.get_array().shape == (30, 3)
    assert set(4 * shown.get_array()[:, 0]) == {0, 1, 2, 3}


def test_imputed_percentages_come_back_as_they_were_typed(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).uniform(20, 80, (40, 3)).round(2))
    table.iloc[0, 1] = np.nan
    filled = train(table, tmp_path, percent=True, **TINY).impute(table).filled.to_numpy()
    assert 1 < filled[0, 1] < 100
    assert (filled == table.to_numpy()).sum() == table.size - 1
