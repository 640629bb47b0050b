"""The one reader of tables, and the one writer."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ..files import write_atomically
from ..messages import listing, warn_of_data
from . import cells, layout

MAX_BYTES = 4 * 2**30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_TYPED: dict[str, Any] = {
    ".parquet": pd.read_parquet,
    ".pq": pd.read_parquet,
    ".feather": pd.read_feather,
    ".dta": pd.read_stata,
}
_SUMMARY = r"(grand |overall )?(totals?|sum|mean|average|overall|all):?"


def read_table(
    path: str | Path,
    *,
    labels: Collection[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: int | str | None = "infer",
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a table as people save it: text (perhaps compressed), Excel, Parquet or Stata.

    Titles above the header and empty rows are passed over, and decimal commas are understood.

    Args:
        path: the file. Its suffix gives the format.
        labels: columns that hold labels, which stay as typed: 1.1 and 1.10 are then two groups.
        sep: the one character between cells. By default a tab, a semicolon, a bar, a comma or,
            between numbers, spaces.
        decimal, thousands: the marks in numbers. Without them a column of numbers such as
            1,200, which has two readings, stays text.
        header: as in pandas, the header's row counted from 0, or None if there is none.
        encoding: of a text file; UTF-8 by default.
        sheet: the name of a workbook's sheet; the first by default.

    Returns:
        A data frame, indexed by each row's number in the file.

    Raises:
        ValueError: if the file is no table, with the row at fault where there is one.

    >>> _ = Path("shares.csv").write_text("A title\\n\\nshare;site\\n0,25;north\\n0,5;south\\n")
    >>> read_table("shares.csv")
         share   site
    row
    4     0.25  north
    5     0.50  south
    """
    return read(Path(path), labels, False, sep, decimal, thousands, header, encoding, sheet)


def read(
    path: Path,
    labels: Collection[str],
    matrix: bool,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: int | str | None = "infer",
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """`read_table`. A `matrix` holds numbers beside its labels, which pandas then reads faster."""
    _check_bytes(path, path.stat().st_size)
    wanted = {name.casefold() for name in ([labels] if isinstance(labels, str) else labels)}
    suffix = next((s for s in map(str.lower, path.suffixes) if s in _TYPED), path.suffix.lower())
    with _explained(path):
        if suffix in _TYPED:
            return _with_row_numbers(_TYPED[suffix](path))
        if suffix in _WORKBOOKS:
            content, sep = _sheet_as_text(path, sheet), ","
        else:
            content = b"".join(_text(path, encoding))
        table, found = _parse(content, sep, header, wanted if matrix and not thousands else None)
    if found.doubt:
        warn_of_data(f"In {path}, {found.doubt}")

    text = {i: cells.stripped(table[i]) for i in table.select_dtypes(exclude="number")}
    table = _named(pd.DataFrame({**dict(table.items()), **text}), found.names, path)
    typed = dict(table.select_dtypes(exclude="number").items())
    notation = cells.Notation.of(list(typed.values()), decimal, thousands)
    for name, column in typed.items():
        table[name] = cells.values(column, notation, str(name).casefold() in wanted)
        if not matrix and table[name].dtype.kind in "if":
            _warn_of_merged_labels(column, table[name])
    _warn_of_summary(table, path)
    return table


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of 4 GiB for a table. Use a .npy file.")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text, or not in the encoding given. Name its encoding, as in "
            "--encoding cp1252 or utf-16, or save it as 'CSV UTF-8'."
        ) from error
    except (PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise ValueError(
            f"{path} cannot be read as a table: {str(error).strip()} "
            "(The options sep, decimal, header and encoding say how a text file is written.)"
        ) from error


def _text(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Whole lines as one column, so that pandas unpacks and decodes the file."""
    whole_lines: dict[str, Any] = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "na_filter": False}
    whole_lines |= {"names": ["line"], "dtype": object, "skip_blank_lines": False}
    size = 0
    with pd.read_csv(path, encoding=encoding, chunksize=4096, **whole_lines) as chunks:
        for chunk in chunks:
            content = cells.mark_quoted("\n".join(chunk.line) + "\n").encode()
            _check_bytes(path, size := size + len(content))
            yield content


def _sheet_as_text(path: Path, sheet: str | None) -> bytes:
    """A sheet has titles and empty rows as a text file has, so it takes the same road."""
    with pd.ExcelFile(path) as book:
        if sheet is None and len(names := book.sheet_names) > 1:
            warn_of_data(f"{path} has the sheets {listing(names)}. The first is read; see --sheet.")
        table = pd.read_excel(book, sheet or 0, header=None, dtype=object, na_filter=False)
    return table.to_csv(header=False, index=False).encode()


def _with_row_numbers(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=table.index.name is None and table.index.dtype.kind == "i")
    return table.rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _parse(
    content: bytes, sep: str | None, header: Any, only_text: set[str] | None
) -> tuple[pd.DataFrame, layout.Header]:
    """Cells as text; or with `only_text`, those columns and the first, and numbers elsewhere."""
    head = [line.decode() for _, line in zip(range(100), io.BytesIO(content), strict=False)]
    sep, rows = layout.split(head, {r"\t": "\t", "tab": "\t"}.get(sep or "", sep))
    found = layout.find_header(rows, header)
    width = max(map(len, rows[max(found.start - 1, 0) :]))
    dtype: Any = object
    if only_text is not None and b"," not in content.replace(sep.encode(), b""):
        named = (i for i, name in enumerate(found.names) if name.casefold() in only_text)
        dtype = dict.fromkeys([0, *named], object)
    table = pd.read_csv(
        io.BytesIO(content),
        sep=sep,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dtype,
        skiprows=found.start,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=cells.MISSING,
        low_memory=False,
    )
    table.index = pd.RangeIndex(found.start + 1, found.start + 1 + len(table), name="row")
    return table, found


def _named(table: pd.DataFrame, names: list[str], path: Path) -> pd.DataFrame:
    table = table.dropna(how="all")
    if table.empty:
        raise ValueError(f"{path} has a header but no rows of data.")
    names = names + [""] * (table.shape[1] - len(names))
    if any(names) and (extra := table.iloc[:, layout.filled(names) :].dropna(how="all")).size:
        raise ValueError(
            f"{path}, row {extra.index[0]}: it has more cells than the header. If the separator "
            "or the header was mistaken, give --sep or --header."
        )
    kept = [i for i, name in enumerate(names) if name or table[i].notna().any()]
    table = table[kept].set_axis([names[i] or f"column {i + 1}" for i in kept], axis=1)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()]
        raise ValueError(f"{path} has more than one column named {listing(twice)}.")
    return table


def _warn_of_merged_labels(text: pd.Series, numbers: pd.Series) -> None:
    if not numbers.dropna().between(0, 1).all() and (two := cells.merged_spellings(text, numbers)):
        warn_of_data(
            f"In column {text.name!r}, {listing(two)} are read as one number. If they are labels, "
            f"pass labels=[{text.name!r}] to read_table."
        )


def _warn_of_summary(table: pd.DataFrame, path: Path) -> None:
    for _, text in table.select_dtypes(exclude=["number", "bool"]).items():
        named = text.astype(str).str.lower().str.fullmatch(_SUMMARY)
        if named.iloc[-1] and not named.iloc[:-3].any():
            warn_of_data(
                f"In {path}, the last row ({table.index[-1]}) is named {text.iloc[-1]!r}, and is "
                "read as data. If it sums up the others, remove it."
            )
            return


def column_name(table: pd.DataFrame, name: str) -> Any:
    """The column of this name or, failing that, the only one that differs in letter case."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if str(column).casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    if (found := column_name(table, name)) is None:
        raise ValueError(f"There is no column {name!r}. The columns are {listing(table.columns)}.")
    if table[found].ndim > 1:
        raise ValueError(f"There is more than one column named {name!r}.")
    return table[found].rename(name)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file in which no user's text can act as a spreadsheet formula."""

    def as_text(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    table = table.reset_index(allow_duplicates=True)
    for place, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(place, table.iloc[:, place].map(as_text).to_numpy())
    write_atomically(path, table.rename(columns=as_text).to_csv(index=False).encode())
