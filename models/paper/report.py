"""The report, in Markdown."""

from pathlib import Path

import pandas as pd

from ..support.files import all_or_none, write_atomically, write_figure
from .findings import Findings, Section
from .presets import CLIP
from .trials import dataset


def _markdown(table: pd.DataFrame) -> str:
    cells = [[str(cell) for cell in row] for row in table.itertuples(index=False)]
    rows = [[str(name) for name in table], ["---"] * table.shape[1], *cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _scale(findings: Findings) -> str:
    """Describe the data and the effort behind the results."""
    preset = findings.preset
    results = findings.results
    if results.empty:
        return ""
    data = []
    for colour in sorted(set(results.colour)):
        source, sizes = preset.data(colour)
        train, test = dataset(source, sizes, findings.data_dir).parts
        kind = "Colour" if colour else "Grey"
        data.append(
            f"{kind} images: `{Path(source).name}`, "
            f"{len(train):,} to train and {len(test):,} to test."
        )
    return (
        f"{' '.join(data)} Each VAE trains for {preset.epochs} epochs in batches of "
        f"{preset.batch_size}, with {preset.seeds} seeds and {len(preset.warps)} values of γ. "
        f"The importance-weighted estimate uses {preset.weighted_items or 'all'} test images. "
        "The paper has ten seeds, batches of 50, and all of MNIST and CIFAR-10. "
        f"As there, logits are clipped to ±{CLIP} unless stated, and every model is scored by its "
        "normalised ELBO, in nats per image. Inception scores come from a classifier with one "
        "hidden layer, trained on the same data, so compare them only with each other. "
        f"Trials that diverged: {int(results.diverged.sum())}. "
        "[results.csv](paper/results.csv) has the figures of every trial."
    )


@all_or_none()
def write_report(findings: Findings, sections: dict[str, Section], command: str) -> Path:
    claims = pd.DataFrame(
        [(section.title, *claim) for section in sections.values() for claim in section.claims],
        columns=["Part", "Claim", "Published", "Ours", "Holds"],
    )
    counts = ", ".join(f"{count} {word}" for word, count in claims.Holds.value_counts().items())
    blocks = [
        "# The paper, reproduced",
        "Loaiza-Ganem and Cunningham, *The continuous Bernoulli: fixing a pervasive error in "
        f"variational autoencoders*, NeurIPS 2019, at the `{findings.preset.name}` preset:",
        f"    {command}",
        _scale(findings),
        f"**Trials not yet run: {findings.unfinished}.** A figure with no ± rests on one seed."
        if findings.unfinished
        else "",
        "## Claims",
        "± is the standard error over seeds or repeats. An ordering is judged only where the gap "
        f"exceeds two standard errors, a rough guide with few seeds. Verdicts: {counts or 'none'}.",
        _markdown(claims.replace({"Holds": {"no": "**no**"}})),
    ]
    (findings.out / "paper").mkdir(exist_ok=True)
    for name, section in sections.items():
        blocks += [f"## {section.title}", section.text]
        if section.figure is not None:
            write_figure(findings.out / "paper" / f"{name}.png", section.figure, dpi=80)
            blocks.append(f"![{section.title}](paper/{name}.png)")
        if section.table is not None:
            blocks.append(_markdown(section.table.reset_index()))
    write_atomically(findings.out / "paper" / "claims.csv", claims.to_csv(index=False).encode())
    if not findings.results.empty:
        results = findings.results.to_csv(index=False, float_format="%.6g")
        write_atomically(findings.out / "paper" / "results.csv", results.encode())
    path = findings.out / "report.md"
    write_atomically(path, ("\n\n".join(filter(None, blocks)) + "\n").encode())
    return path
