"""The paper's figures and tables: the trials that each needs, and its section of the report."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from cb_ppl import core
from cb_ppl.core.numerics import logit

from ..data import warp
from ..mixture import CBMixture, em
from ..mixture.estimator import COMPARISONS
from ..mixture.families import FAMILIES
from ..support.files import read_json, write_json
from ..support.messages import as_trials, progress_bar
from ..support.plotting import draw_items, panels
from .findings import NAMES, Claim, Estimate, Findings, Section, paired, verdict
from .trials import MEASURES, SHOWN, Preset, Trial, dataset

_POSTER_ELBOS = {"cb": 1470, "bernoulli-corrected": 1416, "bernoulli": 1139}
"""The published ELBOs on MNIST at γ = 0, from the authors' poster."""
_TABLE_1 = pd.DataFrame.from_dict(
    {
        "cb": (1007, 1.15, 2.31, 0.43),
        "bernoulli-corrected": (916, 1.49, 4.55, 0.42),
        "bernoulli": (475, 1.41, 1.39, 0.42),
        "gaussian": (1891, 1.86, 3.04, 0.42),
        "gaussian-unnormalised": (-42411, 1.24, 1.00, 0.1),
        "beta": (3121, 2.98, 4.07, 0.47),
        "beta-unnormalised": (-38913, 1.39, 1.00, 0.1),
    },
    orient="index",
    columns=["elbo", "inception_samples", "inception_parameters", "knn_accuracy"],
)
"""The published results on CIFAR-10."""

_SAMPLED = "cb", "bernoulli", "gaussian"
_PLOTTED = "elbo", "inception_parameters", "inception_samples", "knn_accuracy"
_PAIRS = ("gaussian", "gaussian-unnormalised"), ("beta", "beta-unnormalised")
_GUIDES = {"normal guide": 0, "four autoregressive flows": 4}
_CLIPS = {
    "CB with the paper's clip": ("cb", True),
    "torch's CB": ("torch-cb", False),
    "exact CB": ("cb", False),
    "Beta": ("beta", True),  # it has no logit to clip, and so reuses Figure 5's trial
}
"""For each row beyond the paper, its likelihood and whether its logits are clipped."""
_EM_OBJECTIVES = "cb", *COMPARISONS
_EM_COLUMNS = 50
"""The dimension of the paper's mixtures."""
_EM_TEST_ROWS = 20_000


def _figure1(findings: Findings) -> Section:
    """The normalising constant, the density and the mean."""
    probs = np.arange(1, 1000) / 1000
    x = np.linspace(0, 1, 200)
    log_c = core.log_normalizing_constant(logit(probs))
    mean = core.mean(logit(probs))
    figure, (left, middle, right) = panels(1, 3, size=(3.2, 2.6))
    left.plot(probs, log_c)
    left.set(xlabel="λ", title="log C(λ)")
    for one in (0.1, 0.3, 0.5, 0.7, 0.9):
        middle.plot(x, np.exp(core.log_prob(logit(one), x)), label=f"λ = {one}")
    middle.set(xlabel="x", title="density")
    middle.legend(frameon=False, fontsize=7, loc="upper center")
    right.plot(probs, mean)
    right.plot(probs, probs, ":", color="0.5")
    right.set(xlabel="λ", title="mean μ(λ)")

    least = np.exp(log_c.min())
    at = probs[log_c.argmin()]
    holds = verdict(np.isclose(least, 2) and at == 0.5)
    claim = Claim("The minimum of C(λ)", "2 at λ = 0.5", f"{least:g} at λ = {at:g}", holds)
    return Section("Figure 1", "The distribution itself.", figure, claims=[claim])


def _figure2(findings: Findings) -> Section:
    """Samples from the CB, Bernoulli and Gaussian VAEs."""
    data = dataset(*findings.preset.data(colour=False), findings.data_dir).train.at_most(SHOWN)
    figure, axes = panels(1, 4, size=(2.3, 2.5))
    draw_items(axes[0], data.read().reshape(-1, *data.shape), columns=6)
    axes[0].set_title("data")
    grey: dict[str, dict[int, float]] = {name: {} for name in _SAMPLED}
    for trial in _grid(findings.preset, _SAMPLED):
        panel = axes[1 + _SAMPLED.index(trial.likelihood)]
        panel.set_title(NAMES[trial.likelihood])
        path = trial.folder(findings.out) / "parameters.npy"
        if path.exists():
            images = np.load(path)
            grey[trial.likelihood][trial.seed] = np.mean((images > 0.1) & (images < 0.9))
            if trial.seed == 0:
                draw_items(panel, images, columns=6)

    claims = []
    for other in _SAMPLED[1:]:
        gap = Estimate.of(pd.Series(grey[other]) - pd.Series(grey["cb"]))
        text = f"CB samples are sharper than {NAMES[other]} ones"
        claims.append(
            Claim(text, "by eye", f"proportion of grey pixels lower by {gap}", gap.above())
        )
    text = "The decoder's parameter for draws of z. A pixel between 0.1 and 0.9 counts as grey."
    return Section("Figure 2", text, figure, claims=claims)


def _figure3(findings: Findings) -> Section:
    """The warp f_γ."""
    figure, (panel,) = panels(size=(4.4, 2.8))
    x = np.linspace(0, 1, 500)
    for gamma in (-0.5, -0.25, 0.0, 0.25, 0.5):
        panel.plot(x, warp(x, gamma), label=f"γ = {gamma:g}")
    panel.set(xlabel="x", ylabel="warped x")
    figure.legend(frameon=False, loc="outside right center")
    return Section("Figure 3", "The warp, from binary data to constant data.", figure)


def _figure4(findings: Findings) -> Section:
    """The CB against the Bernoulli loss, on warped data."""
    warps = findings.preset.warps
    figure, axes = panels(1, 4, size=(2.8, 2.9))
    for panel, measure in zip(axes, _PLOTTED, strict=True):
        for name in _POSTER_ELBOS:
            findings.curve(panel, measure, name, "warp", warps)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)

    claims = []
    for name, published in _POSTER_ELBOS.items():
        ours = findings.estimate("elbo", name)
        close = ours.near(published, 0.03)
        claims.append(
            Claim(f"{NAMES[name]} ELBO at γ = 0, to 3%", str(published), str(ours), close)
        )
    cb = findings.estimate("elbo", "cb", long=True)
    gap = Estimate.of(findings.gap("elbo", "cb", "bernoulli"))
    reached = f"The CB ELBO passes the published one in {findings.preset.long_epochs} epochs"
    claims += [
        Claim(reached, str(_POSTER_ELBOS["cb"]), str(cb), cb.above(_POSTER_ELBOS["cb"])),
        Claim("CB gains 300 nats, to 20%", "about 300", str(gap), gap.near(300, 0.2)),
        findings.beats("elbo", "cb", "bernoulli-corrected", "by 54"),
        findings.beats("elbo", "bernoulli-corrected", "bernoulli", "by 277"),
        findings.beats("elbo", "cb", "bernoulli-corrected", warp=warps),
        findings.beats("log_likelihood", "cb", "bernoulli-corrected", warp=warps),
        *(findings.beats(m, "cb", "bernoulli", warp=warps) for m in ("log_likelihood", *_PLOTTED)),
    ]
    text = "Each γ gives a different data set, so compare the curves at one γ, and not across γ."
    return Section("Figure 4", text, figure, claims=claims)


def _figure5(findings: Findings) -> Section:
    """Gaussian and beta likelihoods, with and without their normalising constants."""
    warps = findings.preset.warps
    figure, axes = panels(2, 4, size=(2.8, 2.6))
    claims = []
    for row, pair in zip(axes.reshape(2, -1), _PAIRS, strict=True):
        for panel, measure in zip(row, _PLOTTED, strict=True):
            for name in pair:
                findings.curve(panel, measure, name, "warp", warps)
            claims.append(findings.beats(measure, *pair, warp=warps))
        row[0].legend(frameon=False, fontsize=7)
    claims += [
        findings.beats("elbo", "beta", "cb"),
        findings.beats("elbo", "beta", "gaussian"),
    ]
    for measure in ("inception_parameters", "inception_samples"):
        claims += [findings.beats(measure, "cb", other) for other in ("beta", "gaussian")]
    text = (
        "A negative γ makes exact 0s and 1s. There the beta's data is clipped to "
        "[1e-4, 1 − 1e-4], as in the paper, and the Gaussian's likelihood is unbounded. "
        "Claims that name no γ are at γ = 0."
    )
    return Section("Figure 5", text, figure, claims=claims)


def _table1(findings: Findings) -> Section:
    """Colour images, with the convolutional networks."""
    table = pd.DataFrame(
        {
            MEASURES[str(measure)]: {
                NAMES[name]: f"{findings.estimate(str(measure), name, colour=True)} ({value:g})"
                for name, value in zip(_TABLE_1.index, published, strict=True)
            }
            for measure, published in _TABLE_1.items()
        }
    )
    rivals = [("cb", "bernoulli"), *_PAIRS]
    comparisons = [("elbo", "cb", "bernoulli-corrected"), ("elbo", "beta", "gaussian")]
    for measure in ("elbo", "inception_parameters", "knn_accuracy"):
        comparisons += [(measure, *pair) for pair in rivals]
    claims = []
    for measure, first, second in comparisons:
        gap = _TABLE_1[measure][first] - _TABLE_1[measure][second]
        claims.append(findings.beats(measure, first, second, f"by {gap:.5g}", colour=True))
    text = "Our results, with the published CIFAR-10 figures in brackets."
    return Section("Table 1", text, table=table.rename_axis("likelihood"), claims=claims)


def _long(findings: Findings) -> Section:
    """Table 1 again, with one long trial for each of four likelihoods."""
    names = [name for name in _TABLE_1.index if "unnormalised" not in name]
    published = _TABLE_1.loc[names]

    def ours(measure: str) -> pd.Series:
        found = (findings.by_seed(measure, name, colour=True, long=True) for name in names)
        return pd.Series([seeds.mean() for seeds in found], names)

    elbo = ours("elbo")
    table = pd.DataFrame(
        {
            "ELBO": elbo.map("{:.0f}".format),
            "published": published.elbo,
            "ratio": (elbo / published.elbo).map("{:.0%}".format),
            "15-NN accuracy": ours("knn_accuracy").map("{:.2f}".format),
            "published accuracy": published.knn_accuracy,
        }
    )
    gap = elbo["cb"] - elbo["bernoulli-corrected"]
    holds = "unclear" if pd.isna(gap) else verdict(gap > 0)
    claim = Claim("ELBO: CB above Bernoulli with μ⁻¹, one seed", "by 91", f"by {gap:.0f}", holds)
    text = (
        f"One seed, for {findings.preset.long_colour_epochs} epochs in batches of 50. The networks "
        "and likelihoods are the paper's. Training starts more gently: with centred inputs, the "
        "decoder at the data's mean, an epoch of KL warm-up, a cosine schedule and gradients "
        "clipped by their norm."
    )
    table = table.rename(NAMES).rename_axis("likelihood")
    return Section("Table 1, trained longer", text, table=table, claims=[claim])


def _figure6(findings: Findings) -> Section:
    """How far EM's fit lies from the true mixture, for each of three objectives."""
    counts = range(1, findings.preset.em_components + 1)
    kl = {k: _stored_divergences(findings, k) for k in progress_bar(counts, "Figure 6")}
    by_count = {k: {NAMES[name]: Estimate.of(kl[k][name]) for name in _EM_OBJECTIVES} for k in kl}
    table = pd.DataFrame(by_count).T

    figure, (panel,) = panels(size=(4.8, 3.1))
    for name, estimates in table.items():
        means, errors, _ = zip(*estimates, strict=True)
        panel.errorbar(counts, means, errors, marker=".", capsize=2, label=name)
    panel.set(xlabel="components K", ylabel="KL(true ‖ fitted)", yscale="log")
    panel.legend(frameon=False)

    worst = max(table["CB"])
    same = (kl[1]["cb"] - kl[1]["bernoulli-corrected"]).abs().max()
    claims = [
        Claim(
            "EM with the CB: KL at most 0.04",
            "near 0",
            f"at most {worst}",
            verdict(worst.mean <= 0.04),
        ),
        Claim(
            "At K = 1, μ⁻¹ gives the CB's fit", "yes", f"within {same:.0e}", verdict(same < 1e-9)
        ),
    ]
    for name in _EM_OBJECTIVES[1:]:
        gaps = [Estimate.of(kl[k][name] - kl[k]["cb"]) for k in counts[1:]]
        least = min(gaps, key=lambda gap: gap.mean - 2 * gap.error)
        text = f"{NAMES[name]} is worse than the CB from K = 2"
        claims.append(Claim(text, "yes", f"by {least} where it is least clear", least.above()))
    text = (
        f"KL(true ‖ fitted) in {_EM_COLUMNS} dimensions, from {findings.preset.em_rows:,} rows, "
        f"with three starts of EM and {findings.preset.em_repeats} repeats."
    )
    return Section("Figure 6", text, figure, table.rename_axis("K"), claims)


def _stored_divergences(findings: Findings, components: int) -> pd.DataFrame:
    """Return each repeat's KL divergences, which are computed once and stored."""
    rows = findings.preset.em_rows
    repeats = findings.preset.em_repeats
    path = findings.out / "trials" / f"em_k{components}_n{rows}_repeats{repeats}.json"
    if not path.exists():
        write_json(path, {"kl": [_divergences(components, rows, i) for i in range(repeats)]})
    return pd.DataFrame(read_json(path)["kl"])


def _divergences(components: int, rows: int, repeat: int) -> dict[str, float]:
    """Estimate KL(true ‖ fitted) on fresh draws from the truth."""
    rng = np.random.default_rng([components, repeat])
    cb = FAMILIES["cb"]
    logits = scipy.special.logit(rng.random((components, _EM_COLUMNS)))
    truth = em.State(np.full(components, 1 / components), {"logits": logits})
    x, _ = em.sample_rows(cb, truth, rows, rng)
    fresh, _ = em.sample_rows(cb, truth, _EM_TEST_ROWS, rng)
    best = cb.log_prob(fresh, *truth).mean()

    def fitted(likelihood: str) -> CBMixture:
        mixture = CBMixture(
            components, n_init=3, random_state=repeat, likelihood=likelihood, progress=False
        )
        return mixture.fit(x)

    # The Bernoulli objective merges components and empties others: that is the finding.
    with as_trials():
        return {name: best - fitted(name).score(fresh) for name in _EM_OBJECTIVES}


def _beta(findings: Findings) -> Section:
    """The β-VAE sweep."""
    betas = findings.preset.betas
    measures = "elbo", "knn_accuracy"
    figure, axes = panels(1, 2, size=(3.4, 2.7))
    for panel, measure in zip(axes, measures, strict=True):
        for name in ("cb", "bernoulli-corrected", "bernoulli"):
            findings.curve(panel, measure, name, "beta", betas)
    axes[0].legend(frameon=False, fontsize=8)
    claims = [
        findings.beats("elbo", "cb", other, beta=betas)
        for other in ("bernoulli", "bernoulli-corrected")
    ]
    text = "Trained with the KL term weighted by β, and scored by the plain ELBO."
    return Section("The β sweep", text, figure, claims=claims)


def _flows(findings: Findings) -> Section:
    """A guide with normalising flows, against the plain normal one."""
    names = ("cb", "bernoulli-corrected", "bernoulli")
    table = pd.DataFrame(
        {
            guide: {NAMES[name]: findings.estimate("elbo", name, flows=flows) for name in names}
            for guide, flows in _GUIDES.items()
        }
    )
    plain, flowing = (findings.gap("elbo", "cb", "bernoulli", flows=n) for n in _GUIDES.values())
    growth = Estimate.of(paired(flowing, plain))
    claims = [
        findings.beats("elbo", "cb", "bernoulli", flows=4),
        Claim("The gap grows with flows", "yes", growth.margin, growth.above()),
    ]
    return Section("Flows", "Test ELBO at γ = 0.", table=table.rename_axis("ELBO"), claims=claims)


def _beyond(findings: Findings) -> Section:
    """What the paper's clip on λ hides."""
    columns = {}
    claims = []
    for colour, data in ((False, "grey"), (True, "colour")):
        for measure in ("elbo", "bits_per_dim", "knn_accuracy"):
            columns[f"{data}: {MEASURES[measure]}"] = {
                row: findings.estimate(measure, name, colour=colour, clipped=clipped)
                for row, (name, clipped) in _CLIPS.items()
            }
        elbo = {
            row: findings.by_seed("elbo", name, colour=colour, clipped=clipped)
            for row, (name, clipped) in _CLIPS.items()
        }
        for row in _CLIPS:
            if row != "exact CB":
                gap = Estimate.of(paired(elbo["exact CB"], elbo[row]))
                text = f"ELBO, {data} images: exact CB above {row}"
                claims.append(Claim(text, "not in the paper", gap.margin, gap.above()))
    text = (
        "The same networks, training and epochs, at γ = 0. torch's CB is scored as torch computes "
        "it, although past a logit of 15.9 that is not a density."
    )
    table = pd.DataFrame(columns).rename_axis("likelihood")
    return Section("Beyond the paper", text, table=table, claims=claims)


def _grid(preset: Preset, likelihoods: Iterable[str], **options: Iterable[Any]) -> list[Trial]:
    """Return a trial for each seed, each combination of the options, and each likelihood."""
    return [
        Trial(likelihood, seed, **dict(zip(options, values, strict=True)))
        for seed in range(preset.seeds)
        for values in product(*options.values())
        for likelihood in likelihoods
    ]


class Part(NamedTuple):
    section: Callable[[Findings], Section]
    trials: list[Trial]


def parts_of(preset: Preset) -> dict[str, Part]:
    """Return every part by its name, in the report's order."""
    rivals = "cb", "bernoulli"
    others = *_PAIRS[0], *_PAIRS[1]
    long_grey = _grid(preset, ["cb"], long=[True])
    long_colour = [Trial(name, 0, colour=True, long=True) for name in (*rivals, "gaussian", "beta")]
    beyond = [
        Trial(name, seed, colour=colour, clipped=clipped)
        for seed in range(preset.seeds)
        for colour in (False, True)
        for name, clipped in _CLIPS.values()
    ]
    return {
        "figure1": Part(_figure1, []),
        "figure2": Part(_figure2, _grid(preset, _SAMPLED)),
        "figure3": Part(_figure3, []),
        "figure4": Part(_figure4, long_grey + _grid(preset, rivals, warp=preset.warps)),
        "figure5": Part(_figure5, _grid(preset, ["cb", *others], warp=preset.warps)),
        "table1": Part(_table1, _grid(preset, [*rivals, *others], colour=[True])),
        "long": Part(_long, long_colour),
        "figure6": Part(_figure6, []),
        "beta": Part(_beta, _grid(preset, rivals, beta=preset.betas)),
        "flows": Part(_flows, _grid(preset, rivals, flows=_GUIDES.values())),
        "beyond": Part(_beyond, beyond),
    }
