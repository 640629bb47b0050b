"""Table 1: colour images, with the convolutional networks."""

import pandas as pd

from .figure5 import PAIRS
from .findings import NAMES, Findings, Section
from .presets import Preset
from .trials import MEASURES, Trial

PUBLISHED = pd.DataFrame.from_dict(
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


def trials(preset: Preset) -> list[Trial]:
    names = ("cb", "bernoulli", *PAIRS[0], *PAIRS[1])
    return [Trial(name, seed, colour=True) for seed in range(preset.seeds) for name in names]


def report(findings: Findings) -> Section:
    table = pd.DataFrame(
        {
            MEASURES[str(measure)]: {
                NAMES[name]: f"{findings.estimate(str(measure), name, colour=True)} ({value:g})"
                for name, value in zip(PUBLISHED.index, published, strict=True)
            }
            for measure, published in PUBLISHED.items()
        }
    )
    rivals = [("cb", "bernoulli"), *PAIRS]
    comparisons = [("elbo", "cb", "bernoulli-corrected"), ("elbo", "beta", "gaussian")]
    for measure in ("elbo", "inception_parameters", "knn_accuracy"):
        comparisons += [(measure, *pair) for pair in rivals]
    claims = []
    for measure, first, second in comparisons:
        gap = PUBLISHED[measure][first] - PUBLISHED[measure][second]
        claims.append(findings.beats(measure, first, second, f"by {gap:.5g}", colour=True))
    text = "Ours, with the published CIFAR-10 figure in brackets."
    return Section("Table 1", text, table=table.rename_axis("likelihood"), claims=claims)
