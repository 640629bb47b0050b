"""The pairs of λ, used from a copy of their file."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from cb_models.bayes import fit_lambda, summarised

from ...support import joint_densities, shared
from ..pairs import cb_draws, cb_log_prob, cb_mean, copied, private_imports, user  # noqa: F401

# ruff: noqa: F811
X = cb_draws(np.full(60, -12.0), np.random.default_rng(0))
GRID = np.linspace(-60, 60, 2400)
GROUPS = np.arange(120, dtype=np.int8) % 4
GROUP_LOGITS = np.array([-12.0, -4, 1, 6])
GROUPED = cb_draws(GROUP_LOGITS[GROUPS], np.random.default_rng(1))
PRIORS = {
    "normal": (lambda u: u.dist.Normal(-4.0, 2.0), stats.norm(-4, 2).logpdf),
    "bounded": (lambda u: u.dist.Uniform(-30.0, -2.0), stats.uniform(-30, 28).logpdf),
    "conjugate": (lambda u: u.ours.LogitCBeta(1.0, 1.0, 0.0), stats.logistic.logpdf),
}


@pytest.fixture
def mine(backend, tmp_path):
    return copied(f"cb_models.bayes.{backend}", tmp_path)


def exact_moments(log_prior):
    weights = softmax(log_prior(GRID) + cb_log_prob(GRID, X[:, None]).sum(axis=0))
    mean = weights @ GRID
    return mean, (weights @ (GRID - mean) ** 2) ** 0.5


def test_only_public_names_are_imported(backend):
    assert private_imports(f"cb_models.bayes.{backend}") == []


def test_each_row_is_a_continuous_bernoulli(user, mine):
    prior, x = user.dist.Normal(0.0, 5.0), user.array(GROUPED)
    site, log_probs = user.site(mine.model, {"logits": -3.0}, x, prior)
    assert isinstance(getattr(site, "base_dist", site), user.ours.ContinuousBernoulli)
    np.testing.assert_allclose(log_probs, cb_log_prob(-3.0, GROUPED), atol=1e-5)
    at = {"logits": GROUP_LOGITS}
    site, log_probs = user.site(mine.grouped_model, at, x, prior, groups=user.array(GROUPS))
    assert isinstance(site, user.ours.ContinuousBernoulli)
    np.testing.assert_allclose(log_probs, cb_log_prob(GROUP_LOGITS[GROUPS], GROUPED), atol=1e-5)


def test_pyros_pairs_take_a_prior_from_torch():
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    from cb_models.bayes import pyro as pairs

    def losses(library):
        pyro.clear_param_store()
        pyro.set_rng_seed(0)
        loss, x = pyro.infer.Trace_ELBO().loss, torch.tensor(GROUPED)
        prior = library.distributions.Normal(x.new_zeros(()), 5.0)
        grouped = loss(pairs.grouped_model, pairs.grouped_guide, x, prior, groups=GROUPS)
        return grouped, loss(pairs.model, pairs.guide, x.reshape(-1, 4), prior)

    assert losses(torch) == pytest.approx(losses(pyro))


def test_the_models_generate(user, mine):
    prior = user.dist.Normal(user.array([-5.0, 8.0]), 0.01)
    x = user.predictive(mine.model, 50)(None, prior, size=100)["x"]
    assert x.shape == (50, 100, 2)
    np.testing.assert_allclose(x.mean(axis=(0, 1)), cb_mean(np.array([-5.0, 8])), atol=0.01)
    groups = user.array(np.arange(2000) % 2)
    drawn = user.predictive(mine.grouped_model, 5)(None, user.dist.Normal(0.0, 1.0), groups=groups)
    means = drawn["x"].reshape(5, -1, 2).mean(axis=1)
    np.testing.assert_allclose(means, cb_mean(drawn["logits"].astype(float)), atol=0.04)


def test_a_call_with_means_and_counts_fails(user, mine):
    arguments = user.array([0.2, 0.4]), user.array([3.0, 5.0]), user.dist.Normal(0.0, 1.0)
    for program in mine.grouped_model, mine.grouped_guide:
        with pytest.raises(TypeError, match="positional"):
            program(*arguments)


def test_the_graph_is_that_of_the_model(user, mine):
    """`render_model` draws these relations."""
    relations = import_module(f"{user.backend}.infer.inspect").get_model_relations
    arguments = user.array(GROUPED), user.dist.Normal(0.0, 5.0)
    assert relations(mine.model, arguments)["sample_sample"]["x"] == ["logits"]
    found = relations(mine.grouped_model, arguments, {"groups": GROUPS})
    assert found["sample_sample"]["x"] == ["logits"]
    assert set(found["sample_sample"]["logits"]) == {"population_logits", "strength"}
    assert found["plate_sample"] == {"groups": ["logits"], "rows": ["x"]}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*PRIORS, "automatic"])
def test_svi_finds_the_posterior_under_any_prior(user, mine, kind):
    make, log_prior = PRIORS.get(kind, PRIORS["normal"])
    guide = user.autoguide.AutoNormal(mine.model) if kind == "automatic" else mine.guide
    predict = user.svi(mine.model, guide, user.array(X), make(user), steps=800)
    drawn, (mean, sd) = predict(None, make(user), size=7), exact_moments(log_prior)
    assert drawn["logits"].mean() == pytest.approx(mean, abs=0.4 * sd)
    assert drawn["logits"].std() == pytest.approx(sd, rel=0.3)
    assert drawn["x"].shape == (500, 7)


RARE = cb_draws(np.full(400, -200.0), np.random.default_rng(2))
AT_ODDS = {
    "narrow": (lambda u: u.dist.Normal(2.0, 0.3), stats.norm(2, 0.3).logpdf),
    "heavy": (lambda u: u.dist.StudentT(3.0, 0.0, 1.0), stats.t(3).logpdf),
    "bounded": (lambda u: u.dist.Uniform(-5.5, -5.0), stats.uniform(-5.5, 0.5).logpdf),
    "positive": (lambda u: u.dist.LogNormal(0.0, 1.0), stats.lognorm(1).logpdf),
    "conjugate": (
        lambda u: u.ours.LogitCBeta(30.0, 10.0, 5.0),
        lambda logits: 25 * logits - 35 * np.logaddexp(0, logits) + 5 * cb_log_prob(logits, 1),
    ),
}


@pytest.mark.slow_to_compile
@pytest.mark.parametrize("kind", AT_ODDS)
def test_the_guide_starts_at_the_posterior_under_a_prior_at_odds_with_the_data(user, mine, kind):
    """From the data's own logit, a small learning rate would need thousands of steps."""
    make, log_prior = AT_ODDS[kind]
    grid, weights = np.sinh(np.linspace(-7, 2, 200_000)), np.where(RARE < 0.005, 2.0, 0.5)
    mean, count = np.average(RARE, weights=weights), weights.sum()
    posterior = softmax(log_prior(grid) + count * cb_log_prob(grid, mean) + np.log1p(grid**2) / 2)
    quartiles = grid[np.searchsorted(posterior.cumsum(), [0.25, 0.5, 0.75])]
    arguments = user.array(RARE), make(user), user.array(weights)
    drawn = user.predictive(mine.guide, 2000, parallel=True)(*arguments)["logits"]
    found = np.quantile(drawn, [0.25, 0.5, 0.75])
    # Against a bound the posterior is exponential, whose median a log-normal misses by 0.12 IQR.
    np.testing.assert_allclose(found, quartiles, rtol=0, atol=0.2 * np.ptp(quartiles))


def test_a_prior_that_is_not_of_the_logit_is_refused(user, mine):
    x, groups = user.array(GROUPED), user.array(GROUPS)
    programs = [mine.model, mine.guide]
    programs += [partial(one, groups=groups) for one in (mine.grouped_model, mine.grouped_guide)]
    for prior in user.dist.Beta(2.0, 2.0), user.ours.CBeta(2.0, 2.0, 0.0), user.dist.Uniform(0, 1):
        for program in programs:
            with pytest.raises(ValueError, match=r"not of λ.*pass LogitCBeta"):
                program(x, prior)
        with pytest.raises(ValueError, match="not of λ"):
            import_module(f"cb_models.mixture.{user.backend}").Mixture([1.0], [[0.0]], prior)
    with pytest.raises(TypeError, match=r"such as a LogitCBeta, not \(1, 1, 0\)"):
        mine.model(x, (1, 1, 0))


@pytest.mark.slow
def test_a_table_takes_a_joint_prior(user, mine):
    """The prior ties the second column to the first, whatever its own values say."""
    covariance = 100 * np.array([[1, 0.9999], [0.9999, 1]])
    prior = user.dist.MultivariateNormal(user.array([0.0, 0.0]), user.array(covariance))
    x = user.array(np.column_stack([X, X * 1.5]))
    logits = user.svi(mine.model, mine.guide, x, prior, steps=800)(None, prior)["logits"]
    np.testing.assert_allclose(cb_mean(logits.mean(axis=0)), 1.25 * X.mean(), rtol=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_nuts_gives_arviz_a_likelihood_for_each_row(user, mine):
    make, log_prior = PRIORS["normal"]
    idata, (mean, sd) = user.nuts(mine.model, user.array(X), make(user)), exact_moments(log_prior)
    logits = idata.posterior["logits"].values
    assert logits.mean() == pytest.approx(mean, abs=0.4 * sd)
    np.testing.assert_allclose(
        idata.log_likelihood["x"], cb_log_prob(logits[..., None], X), 0, 1e-5
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_table_has_one_likelihood_for_each_row(user, mine):
    x = GROUPED.reshape(-1, 4)
    idata = user.nuts(mine.model, user.array(x), user.dist.Normal(0.0, 10.0), draws=20)
    logits = idata.posterior["logits"].values.astype(float)
    exact = cb_log_prob(logits[..., None, :], x).sum(axis=-1)
    np.testing.assert_allclose(idata.log_likelihood["x"], exact, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["own", "automatic"])
def test_svi_finds_the_groups_under_other_priors(user, tmp_path, kind):
    mine = copied(f"cb_models.bayes.{user.backend}", tmp_path, (", 3.0))", ", 1.0))"))
    model, prior = mine.grouped_model, user.dist.Normal(0.0, 5.0)
    guide = mine.grouped_guide if kind == "own" else user.autoguide.AutoNormal(model)
    options = {"groups": user.array(GROUPS), "num_groups": 5}  # the last is empty
    drawn = user.svi(model, guide, user.array(GROUPED), prior, **options)(None, prior, **options)
    logits = drawn["logits"][:, :4]
    assert (abs(logits.mean(axis=0) - GROUP_LOGITS) < 3 * logits.std(axis=0)).all()
    assert (logits.std(axis=0) < 1 + abs(GROUP_LOGITS) / 5).all()
    means = [drawn["x"].reshape(-1, 4).mean(axis=0), GROUPED.reshape(-1, 4).mean(axis=0)]
    np.testing.assert_allclose(*means, atol=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_loo_on_fusarium_is_over_its_rows(user, mine):
    import arviz

    table = pd.read_csv(shared("data/proportions/fusarium.csv"))
    x, groups = user.array(table["y"]), user.array(pd.factorize(table["gen"], sort=True)[0])
    prior = user.ours.LogitCBeta(0.01, 0.01, 0.0)
    idata = user.nuts(mine.grouped_model, x, prior, groups=groups)
    exact = arviz.loo(fit_lambda(table["y"], groups=table["gen"], dispersion=1), pointwise=True)
    loo = arviz.loo(idata, pointwise=True)
    assert loo.pareto_k.size == 204
    assert elpd(loo) == pytest.approx(elpd(exact), abs=2)
    assert elpd(loo) == pytest.approx(267.9, abs=2)

    samples = {name: user.array(value[0]) for name, value in idata.posterior.items()}
    predict = user.predictive(mine.grouped_model, None, posterior_samples=samples)
    means = pd.DataFrame(predict(None, prior, groups=groups)["x"].T).groupby(table["gen"]).mean()
    assert means.loc["Arina"].std() == pytest.approx(0.021, rel=0.2)


def elpd(loo):
    return loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo  # ArviZ 1 renamed it


def test_the_summarised_forms_have_the_pairs_joint_density():
    """`fit_lambda` weights a column's mean, and integrates the groups' logits out."""
    means, counts = GROUPED.reshape(-1, 4).mean(axis=0), np.full(4, 30.0)
    at = {"population_logits": -1.0, "strength": 7.0}

    def density(bind, at):
        def with_prior(module, engine):
            prior = engine.logit_prior(np.array([0.5, 2, 1]))
            return bind(module, engine.array, prior)

        return np.array(joint_densities("cb_models.bayes", with_prior, at))

    def collapsed(module, array, prior):
        ppl = import_module(module.__name__.rpartition(".")[2])
        return partial(summarised.collapsed_model, ppl, array(means), array(counts), prior, 1.0)

    def grouped(module, array, prior):
        return partial(module.grouped_model, array(GROUPED), prior, groups=array(GROUPS))

    # By Bayes' rule, the evidence is the joint density over the posterior, here by quadrature.
    totals, sizes = 7 * cb_mean(-1.0) + counts * means, 7 + counts
    kernel = sizes * cb_log_prob(GRID[:, None], totals / sizes)
    log_normalizers = logsumexp(kernel, axis=0) + np.log(GRID[1] - GRID[0])
    posterior = (sizes * cb_log_prob(GROUP_LOGITS, totals / sizes) - log_normalizers).sum()
    joint = density(grouped, at | {"logits": GROUP_LOGITS})
    np.testing.assert_allclose(density(collapsed, at), joint - posterior, rtol=1e-7)

    def plain(x, weights):
        return lambda module, array, prior: partial(module.model, array(x), prior, weights)

    rows = density(plain(X, 1.0), {"logits": -9.0})
    weighted = density(plain(X.mean(keepdims=True), 60.0), {"logits": -9.0})
    np.testing.assert_allclose([*weighted, rows[1]], rows[0], rtol=1e-9)


def test_a_missing_label_is_no_group(user, mine):
    generate = user.predictive(mine.grouped_model, draws=1)
    with pytest.raises(ValueError, match="missing label"):
        generate(None, user.dist.Normal(0.0, 1.0), groups=user.array(GROUPS - 1))
