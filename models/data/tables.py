"""The one reader of tables, and the one writer."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Container, Hashable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd

from ..support.files import user_path, write_atomically
from ..support.messages import listing, warn_of_data
from . import parsing
from .parsing import ROW, whole_as_integers

_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
"""The first characters with which a spreadsheet may take a cell for a formula."""
_SIGNED_NUMBER = re.compile(r"[-+](?:[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?%?|[Ii]nf)?")
"""Text that starts so but is harmless: -1.200,5, +3e-2, -5%, -Inf or a lone sign."""
_SUMMARY = r"(grand |overall )?(totals?|sum|mean|average|overall|all)( ?\(.*\))?:?"
"""The names, in lower case, of a row that sums up the others."""
_SUMMARY_ROWS = 3
"""How many last rows may be summaries. Such a name further up is taken for an ordinary label."""
_ROWS_TO_SEARCH = 200
"""How far down a missing column's name is looked for. More would slow only that error."""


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
    skiprows: int | Sequence[int] | None = None,
    skipfooter: int | None = None,
) -> pd.DataFrame:
    """Read a table as people save it: text (perhaps compressed), Excel, Parquet or Stata.

    Titles above the header and empty rows are passed over, and decimal commas are understood.

    Args:
        path: the file. Its suffix gives the format.
        labels: columns that hold labels, which stay as typed: 1.1 and 1.10 are then two groups.
        sep: the one character between cells. By default a tab, a semicolon, a bar, a comma or,
            between numbers, spaces.
        decimal, thousands: the marks in numbers. Without them a column of numbers such as
            1,200, which has two readings, stays text. A workbook's numeric cells have no marks.
        header: as in pandas, the header's row counted from 0, or None if there is none.
        encoding: a text file's encoding; UTF-8 by default.
        sheet: the name of a workbook's sheet; the first by default.
        skiprows: as in pandas, how many rows to leave out at the top, or a list of the rows to
            leave out, counted from 0. `header` counts the rows that remain.
        skipfooter: how many rows to leave out at the bottom. Empty ones do not count. Unless
            it is 0, a last row with a name such as Total is refused.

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
    table, _ = read(
        path,
        labels,
        matrix=False,
        sep=sep,
        decimal=decimal,
        thousands=thousands,
        header=header,
        encoding=encoding,
        sheet=sheet,
        skiprows=skiprows,
        skipfooter=skipfooter,
    )
    return table


def read_with_originals(
    path: str | Path, labels: Collection[str], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give what `read_table` gives, and the same cells as they stand in the file."""
    table, originals = read(path, labels, matrix=False, **options)
    if originals is None:
        return table, read_exactly(user_path(path))
    unmark = np.frompyfunc(lambda x: parsing.unmarked(x) if isinstance(x, str) else x, 1, 1)
    return table, pd.DataFrame(unmark(originals.to_numpy()), table.index, table.columns, object)


def read(
    path: str | Path,
    labels: Collection[str],
    *,
    matrix: bool,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: int | str | None = "infer",
    encoding: str | None = None,
    sheet: str | None = None,
    skiprows: int | Sequence[int] | None = None,
    skipfooter: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Give `read_table`'s values, and for text or a workbook the cells that they came from.

    A `matrix` holds numbers beside its labels. pandas reads those faster, and no cells are kept.
    """
    path = user_path(path)
    check_bytes(path, path.stat().st_size)
    if isinstance(labels, str):
        labels = [labels]
    labels = {name.casefold() for name in labels}
    suffix = suffix_of(path)
    skipped = _skipped_rows(skiprows)
    if skipfooter is not None and (not isinstance(skipfooter, int | np.integer) or skipfooter < 0):
        raise ValueError(f"skipfooter must be a count of rows, not {skipfooter!r}.")
    with _explained(path):
        if suffix in STORED:
            if skipped or skipfooter:
                warn_of_data(
                    f"{path} stores its header, so skiprows and skipfooter are not applied."
                )
            return read_typed(path, labels), None
        if suffix in WORKBOOKS:
            grid, found = of_workbook(path, sheet, header, skipped)
        else:
            only_text = labels if matrix and not thousands else None
            grid, found = of_text(path, sep, header, skipped, encoding, only_text)
    if found.doubt:
        warn_of_data(f"In {path}, {found.doubt}")

    table = _tidied(grid).dropna(how="all")
    if skipfooter:
        table = table.iloc[:-skipfooter]
    names = _names(table, found.names, path)
    table = table[list(names)].rename(columns=names)
    table = _interpreted(table, labels, matrix, decimal, thousands)
    if skipfooter != 0:
        _refuse_summary(table, path, skipfooter or 0)
    originals = None if matrix else grid.loc[table.index, list(names)]
    return table, originals


def _skipped_rows(skiprows: int | Sequence[int] | None) -> Collection[int]:
    """Give the places of the rows to leave out, counted from 0."""
    given = np.asarray(0 if skiprows is None else skiprows)
    if given.size and (given.dtype.kind not in "iu" or given.ndim > 1 or given.min() < 0):
        raise ValueError(f"skiprows must be a count, or a list of rows from 0, not {skiprows!r}.")
    return set(given.tolist()) if given.ndim else range(given.item())


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn a reader's error into a `ValueError` that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text, or not in the encoding given. Name its encoding, as in "
            "--encoding cp1252 or utf-16, or save it as 'CSV UTF-8'."
        ) from error
    except (PermissionError, IsADirectoryError, MemoryError, Warning):
        raise
    except Exception as error:  # each format's library has errors of its own
        message = f"{path} cannot be read as a table: {str(error).strip()}"
        if suffix_of(path) in TEXT:
            message += " (The options sep, header, skiprows and encoding say how text is written.)"
        raise ValueError(message) from error


def _with_columns(table: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """Put these columns in the place of the table's own, in one step however wide it is."""
    return pd.concat([table.drop(columns=columns.columns), columns], axis=1)[table.columns]


def _tidied(grid: pd.DataFrame) -> pd.DataFrame:
    text = grid.select_dtypes(exclude="number")
    tidy = np.frompyfunc(parsing.tidied, 1, 1)(text.to_numpy(object))
    return _with_columns(grid, pd.DataFrame(tidy, text.index, text.columns, object))


def _names(table: pd.DataFrame, header: list[str], path: Path) -> dict[int, str]:
    """Name each column that has a name or a value. The keys are their places."""
    if table.empty:
        raise ValueError(f"{path} has a header but no rows of data.")
    header = header + [""] * (table.shape[1] - len(header))
    if any(header):
        extra = table.iloc[:, parsing.filled(header) :].dropna(how="all")
        if extra.size:
            raise ValueError(
                f"{path}, row {extra.index[0]}: it has more cells than the header. If the "
                "separator or the header was mistaken, give --sep, --header or --skiprows."
            )
    kept = [i for i, name in enumerate(header) if name or table[i].notna().any()]
    names = pd.Index([header[i] or f"column {i + 1}" for i in kept])
    if names.has_duplicates:
        raise ValueError(
            f"{path} has more than one column named {listing(names[names.duplicated()].unique())}. "
            "Rename them or, if the header was mistaken, give --header or --skiprows."
        )
    return dict(zip(kept, names, strict=True))


def _interpreted(
    table: pd.DataFrame,
    labels: Collection[str],
    matrix: bool,
    decimal: str | None,
    thousands: str | None,
) -> pd.DataFrame:
    """Turn each column of text into numbers or truth values, where it is that."""
    text = table.select_dtypes(exclude="number")
    columns = dict(zip(text.columns, map(parsing.Column.of, text.to_numpy().T), strict=True))
    notation = parsing.Notation.of(columns.values(), decimal, thousands)
    values = {}
    for name, column in columns.items():
        values[name] = parsing.values(column, notation, name.casefold() in labels)
        if not matrix and values[name].dtype.kind in "if":
            _warn_of_merged_labels(name, column, values[name])
    return _with_columns(table, pd.DataFrame(values, table.index))


def _warn_of_merged_labels(name: str, column: parsing.Column, numbers: np.ndarray) -> None:
    """Tell of cells such as 1.1 and 1.10, unless the column lies in [0, 1] as data does."""
    are_shares = not ((numbers < 0) | (numbers > 1)).any()
    if are_shares:
        return
    if two := parsing.merged_spellings(column, numbers):
        warn_of_data(
            f"In column {name!r}, {listing(two)} are read as one number. If they are labels, "
            f"pass labels=[{name!r}] to read_table."
        )


def _refuse_summary(table: pd.DataFrame, path: Path, skipped: int) -> None:
    """Refuse a last row with a name such as Total. So many rows below it were `skipped`."""
    for _, text in table.select_dtypes(exclude=["number", "bool"]).items():
        named = text.astype(str).str.lower().str.fullmatch(_SUMMARY)
        if named.iloc[-1] and not named.iloc[:-_SUMMARY_ROWS].any():
            count = skipped + len(named) - int(named.argmax())
            raise ValueError(
                f"In {path}, the last row ({table.index[-1]}) is named {text.iloc[-1]!r}. If it "
                f"sums up the others, give --skipfooter {count} (skipfooter={count}). If it is "
                "data, give --skipfooter 0."
            )


def column_name(table: pd.DataFrame, name: str) -> Any:
    """Find the name as given or, failing that, the only one that differs in case; or None."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if str(column).casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Give the column that `column_name` finds, under the name that was asked for."""
    found = column_name(table, name)
    if found is None:
        raise ValueError(
            f"There is no column {name!r}. The columns are {listing(table.columns)}."
            + _advice_on_header(table, name)
        )
    if table[found].ndim > 1:
        raise ValueError(f"There is more than one column named {name!r}.")
    return table[found].rename(name)


def _advice_on_header(table: pd.DataFrame, name: str) -> str:
    """Advise on a table from a file, whose true header may be another row than the one taken."""
    if table.index.name != parsing.ROW or table.empty or table.index.dtype.kind != "i":
        return ""
    for row, found in table.head(_ROWS_TO_SEARCH).select_dtypes(exclude="number").iterrows():
        if name.casefold() in (str(cell).casefold() for cell in found):
            return (
                f" Row {row} has that name. If that row is the header, give "
                f"--skiprows {cast(int, row) - 1} --header 0."
            )
    if table.index[0] > 2 or "column 2" in table:  # there were titles, or there was no header
        return " If the header was mistaken, give --header or --skiprows."
    return ""


def write_table(path: Path, table: pd.DataFrame, index: bool = True) -> None:
    """Write a CSV file, or a .tsv file, in which no user's text can act as a formula."""
    table = table.reset_index(drop=not index, allow_duplicates=True)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            # The array holds objects, since pandas would make floats of integers beside a gap.
            column = table.iloc[:, place].to_numpy(object)
            safe = np.frompyfunc(_defused, 1, 1)(column)
            table.isetitem(place, pd.Series(safe, dtype=object).array)
    sep = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    text = table.rename(columns=_defused).to_csv(index=False, sep=sep)
    write_atomically(path, text.encode())


def _defused(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run."""
    if not isinstance(cell, str) or _SIGNED_NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


# MERGED: Which format a table's file has, by its name, and how to get at its content.


TEXT = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STORED = (".parquet", ".pq", ".feather", ".dta")
MAX_BYTES = 4 * 2**30
"""The limit for a table, which is held in memory. Text also counts as it is unpacked."""


def suffix_of(path: Path) -> str:
    """Give the format's suffix: .csv for survey.dta.csv, and .dta for survey.dta.gz."""
    if path.suffix.lower() in WORKBOOKS:
        return path.suffix.lower()
    known = [suffix for suffix in map(str.lower, path.suffixes) if suffix in TEXT + STORED]
    return known[-1] if known else ".csv"


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of 4 GiB for a table. Use a .npy file.")


@contextmanager
def unzipped(path: Path) -> Iterator[Path | IO[bytes]]:
    """Open the one table in a zip file. Any other path is left for pandas to open."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with zipfile.ZipFile(path) as archive:
        files = [member for member in archive.infolist() if _is_content(member)]
        if len(files) != 1:
            found = listing(member.filename for member in files) or "no file"
            raise ValueError(f"it holds {found}. Unpack it, and name one table.")
        check_bytes(path, files[0].file_size)
        with archive.open(files[0]) as file:
            yield file


def _is_content(member: zipfile.ZipInfo) -> bool:
    """Tell whether a member is a file of the user's, and not one that an archiver left."""
    hidden = Path(member.filename).name.startswith(".")
    return not (member.is_dir() or hidden or member.filename.startswith("__MACOSX/"))


# MERGED: The cells of a text file or a workbook below its header, before any is interpreted.


Grid = tuple[pd.DataFrame, parsing.Header]
"""The cells, indexed by their rows' numbers, and their header."""

_LINES_AT_ONCE = 4096
"""More would take fewer calls, but unpack more of a file before its size is refused."""


def of_text(
    path: Path,
    sep: str | None,
    header: parsing.HeaderOption,
    skipped: Collection[int],
    encoding: str | None,
    only_text: Container[str] | None,
) -> Grid:
    """Read a text file's cells as text.

    With `only_text`, the first column and those of these names are kept as text, and pandas may
    read the others as numbers, which is faster.
    """
    content = b"".join(_text(path, encoding))
    head = list(islice(io.BytesIO(content), parsing.rows_to_inspect(header, skipped)))
    if sep in (r"\t", "tab"):
        sep = "\t"
    sep, rows = parsing.split([line.decode() for line in head], sep, skipped)
    # Elsewhere, a header that is one cell short has as likely lost its last name.
    may_be_from_r = sep in "\t " or head[-1].startswith(b'"')
    found = parsing.find_header(rows, header, may_be_from_r)
    below_titles = rows[max(found.start - 1, 0) :]
    width = max(map(len, below_titles))

    dtype: type | dict[Hashable, type] = object
    # A comma inside a cell may be a decimal mark, which only `parsing.Notation` can decide.
    if only_text is not None and b"," not in content.replace(sep.encode(), b""):
        named = (i for i, name in enumerate(found.names) if name.casefold() in only_text)
        dtype = dict.fromkeys([0, *named], object)
    left_out = sorted({*range(found.start), *skipped})
    table = pd.read_csv(
        io.BytesIO(content),
        sep=sep,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dtype,
        skiprows=left_out,
        skip_blank_lines=False,  # so that each row keeps its number
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""] if dtype is object else list(parsing.MISSING),
        low_memory=False,
    )
    every_place = np.arange(len(table) + len(left_out))
    places = np.setdiff1d(every_place, left_out)[: len(table)]
    table = _numbered(table, places)
    if content.count(b"\n") > len(every_place):  # some cell spans lines
        _refuse_stray_quotes(table, sep, parsing.filled(found.names) or width)
    return table, found


def _refuse_stray_quotes(table: pd.DataFrame, sep: str, width: int) -> None:
    """Refuse quotes, such as ditto marks, that have made one cell of the rows between them."""
    text = table.select_dtypes(exclude="number")
    for row, found in zip(text.index, text.to_numpy(object), strict=True):
        spanning = (cell for cell in found if isinstance(cell, str) and "\n" in cell)
        if any(parsing.holds_rows(cell, sep, width) for cell in spanning):
            raise ValueError(
                f'row {row} has a " that opens a cell, and the next rows lie inside it. If it is a '
                "ditto mark, write the value in its place. Otherwise remove it."
            )


def _numbered(table: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    """Index the rows by their places in the file, counted from 1 as a spreadsheet does."""
    return table.set_axis(pd.Index(places + 1, name=parsing.ROW))


def _text(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Yield the file's lines in UTF-8, a chunk at a time.

    They are read as one column of a table, so that pandas unpacks and decodes the file.
    """
    size = 0
    with (
        unzipped(path) as source,
        pd.read_csv(
            source,
            encoding=encoding,
            chunksize=_LINES_AT_ONCE,
            sep="\x1f",  # a control character that text seldom holds, so lines stay whole
            quoting=csv.QUOTE_NONE,
            na_filter=False,
            names=["line"],
            dtype=object,
            skip_blank_lines=False,
        ) as chunks,
    ):
        for chunk in chunks:
            content = parsing.mark_quoted("\n".join(chunk.line) + "\n").encode()
            size += len(content)
            check_bytes(path, size)
            yield content


def of_workbook(
    path: Path, sheet: str | None, header: parsing.HeaderOption, skipped: Collection[int]
) -> Grid:
    """Read a sheet's cells. It may have titles as text may, but it stores its numbers."""
    table = _sheet(path, sheet)
    head = table.head(parsing.rows_to_inspect(header, skipped)).to_numpy(na_value="")
    found = parsing.find_header(parsing.as_rows(head, skipped), header)
    places = np.setdiff1d(np.arange(found.start, len(table)), list(skipped))
    table = _numbered(table.iloc[places], places)
    # An empty cell is "", and only a formula that has an error or no value is NaN.
    errors = np.argwhere(table.isna())
    if len(errors):
        row, column = errors[0]
        name = parsing.cell_at(found.names, column) or f"column {column + 1}"
        warn_of_data(
            f"In {path}, formulas with an error such as #DIV/0!, or with no stored value, are read "
            f"as missing ({len(errors)} in all). The first is in column {name!r}, row "
            f"{table.index[row]}. Mend or empty them, or let a spreadsheet compute and save them."
        )
    return table, found


def _sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    if path.suffix.lower() == ".ods" and find_spec("odf") is None:
        raise ValueError("it is an OpenDocument file. Save it as .xlsx, or `pip install odfpy`.")
    with pd.ExcelFile(path) as book:
        names = book.sheet_names
        if sheet is None and len(names) > 1:
            warn_of_data(f"{path} has the sheets {listing(names)}. The first is read; see --sheet.")
        table = pd.read_excel(book, sheet or 0, header=None, dtype=object, na_filter=False)
        if not hasattr(book.book, "worksheets"):  # only openpyxl's books tell of formulas
            return table
        name = sheet if isinstance(sheet, str) else names[sheet or 0]
        places = _uncomputed(path, book.book[name])
    if not places:
        return table
    rows, columns = np.transpose(places)
    # pandas has cut off the last rows and columns if they have no value.
    grid = np.full(np.maximum(table.shape, (rows.max() + 1, columns.max() + 1)), "", object)
    grid[: len(table), : table.shape[1]] = table
    grid[rows, columns] = np.nan
    return pd.DataFrame(grid, dtype=object)


def _uncomputed(path: Path, values: Any) -> list[tuple[int, int]]:
    """Find the formulas that a program wrote with no value. `values` is openpyxl's sheet."""
    with pd.ExcelFile(path, engine="openpyxl", engine_kwargs={"data_only": False}) as book:
        written = book.book[values.title]
        written.reset_dimensions()  # the stored ones may be wrong
        formulas = {(x.row, x.column) for row in written.rows for x in row if x.data_type == "f"}
    if not formulas:
        return []
    # A formula whose value is the empty text has another type.
    return [
        (row, column)
        for row, found in enumerate(values.rows)
        for column, cell in enumerate(found)
        if cell.value is None and cell.data_type == "n" and (row + 1, column + 1) in formulas
    ]


# MERGED: Tables in the formats that store their types: Parquet, Feather and Stata.


def read_typed(path: Path, labels: Container[str]) -> pd.DataFrame:
    """Read the table with its amounts as numbers. `labels` has columns' names in lower case."""
    table = _frame(path)
    is_stata = suffix_of(path) == ".dta"
    for place, (name, column) in enumerate(list(table.items())):
        is_label = str(name).casefold() in labels
        if pd.api.types.infer_dtype(column) == "decimal" and not is_label:
            amounts = column.to_numpy(float, na_value=np.nan)
            table.isetitem(place, whole_as_integers(amounts))
        elif is_stata and column.dtype.kind == "O":
            table[name] = _stata_column(path, column, is_label)
    return table


def read_exactly(path: Path) -> pd.DataFrame:
    """Read the values as stored. With NumPy's types, a gap would make long integers floats."""
    if suffix_of(path) == ".dta":
        return _frame(path)
    return _frame(path, dtype_backend="numpy_nullable")


def _frame(path: Path, **options: Any) -> pd.DataFrame:
    """Read the file with its rows numbered from 1. An index that says more becomes columns."""
    suffix = suffix_of(path)
    readers: dict[str, Callable[..., pd.DataFrame]] = {
        ".dta": pd.read_stata,
        ".feather": pd.read_feather,
    }
    reader = readers.get(suffix, pd.read_parquet)
    with unzipped(path) as source:
        table = reader(source, **options)
    only_counts_rows = table.index.name is None and table.index.dtype.kind == "i"
    table = table.reset_index(drop=only_counts_rows)
    return table.rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1, name=ROW))


def _stata_column(path: Path, column: pd.Series, is_label: bool) -> pd.Series:
    """Read a Stata column of text or of labelled values.

    Stata's missing text is empty, and a number may have labels for only some of its values.
    """
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.mask(column == "")
    named = [level for level in column.cat.categories if isinstance(level, str)]
    if len(named) == len(column.cat.categories):
        return column
    if is_label:
        return column.cat.rename_categories(str) if named else column
    numbers = _frame(path, columns=[column.name], convert_categoricals=False)[column.name]
    if named:
        meanings = [f"{numbers[column == label].iloc[0]:g} = {label}" for label in named]
        warn_of_data(
            f"In {path}, column {column.name!r} has labels for only some of its values "
            f"({listing(meanings, 3)}), so it is read as numbers. If one stands for a missing "
            f"value, recode it. For a factor, write C({column.name}), or name it in labels=."
        )
    return numbers
