"""Running the trials that are still missing, and reporting on all."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from cb_ppl._extras import require

from ..support.choices import MOST_PROCESSES, check_count
from ..support.files import user_path
from ..support.messages import one_of, progress_bar
from . import (
    beta,
    beyond,
    figure1,
    figure2,
    figure3,
    figure4,
    figure5,
    figure6,
    flows,
    long,
    table1,
)
from .findings import Findings
from .presets import PRESETS, Preset
from .report import write_report
from .trials import MEASURES, Trial, dataset

PARTS = {
    "figure1": figure1,
    "figure2": figure2,
    "figure3": figure3,
    "figure4": figure4,
    "figure5": figure5,
    "table1": table1,
    "long": long,
    "figure6": figure6,
    "beta": beta,
    "flows": flows,
    "beyond": beyond,
}
"""They stand in the report's order. Each has a `report`, and `trials` if it needs any VAEs."""


def _run(
    missing: list[Trial], total: int, preset: Preset, out: Path, data_dir: Path | None, jobs: int
) -> None:
    """Run the missing ones among so many trials."""
    if missing:
        require("pyro")
    # Fetched here: a fault shows at once, and workers do not race to download.
    for colour in {trial.colour for trial in missing}:
        dataset(*preset.data(colour), data_dir)
    (out / "trials").mkdir(parents=True, exist_ok=True)
    pool = Parallel(jobs, return_as="generator_unordered")
    running = pool(delayed(trial.run)(preset, out, data_dir) for trial in missing)
    for _ in progress_bar(running, "trials", total=total, initial=total - len(missing), delay=0):
        pass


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

    Each finished trial is stored in `out`, so a second call goes on where the first stopped.

    Args:
        parts: `figure1` to `figure6` (also `em`), `table1`, `long`, `beta`, `flows`,
            `beyond`; or all.
        preset: `smoke`, `laptop` or `full`.
        data_dir: where MNIST and CIFAR-10 are kept.
        cifar_dir: a folder of `train*.npz` and `test*.npz` to use in CIFAR-10's place.
        jobs: trials at once.
        report_only: train nothing, and report on the trials that have finished.

    >>> reproduce("runs/paper", ["figure1"], preset="smoke").name
    'report.md'
    """
    one_of("preset", preset, PRESETS)
    names = ["figure6" if part.lower() == "em" else part.lower() for part in parts]
    for name in names:
        one_of("A part", name, [*PARTS, "em"])
    check_count("jobs", jobs, 1, MOST_PROCESSES)
    chosen = {name: part for name, part in PARTS.items() if name in names or not names}
    colour_data = user_path(cifar_dir) if cifar_dir else PRESETS[preset].colour
    scale = replace(PRESETS[preset], colour=str(colour_data))
    out = user_path(out)
    data_dir = user_path(data_dir) if data_dir else None

    wanted = (part.trials(scale) for part in chosen.values() if hasattr(part, "trials"))
    trials: list[Trial] = list(dict.fromkeys(trial for group in wanted for trial in group))
    missing = [trial for trial in trials if trial.stored(scale, out, data_dir) is None]
    _run([] if report_only else missing, len(trials), scale, out, data_dir, jobs)
    unfinished = len(missing) if report_only else 0

    rows = [row for trial in trials for row in trial.stored(scale, out, data_dir) or []]
    results = pd.DataFrame(rows, columns=[*Trial.__annotations__, "diverged", *MEASURES])
    findings = Findings(scale, out, data_dir, results, unfinished)
    command = ["cb-ppl", "paper", *names, "--preset", preset, "--out", "runs/paper"]
    if cifar_dir:
        command += ["--cifar-dir", Path(cifar_dir).name]
    sections = {name: part.report(findings) for name, part in chosen.items()}
    return write_report(findings, sections, shlex.join(command))
