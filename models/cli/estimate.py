"""`cb-ppl estimate`."""

from pathlib import Path
from typing import Any

from .. import choices
from ..files import protect, write_figure
from ..reading import TABLE_OPTIONS, take
from .options import add_inference, add_out, add_table, command, show


def add_parser(commands: Any) -> None:
    parser = command(commands, "estimate", run)
    parser.add_argument("file", metavar="FILE", help="a table: text, Excel, Parquet or Stata")
    parser.add_argument("--column", metavar="NAME", required=True, help="with values in [0, 1]")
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
    file: str, column: str, group: str | None = None, out: Path | None = None, **options: Any
) -> None:
    """Infer λ from a column of a table."""
    from ..bayes import fit_lambda, plot_lambda
    from ..data.tables import find_column, read_table
    from ..inference import arviz

    table = read_table(file, labels=[group] if group else [], **take(options, TABLE_OPTIONS))
    x, groups = find_column(table, column), None if group is None else find_column(table, group)
    if out is not None:
        protect([file], [out / "posterior.nc", out / "fit.png"])
        out.mkdir(parents=True, exist_ok=True)
    idata = fit_lambda(x, groups=groups, **options)
    if out is not None:
        arviz.write(idata, out / "posterior.nc")
        write_figure(out / "fit.png", plot_lambda(idata))
    print(f"{column}: {len(x)} values, by {idata.attrs['method']} in {idata.attrs['backend']}")
    show(arviz.summary(idata))
    if out is not None:
        print(f"Wrote posterior.nc and fit.png to {out}")
