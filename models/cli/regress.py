"""`cb-ppl regress`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .options import add_inference, add_out, command, show


def add_parser(commands: Any) -> None:
    parser = command(commands, "regress", run)
    parser.add_argument("file", metavar="FILE", help="a CSV or TSV table")
    parser.add_argument("formula", metavar="FORMULA", help='such as "y ~ x + z"')
    parser.add_argument(
        "--family",
        nargs="+",
        action="extend",
        type=str.lower,
        choices=["micobin", "cobin", "cb", "beta"],
        help="several are compared by LOO (micobin)",
    )
    parser.add_argument("--link", type=str.lower, choices=["logit", "cobit"], help="default: logit")
    parser.add_argument("--group", metavar="NAME", help="a column, for a random intercept")
    parser.add_argument("--max-order", type=int, metavar="K", help="of cobin and micobin (200)")
    add_out(parser)
    add_inference(parser, ["nuts", "svi"], "nuts")


def run(
    file: str, formula: str, out: Path, family: Sequence[str] = ("micobin",), **options: Any
) -> None:
    """Regress a proportion on covariates."""
    from ..data.tables import read_table, write_table
    from ..inference import arviz
    from ..regression import compare, regress
    from ..regression.design import Design
    from ..regression.fit import check_ends

    table = read_table(file)
    design = Design.build(formula, table, options.get("group"))
    for name in family:  # before any long fit
        check_ends(design, name)

    fits = {}
    for name in dict.fromkeys(family):
        folder = out / name if len(set(family)) > 1 else out
        folder.mkdir(parents=True, exist_ok=True)
        fits[name] = fit = regress(formula, table, name, **options)
        print(f"\n{name}, {fit.idata.attrs['link']} link: {formula}")
        show(summary := fit.summary())
        write_table(folder / "summary.csv", summary.rename_axis("term"))
        arviz.write(fit.idata, folder / "posterior.nc")
        fit.plot_check().savefig(folder / "check.png")
        for number, covariate in enumerate(design.covariates, 1):
            safe = re.sub(r"\W+", "_", str(covariate))[:60]
            fit.plot_effect(str(covariate)).savefig(folder / f"effect_{number}_{safe}.png")
    if len(fits) > 1:
        print("\nLeave-one-out comparison")
        show(comparison := compare(fits))
        write_table(out / "comparison.csv", comparison.rename_axis("family"))
    print(f"Wrote the posterior and the plots to {out}")
