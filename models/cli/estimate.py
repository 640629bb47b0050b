"""`cb-ppl estimate`."""

from pathlib import Path
from typing import Any

from ..support import choices
from ..support.files import write_figure
from ..support.reading import TABLE_OPTIONS, take
from .options import Commands, add_inference, add_out, add_table, command, show
from .outputs import Results
from .record import PATTERNS

_FILES = PATTERNS["estimate"]


def add_parser(commands: Commands) -> None:
    parser = command(commands, "estimate", run)
    parser.add_argument("file", metavar="FILE", help="a table: text, Excel, Parquet or Stata")
    parser.add_argument("--column", metavar="NAME", required=True, help="with values in [0, 1]")
    parser.add_argument("--percent", action="store_true", help="the values run to 100")
    parser.add_argument("--group", metavar="NAME", help="a column; each level gets its own λ")
    parser.add_argument(
        "--prior",
        type=float,
        nargs=3,
        metavar=("ALPHA", "BETA", "NU"),
        help="a C-Beta (0.01 0.01 0)",
    )
    add_out(parser, required=False)
    add_inference(parser, choices.LAMBDA_METHODS, "exact, or nuts with --group")
    add_table(parser)


def run(
    file: str,
    column: str,
    group: str | None = None,
    out: Path | None = None,
    percent: bool = False,
    **options: Any,
) -> None:
    """Infer λ from a column of a table."""
    results = None
    if out is not None:
        results = Results(out, "estimate", [file])
        results.claim(_FILES)

    from ..bayes import fit_lambda, plot_lambda
    from ..data.percentages import from_percentages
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
    print(f"{column}: {len(x)} values, by {idata.attrs['method']} in {idata.attrs['backend']}")
    show(arviz.summary(idata))
    if out is not None:
        print(f"Wrote posterior.nc and fit.png to {out}")
