"""`cb-ppl predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..support.choices import TABLE_OPTIONS, UNSEEN_LEVELS, take
from ..support.files import protect, user_path
from ..support.messages import warn_of_data
from .options import Commands, add_table, command, show
from .outputs import target

if TYPE_CHECKING:
    import pandas as pd

    from ..regression import Regression

FILE = "predictions.csv"
_NOT_TEXT = ".gz", ".bz2", ".xz", ".zst", ".zip", ".npy", ".npz", ".nc", ".json", ".png"
"""Suffixes, beside those of other tables, that would misname a file of plain text."""


def add_parser(commands: Commands) -> None:
    parser = command(commands, "predict", run)
    parser.add_argument("folder", type=user_path, metavar="DIR", help="what `regress` wrote")
    new = parser.add_argument("file", metavar="[NEW]", help="a table; by default, the fit's rows")
    new.required = False  # with nargs="?", Python 3.11 would refuse `DIR --prob 0.5 NEW`
    parser.add_argument("--out", type=user_path, metavar="FILE", help=f"default: DIR/{FILE}")
    parser.add_argument("--prob", type=float, metavar="P", help="of the intervals (0.9)")
    parser.add_argument("--new-groups", action="store_true", help="the rows are of new groups")
    parser.add_argument(
        "--unseen",
        type=str.lower,
        choices=UNSEEN_LEVELS,
        help="for a group's new level: an error (the default), or draw its effects",
    )
    parser.add_argument(
        "--no-groups", dest="groups", action="store_false", help="set the groups' effects to 0"
    )
    parser.add_argument("--trust", action="store_true", help="let the stored formula call anything")
    parser.add_argument("--seed", type=int, metavar="N", help="of all random numbers")
    add_table(parser)


def run(
    folder: Path,
    file: str | None = None,
    out: Path | None = None,
    trust: bool = False,
    **options: Any,
) -> None:
    """Predict new rows, or its own, from a saved regression."""
    from ..data.tables import write_table
    from ..regression import load_regression
    from ..regression.storage import FILES

    out = target(out, folder / FILE)
    _check_suffix(out)
    protect([file, *(folder / name for name in FILES)], [out])
    fit = load_regression(folder, trust=trust)
    # No row affects another's prediction, so a footer named Total does no harm.
    reading = {"skipfooter": 0} | take(options, TABLE_OPTIONS)
    if file is None:
        table = None
        rows = _own_rows(fit)
    else:
        table, rows = _new_rows(fit, file, reading)
    predicted = fit.predict(table, **options).add_prefix("predicted_")

    rows = _joined(rows, predicted)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(out, rows, index=rows.index.name not in rows.columns)
    show(predicted.head(10))
    print(f"Wrote {len(rows):,} rows with their predictions to {out}")


def _own_rows(fit: "Regression") -> "pd.DataFrame":
    """Return the rows that were fitted. A plain index with no name is called "row"."""
    table = fit._built.table
    if any(table.index.names) or table.index.nlevels > 1:
        return table
    return table.rename_axis("row")


def _new_rows(
    fit: "Regression", file: str, reading: dict[str, Any]
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Return the table as the model reads it, and as it is written out again."""
    from ..data.tables import read_with_originals

    table, rows = read_with_originals(file, fit._specification.label_columns(), **reading)
    used = [name for term in fit._built.model.terms for name in term.columns]
    return table, _with_plain_numbers(rows, table, used)


def _check_suffix(out: Path) -> None:
    from ..data.tables import STORED, TEXT, WORKBOOKS

    suffix = out.suffix.lower()
    if suffix in (*STORED, *WORKBOOKS, *_NOT_TEXT):
        raise ValueError(f"Predictions are written as text: name a .csv or .tsv file, not {out}.")
    if suffix not in TEXT:
        warn_of_data(f"{out} is written as a CSV file, whatever its suffix says.")


def _with_plain_numbers(
    rows: "pd.DataFrame", table: "pd.DataFrame", used: list[str]
) -> "pd.DataFrame":
    """Keep the rows as typed, but write a covariate such as 1.200,5 as a plain number."""
    import numpy as np
    import pandas as pd

    from ..data.tables import column_name

    numbers = table.select_dtypes("number")
    for name in filter(None, (column_name(numbers, name) for name in used)):
        plain = pd.to_numeric(rows[name], errors="coerce").astype(float)
        if not np.allclose(plain, numbers[name], atol=0, equal_nan=True):
            rows = rows.assign(**{name: numbers[name]})
    return rows


def _joined(rows: "pd.DataFrame", predicted: "pd.DataFrame") -> "pd.DataFrame":
    """Put the predictions beside the rows. Earlier predictions among them get other names."""
    for name in rows.columns.intersection(predicted.columns):
        before = name
        while before in rows:
            before += "_before"
        rows = rows.rename(columns={name: before})
    # By position, since a fit's own rows may share labels.
    return rows.assign(**{str(name): predicted[name].to_numpy() for name in predicted})
