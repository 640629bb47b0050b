"""A guide with normalising flows, against the plain normal one."""

import pandas as pd

from .findings import NAMES, Claim, Estimate, Findings, Section, paired
from .presets import Preset
from .trials import Trial

_GUIDES = {"normal guide": 0, "four autoregressive flows": 4}


def trials(preset: Preset) -> list[Trial]:
    return [
        Trial(name, seed, flows=flows)
        for seed in range(preset.seeds)
        for flows in _GUIDES.values()
        for name in ("cb", "bernoulli")
    ]


def report(findings: Findings) -> Section:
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
