"""Reading a table from text, a workbook, Parquet, Feather or Stata, and writing one as text."""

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
from .parsing import ROW, Header, HeaderOption

TEXT = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STORED = (".parquet", ".pq", ".feather", ".dta")
"""The formats that store their header and their types."""

_MAX_BYTES = 4 * 2**30
"""A table is held in memory. The limit also applies to text as it is decompressed."""
_LINES_AT_ONCE = 4096
_SUMMARY = r"(grand |overall )?(totals?|sum|mean|average|overall|all)( ?\(.*\))?:?"
"""The lower-case names of a row that summarises the others."""
_SUMMARY_ROWS = 3
"""At most this many last rows are summaries. Further up, such a name is an ordinary label."""
_ROWS_TO_SEARCH = 200
"""The error for a missing column looks for its name in this many rows."""
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
"""A spreadsheet may run a cell that starts with one of these."""
_SIGNED_NUMBER = re.compile(r"[-+](?:[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?%?|[Ii]nf)?")
"""Text that starts so but is harmless: -1.200,5, +3e-2, -5%, -Inf or a lone sign."""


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
    """Read a table as people save it: text, Excel, Parquet, Feather or Stata.

    The last suffix that names a format counts, so `survey.dta.csv` is text, as is a file with an
    unknown suffix. Text may be compressed as `.gz`, `.bz2`, `.xz` or `.zip`. A zip file must hold
    one table, apart from hidden files. `.ods` needs `pip install odfpy`.

    In text and workbooks:

    - Titles above the header and empty rows are skipped. You get a warning if the first row could
      be either a header or data.
    - A column becomes numbers only if every cell has one reading. Decimal commas are understood.
      `1,200` stays text, unless other numbers in the file show that the comma is the decimal mark.
    - Empty cells, `NA`, `N/A`, `NaN`, `NULL` and `#N/A` are missing. In a column of text, `"NA"` in
      quotes is a label, as R means it.
    - The row names that R's `write.table` and `write.csv` save become `column 1`.
    - A quoted cell may span lines. It is refused if those lines look like rows, as they do between
      two ditto marks.
    - A formula with an error, such as `#DIV/0!`, or with no stored value is missing, with a
      warning.

    Parquet's decimals become numbers, and Stata's empty text is missing. A Stata column with a
    label for every value is categorical. One with labels for only some values is numeric, with a
    warning.

    Args:
        path: the file.
        labels: columns that hold labels, which stay as typed: 1.1 and 1.10 are then two groups.
            The models keep North and north apart too, but warn of such labels.
        sep: the one character between cells. By default it is a tab, a semicolon, a bar, a comma
            or, between numbers, spaces.
        decimal, thousands: the marks in numbers. They do not apply to a workbook's numeric cells.
        header: the header's row, counted from 0 among the rows that are neither skipped nor empty;
            or None if there is no header.
        encoding: a text file's encoding; UTF-8 by default.
        sheet: the name of a workbook's sheet; the first by default.
        skiprows: how many rows to skip at the top, or a list of rows to skip, counted from 0. For a
            survey with two rows of notes under its header, pass `[1, 2]`. For a GEO series matrix,
            pass the number of lines above `ID_REF`, and `skipfooter=1`.
        skipfooter: how many non-empty rows to skip at the bottom. Unless it is 0, a last row with a
            name such as Total is refused.

    Returns:
        A data frame, indexed by each row's number in the file as a spreadsheet shows it.

    Raises:
        ValueError: if the file is not a table. The message names the row at fault, if there is one.

    >>> _ = Path("cover.csv").write_text("A title\\n\\ncover;site\\n0,25;north\\n0,5;south\\n")
    >>> read_table("cover.csv")
         cover   site
    row
    4     0.25  north
    5     0.50  south
    """
    table, _ = _read(
        path,
        labels,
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


def read_matrix(path: str | Path, labels: Collection[str], **options: Any) -> pd.DataFrame:
    """Read a table that is numeric apart from its labels, which lets pandas parse the numbers."""
    table, _ = _read(path, labels, is_matrix=True, **options)
    return table


def read_with_originals(
    path: str | Path, labels: Collection[str], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `read_table`'s result, and the same cells exactly as the file has them."""
    table, originals = _read(path, labels, **options)
    if originals is None:
        path = user_path(path)
        # With NumPy's types, a missing value would turn long integers into floats.
        exact = {} if _format_of(path) == ".dta" else {"dtype_backend": "numpy_nullable"}
        return table, _stored_frame(path, **exact)
    unmark = np.frompyfunc(lambda x: parsing.unmarked(x) if isinstance(x, str) else x, 1, 1)
    return table, pd.DataFrame(unmark(originals.to_numpy()), table.index, table.columns, object)


def column_name(table: pd.DataFrame, name: str) -> Any:
    """Return the name as given or, failing that, the only one that differs in case; or None."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if str(column).casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column that `column_name` finds, under the name that was asked for."""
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
    """Suggest another header, if the table comes from a file that may have one."""
    if table.index.name != ROW or table.empty or table.index.dtype.kind != "i":
        return ""
    for row, cells in table.head(_ROWS_TO_SEARCH).select_dtypes(exclude="number").iterrows():
        if name.casefold() in (str(cell).casefold() for cell in cells):
            return (
                f" Row {row} has that name. If that row is the header, give "
                f"--skiprows {cast(int, row) - 1} --header 0."
            )
    if table.index[0] > 2 or "column 2" in table:  # there were titles, or there was no header
        return " If the header was mistaken, give --header or --skiprows."
    return ""


def write_table(path: Path, table: pd.DataFrame, index: bool = True) -> None:
    """Write a .csv or .tsv file in which no text can act as a spreadsheet's formula."""
    table = table.reset_index(drop=not index, allow_duplicates=True)
    for i, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            # As objects, since pandas would turn integers beside a missing value into floats.
            escaped = np.frompyfunc(_escaped, 1, 1)(table.iloc[:, i].to_numpy(object))
            table.isetitem(i, pd.Series(escaped, dtype=object).array)
    sep = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    write_atomically(path, table.rename(columns=_escaped).to_csv(index=False, sep=sep).encode())


def _escaped(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run."""
    if not isinstance(cell, str) or _SIGNED_NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


# Any format


def _read(
    path: str | Path,
    labels: Collection[str],
    *,
    is_matrix: bool = False,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: HeaderOption = "infer",
    encoding: str | None = None,
    sheet: str | None = None,
    skiprows: int | Sequence[int] | None = None,
    skipfooter: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return the table and, if it was parsed from cells and is not a matrix, those cells."""
    path = user_path(path)
    _check_bytes(path, path.stat().st_size)
    labels = {name.casefold() for name in ([labels] if isinstance(labels, str) else labels)}
    skipped = _skipped_rows(skiprows)
    if skipfooter is not None and (not isinstance(skipfooter, int | np.integer) or skipfooter < 0):
        raise ValueError(f"skipfooter must be a count of rows, not {skipfooter!r}.")

    with _naming_the_file(path):
        if _format_of(path) in STORED:
            if skipped or skipfooter:
                warn_of_data(f"{path} stores its header, so skiprows and skipfooter are ignored.")
            return _read_stored(path, labels), None
        if _format_of(path) in WORKBOOKS:
            cells, found = _workbook_cells(path, sheet, header, skipped)
        else:
            text_columns = labels if is_matrix and not thousands else None
            cells, found = _text_cells(path, sep, header, skipped, encoding, text_columns)
    if found.warning:
        warn_of_data(f"In {path}, {found.warning}")

    table = _map_text(cells, _tidied).dropna(how="all")
    if skipfooter:
        table = table.iloc[:-skipfooter]
    names = _column_names(table, found.names, path)
    table = _map_text(
        table[list(names)].rename(columns=names),
        lambda text: parsing.parse_columns(text, labels, decimal, thousands, not is_matrix),
    )
    if skipfooter != 0:
        _refuse_summary_row(table, path, skipfooter or 0)
    return table, None if is_matrix else cells.loc[table.index, list(names)]


def _format_of(path: Path) -> str:
    """Return the format's suffix: .csv for survey.dta.csv, and .dta for survey.dta.gz."""
    if path.suffix.lower() in WORKBOOKS:
        return path.suffix.lower()
    known = [suffix for suffix in map(str.lower, path.suffixes) if suffix in TEXT + STORED]
    return known[-1] if known else ".csv"


def _check_bytes(path: Path, size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(f"{path} is over the limit of 4 GiB for a table. Use a .npy file.")


def _skipped_rows(skiprows: int | Sequence[int] | None) -> Collection[int]:
    given = np.asarray(0 if skiprows is None else skiprows)
    if given.size and (given.dtype.kind not in "iu" or given.ndim > 1 or given.min() < 0):
        raise ValueError(f"skiprows must be a count, or a list of rows from 0, not {skiprows!r}.")
    return set(given.tolist()) if given.ndim else range(given.item())


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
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
        if _format_of(path) in TEXT:
            message += " (The options sep, header, skiprows and encoding say how text is written.)"
        raise ValueError(message) from error


@contextmanager
def _unzipped(path: Path) -> Iterator[Path | IO[bytes]]:
    """Open a zip file's one table, which pandas refuses beside macOS's hidden files."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with zipfile.ZipFile(path) as archive:
        names = [
            name
            for name in archive.namelist()
            if not (name.endswith("/") or name.startswith("__MACOSX/") or Path(name).name[0] == ".")
        ]
        if len(names) != 1:
            found = listing(names) or "no file"
            raise ValueError(f"it holds {found}. Unpack it, and name one table.")
        _check_bytes(path, archive.getinfo(names[0]).file_size)
        with archive.open(names[0]) as file:
            yield file


def _map_text(table: pd.DataFrame, convert: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """Convert all non-numeric columns in one step, which is fast however wide the table is."""
    text = table.select_dtypes(exclude="number")
    return pd.concat([table.drop(columns=text.columns), convert(text)], axis=1)[table.columns]


def _tidied(text: pd.DataFrame) -> pd.DataFrame:
    cells = np.frompyfunc(parsing.tidied, 1, 1)(text.to_numpy(object))
    return pd.DataFrame(cells, text.index, text.columns, object)


def _numbered(table: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """Index the rows by their positions in the file, counted from 1 as a spreadsheet does."""
    return table.set_axis(pd.Index(positions + 1, name=ROW))


def _column_names(table: pd.DataFrame, header: list[str], path: Path) -> dict[int, str]:
    """Return, by position, a name for each column that has a name or a value."""
    if table.empty:
        raise ValueError(f"{path} has a header but no rows of data.")
    header = header + [""] * (table.shape[1] - len(header))
    if any(header):
        extra = table.iloc[:, parsing.filled_width(header) :].dropna(how="all")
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


def _refuse_summary_row(table: pd.DataFrame, path: Path, skipfooter: int) -> None:
    for _, text in table.select_dtypes(exclude=["number", "bool"]).items():
        is_summary = text.astype(str).str.lower().str.fullmatch(_SUMMARY)
        if is_summary.iloc[-1] and not is_summary.iloc[:-_SUMMARY_ROWS].any():
            count = skipfooter + len(text) - int(is_summary.argmax())
            raise ValueError(
                f"In {path}, the last row ({table.index[-1]}) is named {text.iloc[-1]!r}. If it "
                f"sums up the others, give --skipfooter {count} (skipfooter={count}). If it is "
                "data, give --skipfooter 0."
            )


# Text


def _text_cells(
    path: Path,
    sep: str | None,
    header: HeaderOption,
    skipped: Collection[int],
    encoding: str | None,
    text_columns: Container[str] | None,
) -> tuple[pd.DataFrame, Header]:
    """Return the cells below the header, as text.

    With `text_columns`, only those and the first stay text, and pandas may parse the others.
    """
    content = b"".join(_utf8_chunks(path, encoding))
    head = list(islice(io.BytesIO(content), parsing.rows_to_inspect(header, skipped)))
    sep = "\t" if sep in (r"\t", "tab") else sep
    sep, rows = parsing.split([line.decode() for line in head], sep, skipped)
    # In other files, a header that is one cell short has as likely lost its last name.
    may_be_from_r = sep in "\t " or (bool(head) and head[-1].startswith(b'"'))
    found = parsing.find_header(rows, header, may_be_from_r)
    width = max(map(len, rows[max(found.start - 1, 0) :]))

    dtype: type | dict[Hashable, type] = object
    # A comma inside a cell may be a decimal mark, which pandas cannot decide.
    if text_columns is not None and b"," not in content.replace(sep.encode(), b""):
        named = (i for i, name in enumerate(found.names) if name.casefold() in text_columns)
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
    row_count = len(table) + len(left_out)
    table = _numbered(table, np.setdiff1d(np.arange(row_count), left_out)[: len(table)])
    if content.count(b"\n") > row_count:  # some cell spans lines
        _refuse_stray_quotes(table, sep, parsing.filled_width(found.names) or width)
    return table, found


def _utf8_chunks(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Let pandas decompress and decode the file, by reading its lines as one column."""
    size = 0
    with (
        _unzipped(path) as source,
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
            _check_bytes(path, size)
            yield content


def _refuse_stray_quotes(table: pd.DataFrame, sep: str, width: int) -> None:
    """Refuse quotes, such as ditto marks, that have made one cell of the rows between them."""
    text = table.select_dtypes(exclude="number")
    for row, cells in zip(text.index, text.to_numpy(object), strict=True):
        multiline = (cell for cell in cells if isinstance(cell, str) and "\n" in cell)
        if any(parsing.spans_rows(cell, sep, width) for cell in multiline):
            raise ValueError(
                f'row {row} has a " that opens a cell, and the next rows lie inside it. If it is a '
                "ditto mark, write the value in its place. Otherwise remove it."
            )


# Workbooks


def _workbook_cells(
    path: Path, sheet: str | None, header: HeaderOption, skipped: Collection[int]
) -> tuple[pd.DataFrame, Header]:
    """Return the cells below the header, as text or as the numbers that the sheet stores."""
    table = _read_sheet(path, sheet)
    head = table.head(parsing.rows_to_inspect(header, skipped)).to_numpy(na_value="")
    found = parsing.find_header(parsing.as_rows(head, skipped), header)
    kept = np.setdiff1d(np.arange(found.start, len(table)), list(skipped))
    table = _numbered(table.iloc[kept], kept)
    errors = np.argwhere(table.isna())
    if len(errors):
        row, column = errors[0]
        name = parsing.cell_at(found.names, column) or f"column {column + 1}"
        warn_of_data(
            f"In {path}, formulas with an error such as #DIV/0!, or with no stored value, are read "
            f"as missing ({len(errors)} in all). The first is in column {name!r}, row "
            f"{table.index[row]}. Fix or clear them, or let a spreadsheet compute and save them."
        )
    return table, found


def _read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    """Return all cells, with "" for an empty one and NaN for a formula that has no value."""
    if path.suffix.lower() == ".ods" and find_spec("odf") is None:
        raise ValueError("it is an OpenDocument file. Save it as .xlsx, or `pip install odfpy`.")
    with pd.ExcelFile(path) as book:
        names = book.sheet_names
        if sheet is None and len(names) > 1:
            warn_of_data(f"{path} has the sheets {listing(names)}. The first is read; see --sheet.")
        table = pd.read_excel(book, sheet or 0, header=None, dtype=object, na_filter=False)
        if not hasattr(book.book, "worksheets"):  # only openpyxl shows formulas
            return table
        name = sheet if isinstance(sheet, str) else names[sheet or 0]
        uncomputed = _uncomputed_formulas(path, book.book[name])
    if not uncomputed:
        return table
    rows, columns = np.transpose(uncomputed)
    # pandas drops the last rows and columns if they have no value.
    cells = np.full(np.maximum(table.shape, (rows.max() + 1, columns.max() + 1)), "", object)
    cells[: len(table), : table.shape[1]] = table
    cells[rows, columns] = np.nan
    return pd.DataFrame(cells, dtype=object)


def _uncomputed_formulas(path: Path, sheet: Any) -> list[tuple[int, int]]:
    """Find the formulas that a program saved with no value, which pandas reads as empty cells."""
    with pd.ExcelFile(path, engine="openpyxl", engine_kwargs={"data_only": False}) as book:
        source = book.book[sheet.title]
        source.reset_dimensions()  # the stored ones may be wrong
        formulas = {(x.row, x.column) for row in source.rows for x in row if x.data_type == "f"}
    if not formulas:
        return []
    # A formula whose value is the empty string has another type.
    return [
        (row, column)
        for row, cells in enumerate(sheet.rows)
        for column, cell in enumerate(cells)
        if cell.value is None and cell.data_type == "n" and (row + 1, column + 1) in formulas
    ]


# Parquet, Feather and Stata


def _read_stored(path: Path, labels: Container[str]) -> pd.DataFrame:
    table = _stored_frame(path)
    for i, (name, column) in enumerate(list(table.items())):
        is_label = str(name).casefold() in labels
        if pd.api.types.infer_dtype(column) == "decimal" and not is_label:
            table.isetitem(i, parsing.integers_if_exact(column.to_numpy(float, na_value=np.nan)))
        elif column.dtype.kind == "O" and _format_of(path) == ".dta":
            table[name] = _stata_column(path, column, is_label)
    return table


def _stored_frame(path: Path, **options: Any) -> pd.DataFrame:
    """Read the file with its rows numbered from 1. A meaningful index becomes columns."""
    readers: dict[str, Any] = {".dta": pd.read_stata, ".feather": pd.read_feather}
    with _unzipped(path) as source:
        table = readers.get(_format_of(path), pd.read_parquet)(source, **options)
    only_counts_rows = table.index.name is None and table.index.dtype.kind == "i"
    table = table.reset_index(drop=only_counts_rows)
    return table.rename(columns=str).set_axis(pd.RangeIndex(1, len(table) + 1, name=ROW))


def _stata_column(path: Path, column: pd.Series, is_label: bool) -> pd.Series:
    """Convert text, where "" is missing, or numbers of which only some may have value labels."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.mask(column == "")
    named = [level for level in column.cat.categories if isinstance(level, str)]
    if len(named) == len(column.cat.categories):
        return column
    if is_label:
        return column.cat.rename_categories(str) if named else column
    numbers = _stored_frame(path, columns=[column.name], convert_categoricals=False)[column.name]
    if named:
        meanings = [f"{numbers[column == label].iloc[0]:g} = {label}" for label in named]
        warn_of_data(
            f"In {path}, column {column.name!r} has labels for only some of its values "
            f"({listing(meanings, 3)}), so it is read as numbers. If one stands for a missing "
            f"value, recode it. For a factor, write C({column.name}), or name it in labels=."
        )
    return numbers
