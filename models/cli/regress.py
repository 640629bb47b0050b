"""`cb-ppl regress`."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..files import write_figure
from ..reading import TABLE_OPTIONS, take
from .options import add_inference, add_out, add_table, command, show
from .outputs import Results

_FAMILIES = "micobin", "cobin", "cb", "beta"
_OF_A_FIT = "summary.csv", "posterior.nc", "check.png", "effect_[0-9]*_*.png"
_FILES = "comparison.csv", *_OF_A_FIT, *(f"{f}/{name}" for f in _FAMILIES for name in _OF_A_FIT)


def add_parser(commands: Any) -> None:
    parser = command(commands, "regress", run)
    parser.add_argument("file", metavar="FILE", help="a table: text, Excel, Parquet or Stata")
    parser.add_argument("formula", metavar="FORMULA", help='such as "y ~ x + z"')
    parser.add_argument(
        "--family",
        nargs="+",
        action="extend",
        type=str.lower,
        choices=_FAMILIES,
        help="several are compared by LOO (micobin)",
    )
    parser.add_argument("--link", type=str.lower, choices=["logit", "cobit"], help="default: logit")
    parser.add_argument("--group", metavar="NAME", help="a column, for a random intercept")
    parser.add_argument("--max-order", type=int, metavar="K", help="of cobin and micobin (200)")
    add_out(parser)
    add_inference(parser, ["nuts", "svi"], "nuts")
    add_table(parser)


def run(
    file: str, formula: str, out: Path, family: Sequence[str] = ("micobin",), **options: Any
) -> None:
    """Regress a proportion on covariates."""
    from ..data.tables import read_table, write_table
    from ..inference import arviz
    from ..regression import compare, regress
    from ..regression.criticism import check_ends
    from ..regression.design import Design
    from ..regression.formula import labelled_columns

    signs = ["comparison.csv"] if (out / "comparison.csv").exists() else _OF_A_FIT[:3]
    results = Results(out, _FILES, signs, [file])
    labels = [*labelled_columns(formula), options.get("group", "")]
    table = read_table(file, labels=labels, **take(options, TABLE_OPTIONS))
    with warnings.catch_warnings(action="ignore"):  # the fit gives them
        design = Design.build(formula, table, options.get("group"))
    for name in family:  # before any long fit
        check_ends(design, name)

    fits = {}
    for name in dict.fromkeys(family):
        folder = Path(name if len(set(family)) > 1 else "")
        fits[name] = fit = regress(formula, table, name, **options)
        write_table(results / (folder / "summary.csv"), fit.summary().rename_axis("term"))
        arviz.write(fit.idata, results / (folder / "posterior.nc"))
        write_figure(results / (folder / "check.png"), fit.plot_check())
        covariates = [] if design.encoding.across_rows else design.encoding.columns
        for number, covariate in enumerate(covariates, 1):
            safe = re.sub(r"\W+", "_", covariate)[:60]
            path = results / (folder / f"effect_{number}_{safe}.png")
            write_figure(path, fit.plot_effect(covariate))
    if len(fits) > 1:
        comparison = compare(fits)
        write_table(results / "comparison.csv", comparison.rename_axis("family"))
    results.remove_stale()

    for name, fit in fits.items():
        print(f"\n{name}, {fit.idata.attrs['link']} link: {formula}")
        show(fit.summary())
    if len(fits) > 1:
        print("\nLeave-one-out comparison")
        show(comparison)
    print(f"Wrote the posterior and the plots to {out}")
