"""`cb-ppl regress` and `cb-ppl predict`."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from .. import choices
from ..files import protect, write_figure
from ..reading import TABLE_OPTIONS, take
from .options import add_inference, add_out, add_table, command, show
from .outputs import Results, target

_SIGNS = "summary.csv", "posterior.nc", "check.png"
_OF_A_FIT = (
    *_SIGNS,
    *("regression.json", "regression_data.parquet", "effects.csv"),
    *("residuals.png", "map.png", "effect_[0-9]*_*.png"),
)
_FILES = ["comparison.csv", *_OF_A_FIT]
_FILES += [f"{family}/{name}" for family in choices.REGRESSION_FAMILIES for name in _OF_A_FIT]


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
    add_inference(parser, choices.REGRESSION_METHODS, "nuts")
    add_table(parser)

    parser = command(commands, "predict", predict)
    parser.add_argument("folder", type=Path, metavar="DIR", help="what `regress` wrote")
    parser.add_argument("file", metavar="NEW", help="a table with the covariates")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: DIR/predictions.csv")
    parser.add_argument("--prob", type=float, metavar="P", help="of the intervals (0.9)")
    parser.add_argument("--new-groups", action="store_true", help="the rows are of new groups")
    parser.add_argument("--trust", action="store_true", help="run the stored formula, as it is")
    parser.add_argument("--seed", type=int, metavar="N", help="of all random numbers")
    add_table(parser)


def run(
    file: str, formula: str, out: Path, family: Sequence[str] = ("micobin",), **options: Any
) -> None:
    """Regress a proportion on covariates."""
    from ..data.tables import read_table, write_table
    from ..regression import compare, regress
    from ..regression.specification import Specification

    signs = ["comparison.csv"] if (out / "comparison.csv").exists() else _SIGNS
    results, families = Results(out, _FILES, signs, [file]), list(dict.fromkeys(family))
    model = {
        part.name: options[part.name] for part in fields(Specification) if part.name in options
    }
    labels = Specification(formula, **model).label_columns()
    table = read_table(file, labels=labels, **take(options, TABLE_OPTIONS))
    with warnings.catch_warnings(action="ignore"):  # the fits give them
        for name in families[1:]:  # so that none is refused after a long fit
            Specification(formula, name, **model).build(table, options.get("missing") == "drop")

    fits = {}
    for name in families:
        fits[name] = regress(formula, table, name, **options)
        _write(fits[name], results, Path(name if len(families) > 1 else ""))
    if len(fits) > 1:
        comparison = compare(fits)
        write_table(results / "comparison.csv", comparison.rename_axis("family"))
    results.remove_stale()

    for name, fit in fits.items():
        print(f"\n{name}, {options.get('link', 'logit')} link: {formula}")
        show(fit.summary())
        if options.get("priors") == "flat":
            print(f"log likelihood {fit.log_likelihood:.3f}, AIC {fit.aic:.2f}")
    if len(fits) > 1:
        print("\nLeave-one-out comparison")
        show(comparison)
    print(f"Wrote the fit, its effects and the plots to {out}")


def _write(fit: Any, results: Results, folder: Path) -> None:
    from ..data.tables import write_table
    from ..regression.effects import covariates_of, spatial_terms
    from ..regression.storage import FILES

    saved = [results / (folder / name) for name in FILES]
    fit.save(saved[0].parent)
    write_table(results / (folder / "summary.csv"), fit.summary().rename_axis("term"))
    model = fit._built.model
    if any(term.encoding and term.encoding.across_rows for term in model.terms):
        covariates = []  # such a term has no value at other covariates
    else:
        covariates = covariates_of(model)
        write_table(results / (folder / "effects.csv"), fit.effects())
    write_figure(results / (folder / "check.png"), fit.plot_check())
    write_figure(results / (folder / "residuals.png"), fit.plot_residuals())
    if spatial_terms(model):
        write_figure(results / (folder / "map.png"), fit.plot_map())
    for number, covariate in enumerate(covariates, 1):
        safe = re.sub(r"\W+", "_", covariate)[:60]
        path = results / (folder / f"effect_{number}_{safe}.png")
        write_figure(path, fit.plot_effect(covariate))


def predict(
    folder: Path, file: str, out: Path | None = None, trust: bool = False, **options: Any
) -> None:
    """Predict new rows from a saved regression."""
    from ..data.tables import read_table, write_table
    from ..regression import load_regression
    from ..regression.storage import FILES

    fit, out = load_regression(folder, trust=trust), target(out, folder / "predictions.csv")
    protect([file, *(folder / name for name in FILES)], [out])
    labels = fit._specification.label_columns()
    table = read_table(file, labels=labels, **take(options, TABLE_OPTIONS))
    predicted = fit.predict(table, **options).rename(columns=lambda name: f"predicted_{name}")
    write_table(out, table.join(predicted, lsuffix="_before").rename_axis("row"))
    show(predicted.head(10))
    print(f"Wrote {len(table):,} rows with their predictions to {out}")
