"""`cb-ppl estimate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..support import choices
from ..support.choices import TABLE_OPTIONS, take
from ..support.files import write_figure
from .options import Commands, add_inference, add_out, add_table, command, show
from .outputs import PATTERNS, Results

if TYPE_CHECKING:
    import pandas as pd

_FILES = PATTERNS["estimate"]
_SHOWN = "mean", "dispersion", "logits"
_SHOWN_FOR_GROUPS = "mean", "population_mean", "population_logits", "strength"


def add_parser(commands: Commands) -> None:
    parser = command(commands, "estimate", run)
    parser.add_argument("file", metavar="FILE", help="a table: text, Excel, Parquet or Stata")
    parser.add_argument("--column", metavar="NAME", required=True, help="of values in [0, 1]")
    parser.add_argument("--percent", action="store_true", help="the values run to 100")
    parser.add_argument("--group", metavar="NAME", help="a column; each level gets its own λ")
    parser.add_argument(
        "--prior",
        type=float,
        nargs=3,
        metavar=("ALPHA", "BETA", "NU"),
        help="a C-Beta (flat in the logit)",
    )
    parser.add_argument(
        "--dispersion",
        type=float,
        metavar="X",
        help="the variance divided by a CB's; 1 is the plain CB (estimated)",
    )
    add_out(parser, required=False)
    add_inference(parser, choices.LAMBDA_METHODS, "exact")
    add_table(parser)


def run(
    file: str,
    column: str,
    group: str | None = None,
    out: Path | None = None,
    percent: bool = False,
    **options: Any,
) -> None:
    """Infer the mean and λ from a column of a table."""
    results = None
    if out is not None:
        results = Results(out, "estimate", [file])
        results.claim(_FILES)

    from ..bayes import fit_lambda, plot_lambda
    from ..data.checks import from_percentages
    from ..data.tables import find_column, read_table
    from ..inference import arviz

    labels = [group] if group else []
    table = read_table(file, labels=labels, **take(options, TABLE_OPTIONS))
    x = find_column(table, column)
    groups = None if group is None else find_column(table, group)
    if percent:
        x = from_percentages(x.to_frame())[column]
    idata = fit_lambda(x, groups=groups, **options)
    if results is not None:
        with results.writing(_FILES):
            arviz.write(idata, results.out / "posterior.nc")
            write_figure(results.out / "fit.png", plot_lambda(idata))
    how = "by {method} in {backend}" if idata.attrs["method"] != "exact" else "with no sampler"
    print(f"{column}: {len(x)} values, {how.format(**idata.attrs)}")
    shown = _SHOWN if group is None else _SHOWN_FOR_GROUPS
    summary = arviz.summary(idata, [name for name in shown if name in idata.posterior])
    if idata.attrs["method"] != "nuts":  # the other methods' draws are independent
        summary = summary.drop(columns=["ess", "r_hat"])
    show(_with_enough_digits(summary))
    if out is not None:
        print(f"Wrote posterior.nc and fit.png to {out}")


def _with_enough_digits(summary: "pd.DataFrame") -> "pd.DataFrame":
    """Format each estimate to two digits of its sd, or a mean near 1 would print as 1."""
    estimates = summary.columns.difference(["sd", "ess", "r_hat"])
    formatted = summary.astype(dict.fromkeys(estimates, object))
    for name in summary.index:
        row = summary.loc[name]
        digits = max(5, 2 + math.ceil(math.log10(1 + abs(row["mean"]) / row["sd"])))
        formatted.loc[name, estimates] = [f"{value:.{digits}g}" for value in row[estimates]]
    return formatted
