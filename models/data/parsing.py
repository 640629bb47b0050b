"""What pandas leaves to its caller: a table's separator, its header and its decimal mark.

Nothing is guessed silently. A column becomes numbers only if every cell has exactly one reading,
and a first row that could be a header or data gets a warning.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data

Rows = list[list[str]]
HeaderOption = int | str | None
"""The word "infer", None, or as in pandas the header's position among the non-empty rows."""

ROW = "row"
"""The name of a table's index if it holds each row's number in the file."""
MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A"])

_SEPARATORS = "\t;|, "
"""A tie goes to the first, so those that also occur inside cells come last."""
_SAMPLE_ROWS = 100
"""The separator and the header are inferred from this many rows."""
_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|[Ii]nf)")
"""A number with at most one point or comma: 12, -0,5, .5e-3 or Inf."""
_INTEGER = re.compile(r"[-+]?\d{1,18}")  # int64 always holds 18 digits
_PADDED = re.compile(r"0\d\d+")  # a code such as 007; two digits, as in 07, may be a month
_QUOTED = "\ue000"  # a private-use character, which marks a quoted cell through pandas' parser
_BOOLEANS = {"true": True, "false": False}

# These patterns match lower-case text. They only recognise a cell, for a message or a choice.
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"  # 2024-03-01 or 1/3/24
    rf"|\d\d?[-. ]+{_MONTH}[- ]\d+"  # 1 march 2024 or 01-mar-24
    rf"|{_MONTH} \d\d?,? \d{{4}}"  # march 1, 2024
)
_DATE = rf"(?:{_DAY})(?:[ t]\d\d?:\d\d.*)?"  # a day, perhaps with a time
_QUANTITY = (
    "[-+−(]?[$€£]? ?[-+−]?"  # a sign or an accountant's bracket, and a currency
    "[.,]?\\d[\\d.,'’ \u00a0\u202f]*"  # digits, with any marks or spaces among them
    "(?:e[-+]?\\d+)?"  # an exponent
    "[%$€£)]?-?"  # a unit or the closing bracket, and a trailing minus
)


# Single cells


def look_like_dates(column: pd.Series) -> pd.Series:
    return column.astype(str).str.lower().str.fullmatch(_DATE)


def look_like_numbers(column: pd.Series) -> pd.Series:
    """True for cells such as 25%, 1,200 or $5, which are seldom meant as labels."""
    text = column.astype(str).str.lower()
    return text.str.fullmatch(_QUANTITY) & ~text.str.fullmatch(_DATE)


def have_ambiguous_points(column: pd.Series) -> pd.Series:
    """True for text such as 1.200, if no other cell shows what the point means."""
    text = column.map(lambda cell: cell if isinstance(cell, str) else "").astype(str)
    return text.str.contains(".", regex=False) & (not _is_decimal_mark(".", text.tolist()))


def mark_quoted(text: str) -> str:
    """Mark quoted words such as "NA", which R writes for a label and not for a missing value."""
    words = "|".join(map(re.escape, filter(None, MISSING)))
    # A quote beside another quote is an escaped one, inside a longer cell.
    return re.sub(f'"(?<!"")({words})"(?!")', f'"{_QUOTED}\\1"', text)


def unmarked(cell: str) -> str:
    return cell.replace(_QUOTED, "")


def tidied(cell: object) -> object:
    """Return NaN for a missing cell, a workbook's number as it is, or stripped text."""
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return cell
    text = str(cell).strip()
    return np.nan if text in MISSING else text


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


# The separator and the header


class Header(NamedTuple):
    names: list[str]
    """The column names. A bare matrix has none."""
    start: int
    """The number of rows above the data."""
    warning: str = ""
    """What to tell the user if the first row could be a header or data."""


def filled_width(row: list[str]) -> int:
    """Return a row's width up to its last non-empty cell."""
    return max((width for width, cell in enumerate(row, 1) if cell), default=0)


def cell_at(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def rows_to_inspect(header: HeaderOption, skipped: Collection[int]) -> int:
    above_header = max(header, 0) if isinstance(header, int) else 0
    return _SAMPLE_ROWS + len(skipped) + above_header


def as_rows(records: Iterable[Iterable[object]], skipped: Container[int]) -> Rows:
    """Return each cell as text. A skipped row is emptied, so that the rest keep their numbers."""
    return [
        [] if i in skipped else [unmarked(str(cell)).strip() for cell in record]
        for i, record in enumerate(records)
    ]


def split(lines: list[str], sep: str | None, skipped: Container[int]) -> tuple[str, Rows]:
    """Return the separator and the rows. By default it is the one that aligns the most rows."""
    splits = {
        separator: as_rows(csv.reader(lines, delimiter=separator, skipinitialspace=True), skipped)
        for separator in ([sep] if sep else _SEPARATORS)
    }
    return max(splits.items(), key=lambda split: _aligned_rows(*split))


def _aligned_rows(separator: str, rows: Rows) -> int:
    """Count the rows of the commonest width, or return 0 if this cannot be the separator."""
    wide = [row for row in rows if any(row) and len(row) > 1]
    if 2 * len(wide) <= sum(map(any, rows)):  # most rows must be split
        return 0
    # Spaces separate only numbers, since a label may hold them.
    if separator == " " and not all(_is_number(cell) for cell in wide[-1] if cell):
        return 0
    # One column with decimal commas splits into integers, and has no wide header.
    if separator == "," and all(len(row) == 2 and "".join(row).isdigit() for row in wide):
        return 0
    return max(Counter(map(len, wide)).values())


def spans_rows(cell: str, sep: str, width: int) -> bool:
    """True if a quoted cell with line breaks is really rows of the table, between stray quotes."""
    lines = [line.split(sep) for line in cell.split("\n")]
    numeric = [line for line in lines if any(_is_number(part.strip()) for part in line)]
    is_prose = f"{sep} " in cell
    if not is_prose and any(len(line) == width and line in numeric for line in lines[1:-1]):
        return True
    # A ditto mark is a cell of its own, so a separator or a line break stands beside it.
    bare, delimiters = cell.strip(" "), (sep, "\n")
    is_ditto = bare.startswith(delimiters) and (bare.endswith(delimiters) or not is_prose)
    return is_ditto and bool(numeric) and cell.count(sep) >= width - 1


def find_header(rows: Rows, header: HeaderOption, may_be_from_r: bool = False) -> Header:
    """Find the header among a file's first rows, or take the one that the user names."""
    nonempty = [i for i, row in enumerate(rows) if any(row)]
    if not nonempty:
        raise ValueError("it is empty.")
    if header is None:
        return Header([], 0)
    if may_be_from_r and header in ("infer", 0) and _has_rs_header([rows[i] for i in nonempty]):
        return Header(["", *rows[nonempty[0]]], nonempty[0] + 1)
    if header != "infer":
        if isinstance(header, str) or header not in range(len(nonempty)):
            raise ValueError(f"header must be None or 0 to {len(nonempty) - 1}, not {header!r}.")
        return Header(rows[nonempty[header]], nonempty[header] + 1)
    if max(map(filled_width, rows)) == 1:
        return _header_of_one_column(rows, nonempty)
    return _header_of_columns(rows, nonempty)


def _has_rs_header(rows: Rows) -> bool:
    """True if the header has no cell above the row names, as R's `write.table` writes it."""
    header, *below = rows
    if not below or not all(header) or any(len(row) != len(header) + 1 for row in below):
        return False
    names, *columns = zip(*below, strict=True)
    are_counts = all(map(str.isdigit, names))
    # One word above two columns is more often a title, unless the rows are numbered.
    are_words = len(header) > 1 and not any(map(_is_number, names))
    has_numbers = any(all(_is_number(x) or x in MISSING for x in column) for column in columns)
    is_filled = any(columns[-1])  # rows that end in a separator have a last cell too
    return (are_counts or are_words) and len(set(names)) == len(names) and has_numbers and is_filled


def _header_of_one_column(rows: Rows, nonempty: list[int]) -> Header:
    """Take the last word above the first number, or the file's first row if there is no number."""
    start = min((i for i in nonempty if _is_number(rows[i][0])), default=1)
    words = [i for i in nonempty if i < start and rows[i][0] not in MISSING]
    return Header(rows[words[-1]], words[-1] + 1) if words else Header([], 0)


def _header_of_columns(rows: Rows, nonempty: list[int]) -> Header:
    """Decide whether the first row of the table's usual width is its header, or data."""
    [(width, _)] = Counter(filled_width(rows[i]) for i in nonempty).most_common(1)
    first = next(i for i in nonempty if filled_width(rows[i]) >= max(width, 2))
    row = rows[first]
    below = [rows[i] for i in nonempty if i > first]
    cells = [cell for cell in row if cell]
    words = [i for i, cell in enumerate(row) if cell not in MISSING and not _is_number(cell)]

    def warning(taken: str, other: str) -> str:
        return (
            f"row {first + 1} ({', '.join(cells[:4])}) is taken as {taken}. If it is not, pass "
            f"header={other} (--header {other.lower()})."
        )

    def is_above_numbers(column: int) -> bool:
        return bool(below) and all(_is_number(cell_at(other, column)) for other in below)

    if any(map(is_above_numbers, words)):
        return Header(row, first + 1)
    # A column may be named 2024, but hardly 0.25.
    has_fractions = any(_is_number(cell) and not cell.isdigit() for cell in cells)
    counts_up = cells == [str(i) for i in range(len(cells))]  # as pandas names columns
    if counts_up or (words and not has_fractions):
        unclear = bool(row[0]) and all(map(_is_number, cells[1:]))
        return Header(row, first + 1, warning("the header", "None") if unclear else "")

    # That row holds data. The one above may be a header with no cell for the row names.
    above = rows[first - 1] if first else []
    if filled_width(above) == width - 1 and not _is_number(cells[0]):
        return Header(["", *above], first)
    # Otherwise the header is the widest row above, unless all are titles of one cell.
    if any(filled_width(other) > 1 for other in rows[:first]):
        return Header(max(rows[:first], key=filled_width), first)
    unclear = bool(words) or not row[0]
    return Header([], first, warning("data", str(nonempty.index(first))) if unclear else "")


# From text to numbers


def parse_columns(
    text: pd.DataFrame,
    labels: Container[str],
    decimal: str | None,
    thousands: str | None,
    may_hold_labels: bool,
) -> pd.DataFrame:
    """Turn each column of `tidied` cells into numbers or booleans, if it holds only those.

    `labels` has the lower-case names of the columns that must keep their spelling. With
    `may_hold_labels`, warn of any other column in which two spellings become one number.
    """
    columns = dict(zip(text.columns, map(_Column, text.to_numpy().T), strict=True))
    if thousands and not decimal:
        decimal = "," if thousands == "." else "."
    decimal = decimal or _find_decimal_mark(columns.values())

    parsed = {}
    for name, column in columns.items():
        is_label = name.casefold() in labels
        values = column.numbers(decimal, thousands)
        if values is None or column.loses_spelling(values, is_label):
            values = column.booleans_or_text(is_label)
        elif may_hold_labels:
            _warn_of_merged_labels(name, column, values)
        if not column.is_complete:
            values = np.append(values, np.nan)  # which the code −1 picks
        parsed[name] = values[column.codes]
    return pd.DataFrame(parsed, text.index)


def integers_if_exact(numbers: np.ndarray) -> np.ndarray:
    exact = numbers.dtype.kind == "f" and (abs(numbers) < 2**53).all()  # float64 skips larger ones
    return numbers.astype(np.int64) if exact and (numbers % 1 == 0).all() else numbers


class _Column:
    """A column as its distinct cells, in a plain list. Its methods return a value for each.

    pandas' string methods take longer to start than a short column takes to parse.
    """

    def __init__(self, rows: np.ndarray) -> None:
        self.codes, distinct = pd.factorize(rows)
        self.cells = distinct.tolist()
        self.is_complete = bool((self.codes >= 0).all())
        # The rest are a workbook's numbers, or a quoted "NA", which is missing among numbers.
        self.is_numeral = [isinstance(cell, str) and cell[0] != _QUOTED for cell in self.cells]
        self.numerals = [cell.replace("−", "-") for cell in compress(self.cells, self.is_numeral)]

    def spellings(self) -> list[str]:
        return [unmarked(str(cell)) for cell in self.cells]

    def numbers(self, decimal: str, thousands: str | None) -> np.ndarray | None:
        """Return the numbers, or None unless every cell has exactly one reading."""
        numbers = _parse_numerals(self.numerals, decimal, thousands)
        if numbers is None:
            return None
        if not all(self.is_numeral):
            mixed = np.array([np.nan if isinstance(x, str) else x for x in self.cells], float)
            mixed[self.is_numeral] = numbers
            numbers = mixed
        return integers_if_exact(numbers) if self.is_complete else numbers

    def loses_spelling(self, numbers: np.ndarray, is_label: bool) -> bool:
        """True for codes such as 007, and for labels that would not print as they were typed."""
        if not is_label:
            return any(map(_PADDED.fullmatch, self.numerals))
        if not self.is_complete:  # beside a NaN, the label 7 would become 7.0
            return True
        typed = [spelling.removesuffix(".0") for spelling in self.spellings()]
        printed = [str(number).removesuffix(".0") for number in numbers.tolist()]
        return typed != printed or len(set(typed)) < len(typed)

    def booleans_or_text(self, is_label: bool) -> np.ndarray:
        spellings = self.spellings()
        booleans = [_BOOLEANS.get(spelling.lower()) for spelling in spellings]
        merges_labels = is_label and len(set(booleans)) < len(booleans)
        if self.is_complete and None not in booleans and not merges_labels:
            return np.array(booleans)
        return np.array(spellings, object)


def _grouped(mark: str) -> str:
    """Return the pattern of an integer with this mark between thousands, as in 1,200,000."""
    return rf"[-+]?[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+"


def _is_decimal_mark(mark: str, numerals: list[str]) -> bool:
    """True if some numeral has this mark where it cannot separate thousands."""
    if mark not in "".join(numerals):  # much faster than the search below
        return False
    grouped = re.compile(_grouped(mark))
    return any(mark in numeral and not grouped.fullmatch(numeral) for numeral in numerals)


def _find_decimal_mark(columns: Iterable[_Column]) -> str:
    """Return a comma if the file has numbers such as 0,25 and none such as 0.25."""
    found: set[str] = set()
    for column in columns:
        marks = {mark for mark in {".", ","} - found if _is_decimal_mark(mark, column.numerals)}
        if marks and all(map(_NUMBER.fullmatch, column.numerals)):
            found |= marks
    return "," if found == {","} else "."


def _parse_numerals(numerals: list[str], decimal: str, thousands: str | None) -> np.ndarray | None:
    if thousands:
        grouped = re.compile(_grouped(thousands) + r"(?:[.,]\d*)?")
        numerals = [x.replace(thousands, "") if grouped.fullmatch(x) else x for x in numerals]
    if not all(map(_NUMBER.fullmatch, numerals)):
        return None
    if all(map(_INTEGER.fullmatch, numerals)):
        return np.array(list(map(int, numerals)), np.int64)
    marks = [mark for mark in ".," if mark in "".join(numerals)]
    if len(marks) > 1 or any(m != decimal and not _is_decimal_mark(m, numerals) for m in marks):
        return None  # 1,200 is ambiguous; whoever needs numbers from the column names the cell
    return np.array([float(numeral.replace(",", ".")) for numeral in numerals])


def _warn_of_merged_labels(name: str, column: _Column, numbers: np.ndarray) -> None:
    """Warn of cells such as 1.1 and 1.10, unless the column lies in [0, 1] as data does."""
    if len(pd.unique(numbers)) == len(numbers) or not ((numbers < 0) | (numbers > 1)).any():
        return
    first: dict[float, str] = {}
    for number, spelling in zip(numbers.tolist(), column.spellings(), strict=True):
        if first.setdefault(number, spelling) != spelling:
            warn_of_data(
                f"In column {name!r}, {listing([first[number], spelling])} are read as one "
                f"number. If they are labels, pass labels=[{name!r}] to read_table."
            )
            return
