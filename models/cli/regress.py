"""`cb-ppl regress`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import choices
from ..files import write_figure
from ..messages import warn_of_fit
from ..reading import TABLE_OPTIONS, take
from ..threads import ignoring
from . import predict
from .options import add_inference, add_out, add_table, command, show
from .outputs import Results, warn_of_outdated
from .record import FIT_FOLDERS

if TYPE_CHECKING:
    from ..regression import Regression
    from ..regression.model.model import Model

Report = dict[str, Callable[["Regression"], Any]]
"""For each file's name, what makes its table or its figure from a fit."""


def add_parser(commands: Any) -> None:
    parser = command(commands, "regress", run)
    parser.add_argument("file", metavar="FILE", help="a table: text, Excel, Parquet or Stata")
    parser.add_argument("formula", metavar="FORMULA", help='such as "y ~ x + (1 | site)"')
    add = parser.add_argument_group("the model").add_argument
    add(
        "--family",
        nargs="+",
        action="extend",
        type=str.lower,
        choices=choices.REGRESSION_FAMILIES,
        help="several are compared by LOO (micobin)",
    )
    add("--link", type=str.lower, choices=choices.REGRESSION_LINKS, help="default: logit")
    add("--group", metavar="NAME", help="a column, for a random intercept")
    add("--dispersion", metavar="FORMULA", help='such as "~ z"')
    add("--ends", type=str.lower, choices=choices.ENDS, help="masses at exactly 0 and 1")
    add("--priors", type=str.lower, choices=["flat"], help="maximum likelihood, with laplace")
    add("--max-order", type=int, metavar="K", help="of cobin and micobin (200)")
    add = parser.add_argument_group("the response").add_argument
    add("--resolution", type=float, metavar="R", help="it was rounded to this")
    add("--interval", nargs=2, metavar=("LOW", "HIGH"), help="it lies between these columns")
    add("--percent", action="store_true", help="it runs to 100")
    add("--weights", metavar="NAME", help="a column that multiplies each row's log likelihood")
    add("--missing", type=str.lower, choices=choices.MISSING_ROWS, help="incomplete rows (refuse)")
    add_out(parser)
    parser.add_argument(
        "--no-pointwise",
        dest="pointwise",
        action="store_false",
        help="leave each row's log likelihood and predictive draws out of posterior.nc",
    )
    add_inference(parser, choices.REGRESSION_METHODS, "nuts")
    add_table(parser)


def run(
    file: str,
    formula: str,
    out: Path,
    family: Sequence[str] = ("micobin",),
    pointwise: bool = True,
    **options: Any,
) -> None:
    """Regress a proportion on covariates."""
    results = Results(out, "regress", [file])

    from ..data.stored import require_arrow
    from ..data.tables import read_table, write_table
    from ..regression import compare, regress
    from ..regression.model.specification import Specification

    require_arrow()
    model = {
        part.name: options[part.name] for part in fields(Specification) if part.name in options
    }
    labels = Specification(formula, **model).label_columns()
    table = read_table(file, labels=labels, **take(options, TABLE_OPTIONS))

    # Every model is built first, so that neither it nor its files are refused after a long fit.
    reports, drop = {}, options.get("missing") == "drop"
    with ignoring(Warning):  # the fits give them
        for name in dict.fromkeys(family):
            reports[name] = _report(Specification(formula, name, **model).build(table, drop).model)
    several = len(reports) > 1
    folders = {name: f"{name}/" if several else "" for name in reports}
    files = [file for name in reports for file in _files(reports[name], folders[name])]
    results.claim([*files, "comparison.csv"] if several else files)

    fits = {}
    for name, report in reports.items():
        fits[name] = regress(formula, table, name, **options)
        with results.writing(_files(report, folders[name])):
            _write(fits[name], report, out / folders[name], pointwise)
    if several:
        comparison = compare(fits)
        with results.writing(["comparison.csv"]):
            write_table(out / "comparison.csv", comparison.rename_axis("family"))
    results.remove_stale()
    warn_of_outdated(out, [folder + predict.FILE for folder in FIT_FOLDERS], "cb-ppl predict")

    for name, fit in fits.items():
        print(f"\n{name}, {options.get('link', 'logit')} link: {formula}")
        show(fit.summary())
        if options.get("priors") == "flat":
            print(f"log likelihood {fit.log_likelihood:.3f}, AIC {fit.aic:.2f}")
    if several:
        print("\nLeave-one-out comparison")
        show(comparison)
    print(f"Wrote the fit, its tables and its plots to {out}")


def _report(model: "Model") -> Report:
    """The tables and figures that a fit of this model gets."""
    from ..regression.results.averages import covariates_of

    report: Report = {
        "summary.csv": lambda fit: fit.summary().rename_axis("term"),
        "check.png": methodcaller("plot_check"),
        "residuals.png": methodcaller("plot_residuals"),
    }
    if model.spatial_terms:
        report["map.png"] = methodcaller("plot_map")
    if any(term.encoding and term.encoding.across_rows for term in model.terms):
        return report  # such a term has no value at other covariates
    report["effects.csv"] = methodcaller("effects")
    for number, covariate in enumerate(covariates_of(model), 1):
        safe = re.sub(r"\W+", "_", covariate)[:60]
        report[f"effect_{number}_{safe}.png"] = methodcaller("plot_effect", covariate)
    return report


def _files(report: Report, folder: str) -> list[str]:
    """The names of a fit's files, as seen from the output folder."""
    from ..regression.storage.folder import FILES

    return [folder + name for name in (*FILES, *report)]


def _write(fit: "Regression", report: Report, folder: Path, pointwise: bool) -> None:
    from ..data.tables import write_table

    fit.save(folder, pointwise=pointwise)
    if "effects.csv" not in report:
        warn_of_fit("No effects are written, since a term's value depends on the other rows.")
    for name, make in report.items():
        write = write_table if name.endswith(".csv") else write_figure
        write(folder / name, make(fit))
