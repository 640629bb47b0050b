"""`cb-ppl regress`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..support import choices
from ..support.choices import TABLE_OPTIONS, take
from ..support.files import write_atomically, write_figure
from ..support.messages import warn_of_fit
from ..support.state import ignoring
from . import predict
from .options import Commands, add_inference, add_out, add_table, command, show
from .outputs import FIT_FOLDERS, Results, warn_of_outdated

if TYPE_CHECKING:
    from ..regression import Regression
    from ..regression.model import Model
    from ..regression.specification import Built

Contents = dict[str, Callable[["Regression"], Any]]
"""For each file's name, what makes its text, its table or its figure from a fit."""

_MOST_PRINTED_ROWS = 60
"""pandas' own default for display. The files hold every row."""
_LONGEST_NAME = 60
"""The characters of a covariate in a file's name. At three bytes each they fit the usual 255."""
_PRINTED = {
    "tests.csv": "Wald tests of the terms, of type II",
    "means.csv": "Marginal means, with {intervals}",
    "contrasts.csv": "Contrasts, with {intervals}",
}
"""The tables that are printed as well as written, with their headings."""


def add_parser(commands: Commands) -> None:
    parser = command(commands, "regress", run)
    parser.add_argument("file", metavar="FILE", help="a table: text, Excel, Parquet or Stata")
    parser.add_argument("formula", metavar="FORMULA", help='such as "y ~ x + (1 | site)"')
    add = parser.add_argument_group("the model").add_argument
    add(
        "--family",
        nargs="+",
        action="extend",
        type=str.lower,
        choices=list(choices.REGRESSION_FAMILIES),
        help="several are compared by LOO (fractional; beta if a flag needs a likelihood)",
    )
    add("--link", type=str.lower, choices=choices.REGRESSION_LINKS, help="default: logit")
    add("--group", metavar="NAME", help="a column, for a random intercept")
    add("--dispersion", metavar="FORMULA", help='such as "~ z"')
    ends = list(choices.REGRESSION_ENDS)
    add("--ends", type=str.lower, choices=ends, help="zero and one inflation")
    add("--zeros", metavar="FORMULA", help='for the log odds of a 0, such as "~ x"')
    add("--ones", metavar="FORMULA", help="for the log odds of a 1")
    add("--priors", type=str.lower, choices=["flat"], help="maximum likelihood, with laplace")
    add("--max-order", type=int, metavar="K", help="of cobin and micobin (200)")
    add = parser.add_argument_group("the response").add_argument
    add("--resolution", type=float, metavar="R", help="it was rounded to this")
    add("--interval", nargs=2, metavar=("LOW", "HIGH"), help="it lies between these columns")
    add("--percent", action="store_true", help="it runs to 100")
    add("--weights", metavar="NAME", help="a column with each row's weight")
    add("--missing", type=str.lower, choices=choices.MISSING_ROWS, help="incomplete rows (refuse)")
    add = parser.add_argument_group("more results").add_argument
    add("--means", nargs="+", action="extend", metavar="NAME", help="marginal means of covariates")
    add("--contrasts", metavar="NAME", help="each level of this minus each earlier one")
    add("--by", nargs="+", action="extend", metavar="NAME", help="contrasts within these levels")
    add("--simultaneous", action="store_true", help="the intervals of each table hold together")
    add(
        "--over",
        type=str.lower,
        choices=choices.AVERAGED_OVER,
        help="the groups that means and effects describe (population)",
    )
    add_out(parser)
    parser.add_argument(
        "--no-pointwise",
        dest="pointwise",
        action="store_false",
        help="leave each row's log likelihood and predictive draws out of posterior.nc",
    )
    add_inference(
        parser, choices.REGRESSION_METHODS, "laplace for the fractional family, else nuts"
    )
    add_table(parser)


def run(
    file: str,
    formula: str,
    out: Path,
    family: Sequence[str | None] = (None,),
    pointwise: bool = True,
    means: Sequence[str] = (),
    contrasts: str | None = None,
    by: Sequence[str] = (),
    simultaneous: bool = False,
    over: str = "population",
    **options: Any,
) -> None:
    """Regress a proportion on covariates."""
    if by and not contrasts:
        raise ValueError("--by needs --contrasts. For means within levels, name both in --means.")
    if simultaneous and not (means or contrasts):
        raise ValueError("--simultaneous needs --means or --contrasts.")
    results = Results(out, "regress", [file])

    from ..data.tables import read_table, write_table
    from ..regression import compare, regress
    from ..regression.fit import plan
    from ..regression.specification import Specification

    model = {
        part.name: options[part.name] for part in fields(Specification) if part.name in options
    }
    labels = Specification(formula, **model).label_columns()
    table = read_table(file, labels=labels, **take(options, TABLE_OPTIONS))

    # Every model is built first, so that neither it nor its files are refused after a long fit.
    drop = options.get("missing") == "drop"
    reports = {}
    with ignoring(Warning):  # the fits repeat them
        for name in dict.fromkeys(family):
            inference = options.get("method"), options.get("backend")
            specification, built, *_ = plan(formula, table, name, *inference, drop, **model)
            reports[name] = _report(built.model, specification.has_estimates, over)
            shown = {"simultaneous": simultaneous, "over": over}
            reports[name] |= _marginal_tables(built, means, contrasts, by, **shown)
    several = len(reports) > 1
    folders = {name: f"{name}/" if several else "" for name in reports}
    files = [path for name in reports for path in _files(reports[name], folders[name])]
    if several:
        files.append("comparison.csv")
    results.claim(files)

    intervals = "simultaneous 90% intervals" if simultaneous else "90% intervals"
    fits = {}
    printed = []
    for name, report in reports.items():
        fits[name] = regress(formula, table, name, **options)
        with results.writing(_files(report, folders[name])):
            printed += _write(fits[name], report, out / folders[name], pointwise, intervals)
    if several:
        comparison = compare({str(name): fit for name, fit in fits.items()})
        with results.writing(["comparison.csv"]):
            write_table(out / "comparison.csv", comparison.rename_axis("family"))
    results.remove_stale()
    warn_of_outdated(out, [folder + predict.FILE for folder in FIT_FOLDERS], "cb-ppl predict")

    print(*printed, sep="\n\n")
    if several:
        print("\nLeave-one-out comparison")
        show(comparison)
    print(f"\nWrote the fit, its tables and its plots to {out}")


def _report(model: "Model", has_tests: bool, over: str) -> Contents:
    """Choose the tables and figures that a fit of this model gets."""
    from ..regression.averages import covariates_of

    report: Contents = {
        "report.txt": str,
        "summary.csv": lambda fit: fit.summary().rename_axis("term"),
        "check.png": methodcaller("plot_check"),
        "residuals.png": methodcaller("plot_residuals"),
    }
    if has_tests:
        report["tests.csv"] = methodcaller("tests")
    if model.spatial_terms:
        report["map.png"] = methodcaller("plot_map")
    if any(term.encoding and term.encoding.across_rows for term in model.terms):
        return report  # such a term has no value at other covariates
    report["effects.csv"] = methodcaller("effects", over=over)
    for number, covariate in enumerate(covariates_of(model), 1):
        safe = re.sub(r"\W+", "_", covariate)[:_LONGEST_NAME]
        report[f"effect_{number}_{safe}.png"] = methodcaller("plot_effect", covariate, over=over)
    return report


def _marginal_tables(
    built: "Built", means: Sequence[str], contrasts: str | None, by: Sequence[str], **options: Any
) -> Contents:
    """Choose the means and contrasts. Their grids are built only to check them before the fit."""
    from ..regression.averages import Covariates
    from ..regression.effects import Grid

    report: Contents = {}
    if means:
        Grid.of(Covariates(built), list(means))
        report["means.csv"] = methodcaller("means", means, **options)
    if contrasts:
        Grid.of(Covariates(built), [*by, contrasts]).pairs()
        report["contrasts.csv"] = methodcaller("contrasts", contrasts, by=by, **options)
    return report


def _files(report: Contents, folder: str) -> list[str]:
    """Name a fit's files, as seen from the output folder."""
    from ..regression.storage import FILES

    return [folder + name for name in (*FILES, *report)]


def _write(
    fit: "Regression", report: Contents, folder: Path, pointwise: bool, intervals: str
) -> list[str]:
    """Write a fit's files, and return the parts to print. `intervals` is for their headings."""
    from ..data.tables import write_table
    from ..regression.report import as_text

    fit.save(folder, pointwise=pointwise)
    if "effects.csv" not in report:
        warn_of_fit("No effects are written, since a term's value depends on the other rows.")
    printed = []
    for name, make in report.items():
        made = make(fit)
        if name.endswith(".txt"):
            write_atomically(folder / name, f"{made}\n".encode())
            printed.append(made)
        elif name.endswith(".csv"):
            write_table(folder / name, made)
        else:
            write_figure(folder / name, made)
        if name in _PRINTED and len(made):
            table = as_text(made).to_string(max_rows=_MOST_PRINTED_ROWS)
            heading = _PRINTED[name].format(intervals=intervals)
            printed.append(f"{heading}\n{table}")
    return printed
