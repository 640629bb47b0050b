"""`reproduce`, which runs the missing trials and writes the report in Markdown."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from cb_ppl._extras import require

from ..support.choices import MOST_PROCESSES, check_count
from ..support.files import all_or_none, user_path, write_atomically, write_figure
from ..support.messages import one_of, progress_bar
from .findings import Findings, Section
from .sections import parts_of
from .trials import CLIP, MEASURES, PRESETS, Preset, Trial, dataset


def reproduce(
    out: str | Path,
    parts: Sequence[str] = (),
    preset: str = "laptop",
    *,
    data_dir: str | Path | None = None,
    cifar_dir: str | Path | None = None,
    jobs: int = 1,
    report_only: bool = False,
) -> Path:
    """Run the paper's experiments, and return the path of the report.

    Each finished trial is stored in `out`, so a second call resumes where the first stopped.

    Args:
        parts: `figure1` to `figure6` (also `em`), `table1`, `long`, `beta`, `flows`,
            `beyond`; or all.
        preset: `smoke`, `laptop` or `full`.
        data_dir: where MNIST and CIFAR-10 are kept.
        cifar_dir: a folder of `train*.npz` and `test*.npz` to use in CIFAR-10's place.
        jobs: how many trials run at once.
        report_only: train nothing, and report on the trials that have finished.

    >>> reproduce("runs/paper", ["figure1"], preset="smoke").name
    'report.md'
    """
    one_of("preset", preset, PRESETS)
    check_count("jobs", jobs, 1, MOST_PROCESSES)
    colour_data = user_path(cifar_dir) if cifar_dir else PRESETS[preset].colour
    scale = replace(PRESETS[preset], colour=str(colour_data))
    known = parts_of(scale)
    names = ["figure6" if part.lower() == "em" else part.lower() for part in parts]
    for name in names:
        one_of("A part", name, [*known, "em"])
    chosen = {name: part for name, part in known.items() if name in names or not names}
    out = user_path(out)
    data_dir = user_path(data_dir) if data_dir else None

    trials = list(dict.fromkeys(trial for part in chosen.values() for trial in part.trials))
    missing = [trial for trial in trials if trial.stored(scale, out, data_dir) is None]
    _run([] if report_only else missing, len(trials), scale, out, data_dir, jobs)
    unfinished = len(missing) if report_only else 0

    rows = [row for trial in trials for row in trial.stored(scale, out, data_dir) or []]
    results = pd.DataFrame(rows, columns=[*Trial.__annotations__, "diverged", *MEASURES])
    findings = Findings(scale, out, data_dir, results, unfinished)
    command = ["cb-ppl", "paper", *names, "--preset", preset, "--out", "runs/paper"]
    if cifar_dir:
        command += ["--cifar-dir", Path(cifar_dir).name]
    sections = {name: part.section(findings) for name, part in chosen.items()}
    return _write_report(findings, sections, shlex.join(command))


def _run(
    missing: list[Trial], total: int, preset: Preset, out: Path, data_dir: Path | None, jobs: int
) -> None:
    if missing:
        require("pyro")
    # Load the data here, so that an error shows at once and workers do not race to download it.
    for colour in {trial.colour for trial in missing}:
        dataset(*preset.data(colour), data_dir)
    (out / "trials").mkdir(parents=True, exist_ok=True)
    pool = Parallel(jobs, return_as="generator_unordered")
    running = pool(delayed(trial.run)(preset, out, data_dir) for trial in missing)
    for _ in progress_bar(running, "trials", total=total, initial=total - len(missing), delay=0):
        pass


@all_or_none()
def _write_report(findings: Findings, sections: dict[str, Section], command: str) -> Path:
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
        f"**Trials not yet run: {findings.unfinished}.** A number with no ± comes from one seed."
        if findings.unfinished
        else "",
        "## Claims",
        "± is the standard error over seeds or repeats. An ordering gets a yes or a no only if the "
        "gap exceeds two standard errors, which is a rough guide with few seeds. "
        f"Verdicts: {counts or 'none'}.",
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
        f"As in the paper, logits are clipped to ±{CLIP} unless stated, and every model is scored "
        "by its normalised ELBO, in nats per image. Inception scores come from a classifier with "
        "one hidden layer, trained on the same data, so compare them only with each other. "
        f"Trials that diverged: {int(results.diverged.sum())}. "
        "[results.csv](paper/results.csv) has the results of every trial."
    )


def _markdown(table: pd.DataFrame) -> str:
    cells = [[str(cell) for cell in row] for row in table.itertuples(index=False)]
    rows = [[str(name) for name in table], ["---"] * table.shape[1], *cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
