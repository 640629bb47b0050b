"""Figure 6: how far EM's fit lies from the true mixture, for each of three objectives."""

import numpy as np
import pandas as pd
from scipy.special import logit

from ..mixture import CBMixture, em
from ..mixture.estimator import COMPARISONS
from ..mixture.families import FAMILIES
from ..support.files import read_json, write_json
from ..support.messages import as_trials, progress_bar
from ..support.plotting import panels
from .findings import NAMES, Claim, Estimate, Findings, Section, verdict

_COLUMNS = 50
"""The paper's mixtures have so many dimensions."""
_TEST_ROWS = 20_000
LIKELIHOODS = ("cb", *COMPARISONS)


def _divergences(components: int, rows: int, repeat: int) -> dict[str, float]:
    """Estimate KL(true ‖ fitted) on fresh draws from the truth."""
    rng = np.random.default_rng([components, repeat])
    cb = FAMILIES["cb"]
    logits = logit(rng.random((components, _COLUMNS)))
    truth = em.State(np.full(components, 1 / components), {"logits": logits})
    x, _ = em.sample_rows(cb, truth, rows, rng)
    fresh, _ = em.sample_rows(cb, truth, _TEST_ROWS, rng)
    best = cb.log_prob(fresh, *truth).mean()

    def fitted(likelihood: str) -> CBMixture:
        mixture = CBMixture(
            components, n_init=3, random_state=repeat, likelihood=likelihood, progress=False
        )
        return mixture.fit(x)

    # The Bernoulli objective merges components and empties others: that is the finding.
    with as_trials():
        return {name: best - fitted(name).score(fresh) for name in LIKELIHOODS}


def _stored(findings: Findings, components: int) -> pd.DataFrame:
    """Give each repeat's divergences, which are computed once and kept."""
    rows = findings.preset.em_rows
    repeats = findings.preset.em_repeats
    path = findings.out / "trials" / f"em_k{components}_n{rows}_repeats{repeats}.json"
    if not path.exists():
        write_json(path, {"kl": [_divergences(components, rows, i) for i in range(repeats)]})
    return pd.DataFrame(read_json(path)["kl"])


def report(findings: Findings) -> Section:
    counts = range(1, findings.preset.em_components + 1)
    kl = {k: _stored(findings, k) for k in progress_bar(counts, "Figure 6")}
    by_count = {k: {NAMES[name]: Estimate.of(kl[k][name]) for name in LIKELIHOODS} for k in kl}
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
    for name in LIKELIHOODS[1:]:
        gaps = [Estimate.of(kl[k][name] - kl[k]["cb"]) for k in counts[1:]]
        least = min(gaps, key=lambda gap: gap.mean - 2 * gap.error)
        text = f"{NAMES[name]} is worse than the CB from K = 2"
        claims.append(Claim(text, "yes", f"least clearly by {least}", least.above()))
    text = (
        f"KL(true ‖ fitted) in {_COLUMNS} dimensions, from {findings.preset.em_rows:,} rows, with "
        f"three starts of EM and {findings.preset.em_repeats} repeats."
    )
    return Section("Figure 6", text, figure, table.rename_axis("K"), claims)
