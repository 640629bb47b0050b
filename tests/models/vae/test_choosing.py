"""`likelihood="auto"` and `ends`. The rule itself is tested with the heads."""

import json

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import minmax_scale
from torch import nn

from cb_models import FitWarning
from cb_models.cli import main
from cb_models.data import Dataset, load_data
from cb_models.vae import VAE, Settings, choosing, train
from cb_ppl.heads import FAMILIES, Design
from cb_ppl.survey import Tally

from .tiny import TINY, X

pytestmark = pytest.mark.usefixtures("no_pictures")
WITH_ZEROS = np.where(X < 0.2, 0, X)
AUTO = TINY | {"likelihood": "auto"}


@pytest.fixture
def rule(monkeypatch):
    """Fixes what the rule chooses, and lists what it was given."""

    def fix(family, components=1, cells="equal", ends=False):
        seen = []

        def choose(tally, levels):
            seen.append((tally, levels))
            return Design(FAMILIES[family], components, levels, cells, ends)

        monkeypatch.setattr(choosing, "choose", choose)
        return seen

    return fix


def test_the_help_lists_the_papers_likelihoods_apart(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        main(["vae", "train", "--help"])
    assert "logistic-coupled. Kept for the paper's comparisons are bern" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, ("logistic", "sinh", True)),
        ({"decoder": lambda outputs: nn.Linear(2, 3 * outputs)}, ("logistic", "sinh", True)),
        ({"decoder": nn.Linear(2, 3)}, ("cb", "identity", True)),
        ({"max_logit": 9}, ("cb", "sinh", True)),
        ({"likelihood": "cb", "centre": False}, ("cb", "sinh", False)),
    ],
)
def test_auto_is_the_default_unless_only_a_cb_would_do(tmp_path, options, wanted):
    settings = train(X, tmp_path, **TINY, **options).vae.settings
    assert (settings.likelihood, settings.link, settings.centre) == wanted
    assert (settings.prior, settings.learning_rate) == ("mixture", 0.004)


def test_a_zero_among_the_held_out_items_gives_the_beta_its_masses(tmp_path):
    x = np.random.default_rng(0).beta(5, 5e4, (40, 3))
    x[-1, 0] = 0
    run = train(Dataset(load_data(x[:30]).train, load_data(x[30:]).train), tmp_path, **TINY)
    assert (run.vae.settings.likelihood, run.vae.settings.ends) == ("beta", True)
    assert np.isfinite(run.metrics["elbo"])


def test_the_choice_is_said_stored_and_resumed(tmp_path, capsys, rule):
    rule("logistic", 2, ends=True)
    run = train(WITH_ZEROS, tmp_path, **AUTO | {"progress": True})
    said = "auto chose --likelihood logistic-mixture --components 2 --ends."
    assert said in capsys.readouterr().err
    stored = json.loads((tmp_path / "settings.json").read_text())["settings"]
    wanted = {"likelihood": "logistic-mixture", "components": 2, "cells": "equal", "ends": True}
    assert wanted.items() <= stored.items()
    rule("cb", 3)  # as a later release might
    assert train(WITH_ZEROS, tmp_path, resume=True, **AUTO).metrics == run.metrics
    with pytest.raises(ValueError, match="started with ends=True"):
        train(WITH_ZEROS, tmp_path, resume=True, ends=False, **AUTO)


def test_a_run_that_named_its_likelihood_is_not_resumed_as_auto(tmp_path):
    train(X, tmp_path, likelihood="cb", **TINY)
    with pytest.raises(ValueError, match="started with likelihood=cb"):
        train(X, tmp_path, resume=True, **AUTO)


def test_the_rule_sees_the_training_part_as_it_will_be_scored(tmp_path, rule):
    seen, pixels = rule("logistic"), (255 * WITH_ZEROS).astype(np.uint8)
    data = Dataset(load_data(pixels[:30]).train, load_data(pixels[30:]).train)
    train(data, tmp_path / "levels", **AUTO)
    train(data, tmp_path / "clipped", clip_data=0.01, **AUTO)
    (tally, levels), (clipped, no_levels) = seen
    assert (levels, no_levels) == (256, 0)
    np.testing.assert_array_equal(tally.zeros, (pixels[:30] == 0).sum(axis=0))
    assert clipped.boundary_fraction == 0


def test_levels_that_were_not_given_are_pointed_out(tmp_path, capsys):
    train(np.round(X * 16) / 16, tmp_path, **AUTO | {"progress": True})
    assert "which --levels 17 would score" in capsys.readouterr().err


def test_given_options_win_or_are_refused(rule):
    def chosen(levels, **given):
        return tuple(choosing.chosen_settings(Tally.of(X), levels, given).values())

    rule("cb", 3, "learned")
    assert chosen(256, max_logit=9.0) == ("cb-mixture", 3, "learned", False)
    assert chosen(256, components=1, cells="equal", ends=True) == ("cb-binned", 1, "equal", True)
    rule("logistic", ends=True)
    assert chosen(0) == ("logistic", 1, "equal", True)
    assert chosen(0, components=3, ends=False) == ("logistic-mixture", 3, "equal", False)
    with pytest.raises(ValueError, match="Learned bins need data that lies on levels"):
        chosen(0, cells="learned")
    for given in ({"max_logit": 9.0}, {"link": "sinh"}):
        with pytest.raises(ValueError, match="auto chooses logistic, which has no logits"):
            chosen(0, **given)


@pytest.mark.parametrize("option", [{"cells": "learned"}, {"components": 4}, {"ends": False}])
def test_an_option_that_the_likelihood_does_not_act_on_is_told(tmp_path, option):
    with pytest.warns(FitWarning, match="has no effect on cb-inflated"):
        train(X, tmp_path, likelihood="cb-inflated", **option, **TINY)


def test_what_cannot_be_had_names_the_remedy():
    with pytest.raises(ValueError, match=r"train\(data, out\)"):
        VAE(3, likelihood="auto")
    with pytest.raises(ValueError, match="paper's comparisons, so it takes no --ends"):
        Settings(likelihood="gaussian", ends=True)
    with pytest.raises(ValueError, match=r"components must lie in \[2, 32\]"):
        Settings(likelihood="cb-mixture", components=1)


def test_an_own_decoder_is_made_for_the_choice_or_told_of_it(tmp_path, rule):
    rule("logistic", ends=True)
    with pytest.raises(ValueError, match=r"chose --likelihood logistic --ends.*4 for each.*functi"):
        train(WITH_ZEROS, tmp_path, decoder=nn.Linear(2, 3), **AUTO)
    run = train(WITH_ZEROS, tmp_path, decoder=lambda outputs: nn.Linear(2, 3 * outputs), **AUTO)
    assert run.vae.decoder.out_features == 12
    with pytest.raises(ValueError, match="must be a torch module"):
        VAE(3, decoder=lambda outputs: outputs)


@pytest.mark.parametrize("name", ["cobin", "beta", "cb-mixture"])
def test_the_boundaries_start_at_their_proportions(tmp_path, name):
    run = train(WITH_ZEROS, tmp_path, likelihood=name, ends=True, learning_rate=1e-9, **TINY)
    likelihood, start = run.vae.likelihood, run.vae.decoder.bias.detach()[None]
    zeros = likelihood.distribution(start).log_prob(0.0).exp()[0].detach()
    np.testing.assert_allclose(zeros, (WITH_ZEROS == 0).mean(axis=0), atol=0.04)
    np.testing.assert_allclose(likelihood.mean(start)[0].detach(), WITH_ZEROS.mean(0), atol=0.04)


def test_an_item_that_cannot_be_scored_gets_minus_infinity(tmp_path):
    scores = train(X, tmp_path, likelihood="cobin", **TINY).score(WITH_ZEROS, draws=1).elbo
    np.testing.assert_array_equal(scores == -np.inf, (WITH_ZEROS == 0).any(axis=1))


@pytest.mark.slow
def test_a_few_zeros_leave_a_tables_intervals_narrow(tmp_path):
    def cover_and_width(whole, out):
        recipe = {"epochs": 200, "hidden_dim": 128, "holdout": 0.02, "progress": False}
        x = np.where(gaps, np.nan, whole)
        _, lower, upper = map(np.array, train(x, out, likelihood="auto", **recipe).impute(x))
        return ((lower <= whole) & (whole <= upper))[gaps].mean(), (upper - lower)[gaps].mean()

    table = minmax_scale(load_breast_cancer().data, (0.01, 0.99)).astype(np.float32)
    gaps = np.random.default_rng(0).random(table.shape) < 0.1
    zeroed = np.where(np.random.default_rng(1).random(table.shape) < 0.02, 0, table)
    _, plain_width = cover_and_width(table, tmp_path / "plain")
    cover, width = cover_and_width(zeroed, tmp_path / "zeroed")
    assert width <= 1.5 * plain_width
    assert cover == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_with_no_options_a_tables_gaps_get_narrow_intervals(tmp_path):
    table = minmax_scale(load_breast_cancer().data, (0.01, 0.99))
    gaps = np.random.default_rng(0).random(table.shape) < 0.1
    x = np.where(gaps, np.nan, table)
    filled, lower, upper = map(np.array, train(x, tmp_path, progress=False).impute(x))
    assert np.mean((filled - table)[gaps] ** 2) ** 0.5 < 0.085
    assert (upper - lower)[gaps].mean() < 0.25
    assert 0.85 < ((lower <= table) & (table <= upper))[gaps].mean() < 0.95


def test_tiny_proportions_get_a_beta(tmp_path):
    x = np.random.default_rng(0).beta(5, 5e4, (40, 3))
    assert train(x, tmp_path / "a", likelihood="auto", **TINY).vae.settings.likelihood == "beta"
    with pytest.raises(ValueError, match="does not mix"):
        train(x, tmp_path / "b", likelihood="auto", components=2, **TINY)


def test_a_named_likelihood_does_not_inherit_what_auto_chose(tmp_path):
    x = np.where(X < 0.15, 0, X)
    first = train(x, tmp_path / "first", likelihood="auto", **TINY)
    second = train(x, tmp_path / "second", init_from=first.path, likelihood="cb", progress=False)
    assert (first.vae.settings.ends, second.vae.settings.ends) == (True, False)
