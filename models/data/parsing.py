"""From a table's text to its values. A column becomes numbers only where that has one reading."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

ROW = "row"
"""The name of the index of a table from a file, which holds each row's number there."""
MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A"])
NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|[Ii]nf)")
"""A number with at most one mark, a point or a comma: 12, -0,5, .5e-3 or Inf."""
_WHOLE = re.compile(r"[-+]?\d{1,18}")  # as many digits as int64 always holds
_PADDED = re.compile(r"0\d\d+")  # a code such as 007; two digits, as in 07, may be a month
_QUOTED = "\ue000"  # a private character, which carries a cell's quotes through the parser
_TRUTH = {"true": True, "false": False}

# These patterns are matched with text in lower case. They recognise a cell, and never read it.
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


def mark_quoted(text: str) -> str:
    """Mark quoted words such as "NA", so that they can be told from missing values.

    R writes a missing value as NA, and a level of that name as "NA". pandas sees no quotes.
    """
    words = "|".join(map(re.escape, filter(None, MISSING)))
    # A quote beside another quote is an escaped one, inside a longer cell.
    return re.sub(f'"(?<!"")({words})"(?!")', f'"{_QUOTED}\\1"', text)


def unmarked(cell: str) -> str:
    return cell.replace(_QUOTED, "")


def is_stored_number(cell: object) -> bool:
    """Tell whether a cell is a number already, as a workbook's are, with no marks to read."""
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def tidied(cell: object) -> object:
    """Give a cell as NaN if it is missing, as its stored number, or as stripped text."""
    if not isinstance(cell, str) and is_stored_number(cell):
        return cell
    text = str(cell).strip()
    return np.nan if text in MISSING else text


class Column(NamedTuple):
    """A column with each distinct cell once, in a plain list.

    pandas' methods for text cost more to start than a short column takes to read.
    """

    cells: list[str | float]
    """The distinct cells that are not missing, as text or as a workbook's numbers."""
    places: np.ndarray
    """Each row's place among the cells, and −1 where it is missing."""
    numerals: list[str]
    """The text that must be numbers if the column is. A quoted "NA" may be a gap among them."""

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
        """Gather the distinct cells of a column that has been `tidied`."""
        places, distinct = pd.factorize(rows)
        cells = distinct.tolist()
        text = [cell for cell in cells if isinstance(cell, str) and cell[0] != _QUOTED]
        return cls(cells, places, [cell.replace("−", "-") for cell in text])

    @property
    def is_complete(self) -> bool:
        return bool((self.places >= 0).all())

    def spellings(self) -> list[str]:
        return [unmarked(str(cell)) for cell in self.cells]

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Spread a value for each distinct cell over the rows. A missing row gets NaN."""
        if not self.is_complete:
            values = np.append(values, np.nan)  # which the place −1 picks
        return values[self.places]


def _grouped(mark: str) -> str:
    """Give the pattern of a whole number with this mark between thousands, as in 1,200,000."""
    return rf"[-+]?[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+"


def _shows(numerals: list[str], mark: str) -> bool:
    """Tell whether some numeral has this mark where it cannot stand between thousands."""
    if mark not in "".join(numerals):  # much faster than the search below
        return False
    grouped = re.compile(_grouped(mark))
    return any(mark in numeral and not grouped.fullmatch(numeral) for numeral in numerals)


class Notation(NamedTuple):
    """How a file writes its numbers."""

    decimal: str
    """The mark that is a decimal mark beyond doubt, even before three digits."""
    thousands: str | None

    @classmethod
    def of(cls, columns: Iterable[Column], decimal: str | None, thousands: str | None) -> Self:
        """Take the marks that the user gives, or else those that numbers such as 0,25 show."""
        if decimal or thousands:
            implied = "," if thousands == "." else "."
            return cls(decimal or implied, thousands)
        shown: set[str] = set()
        for numerals in (column.numerals for column in columns):
            marks = {mark for mark in {".", ","} - shown if _shows(numerals, mark)}
            if marks and all(map(NUMBER.fullmatch, numerals)):
                shown |= marks
        return cls("," if shown == {","} else ".", None)

    def numbers(self, column: Column) -> np.ndarray | None:
        """Give the number in each distinct cell, or None unless all have exactly one reading."""
        read = self._read(column.numerals)
        if read is None or len(read) == len(column.cells):
            return read
        rest = iter(read)
        return np.array([_number_in(cell, rest) for cell in column.cells], float)

    def _read(self, numerals: list[str]) -> np.ndarray | None:
        if mark := self.thousands:
            grouped = re.compile(_grouped(mark) + r"(?:[.,]\d*)?")
            numerals = [x.replace(mark, "") if grouped.fullmatch(x) else x for x in numerals]
        if not all(map(NUMBER.fullmatch, numerals)):
            return None
        if all(map(_WHOLE.fullmatch, numerals)):
            return np.array(list(map(int, numerals)), np.int64)
        marks = [mark for mark in ".," if mark in "".join(numerals)]
        if len(marks) > 1:
            return None
        if any(mark != self.decimal and not _shows(numerals, mark) for mark in marks):
            return None  # 1,200 may be either of two numbers; a check on use names the cell
        return np.array([float(numeral.replace(",", ".")) for numeral in numerals])


def _number_in(cell: str | float, read: Iterator[float]) -> float:
    """Give a cell's number. `read` yields the numerals' values in turn."""
    if not isinstance(cell, str):
        return cell
    return np.nan if cell.startswith(_QUOTED) else next(read)


def whole_as_integers(numbers: np.ndarray) -> np.ndarray:
    """Turn floats into integers, if all of them are exactly that."""
    # From 2⁵³ on, float64 skips integers.
    exact = numbers.dtype.kind == "f" and (abs(numbers) < 2**53).all()
    return numbers.astype(np.int64) if exact and (numbers % 1 == 0).all() else numbers


def values(column: Column, notation: Notation, label: bool) -> np.ndarray:
    """Read a column's rows as numbers, truth values or text.

    A `label` stays text unless its numbers are spelt as it was typed.
    """
    numbers = notation.numbers(column)
    if numbers is not None and column.is_complete:
        numbers = whole_as_integers(numbers)
    if numbers is not None and not _is_text(column, numbers, label):
        return column.by_row(numbers)
    spellings = column.spellings()
    truth = [_TRUTH.get(spelling.lower()) for spelling in spellings]
    merges_labels = label and len(set(truth)) < len(truth)
    if column.is_complete and None not in truth and not merges_labels:
        return column.by_row(np.array(truth))
    return column.by_row(np.array(spellings, object))


def _is_text(column: Column, numbers: np.ndarray, label: bool) -> bool:
    """Tell whether a column that can be read as numbers would lose something by it."""
    if not label:
        return any(map(_PADDED.fullmatch, column.numerals))
    if not column.is_complete:  # beside a gap, the label 7 would become 7.0
        return True
    typed = [spelling.removesuffix(".0") for spelling in column.spellings()]
    spelt = [str(number).removesuffix(".0") for number in numbers.tolist()]
    return typed != spelt or len(set(typed)) < len(typed)


def merged_spellings(column: Column, numbers: np.ndarray) -> list[str]:
    """Find two cells that differ as text and agree as numbers, such as 1.1 and 1.10."""
    if len(pd.unique(numbers[column.places >= 0])) == len(column.cells):
        return []
    # The spare last place takes the missing rows, whose place is −1.
    distinct = np.full(len(column.cells) + 1, np.nan, object)
    distinct[column.places] = numbers
    first: dict[float, str] = {}
    for number, spelling in zip(distinct[:-1], column.spellings(), strict=True):
        if first.setdefault(number, spelling) != spelling:
            return [first[number], spelling]
    return []


def doubtful_points(column: pd.Series) -> pd.Series:
    """Mark text such as 1.200, in a column where no other cell shows what the point means."""
    text = column.map(lambda cell: cell if isinstance(cell, str) else "").astype(str)
    in_doubt = not _shows(text.tolist(), ".")
    return text.str.contains(".", regex=False) & in_doubt


def look_like_dates(column: pd.Series) -> pd.Series:
    return column.astype(str).str.lower().str.fullmatch(_DATE)


def look_like_numbers(column: pd.Series) -> pd.Series:
    """Mark cells such as 25%, 1,200 or $5, which are seldom meant as labels."""
    text = column.astype(str).str.lower()
    return text.str.fullmatch(_QUANTITY) & ~text.str.fullmatch(_DATE)


# MERGED: Where a table's separator and header are, from its first lines.


Rows = list[list[str]]
HeaderOption = int | str | None
"""The word "infer", None, or as in pandas the count of rows above the header, less empty ones."""

_SEPARATORS = "\t;|, "
"""A tie goes to the first, so those that also stand inside cells come last."""
_SAMPLE_ROWS = 100
"""How many rows show the layout. More would outvote longer titles, and take longer to split."""


class Header(NamedTuple):
    """What the rows above a table's data say of it."""

    names: list[str]
    """The columns' names, of which a bare matrix has none."""
    start: int
    """The number of rows above the data."""
    doubt: str = ""
    """What to tell the user where the first row could be read either way."""


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def filled(row: list[str]) -> int:
    """Give a row's width, up to its last cell that is not empty."""
    return max((place for place, cell in enumerate(row, 1) if cell), default=0)


def cell_at(row: list[str], place: int) -> str:
    """Give a row's cell, which is empty where the row is too short to have it."""
    return row[place] if place < len(row) else ""


def rows_to_inspect(header: HeaderOption, skipped: Collection[int]) -> int:
    """Give how many of a file's first rows reach well past its header."""
    above_header = max(header, 0) if isinstance(header, int) else 0
    return _SAMPLE_ROWS + len(skipped) + above_header


def as_rows(records: Iterable[Iterable[object]], skipped: Container[int]) -> Rows:
    """Give each cell as bare text. A skipped row is emptied, so the rest keep their numbers."""
    return [
        [] if place in skipped else [unmarked(str(cell)).strip() for cell in record]
        for place, record in enumerate(records)
    ]


def split(lines: list[str], sep: str | None, skipped: Container[int]) -> tuple[str, Rows]:
    """Give the separator and the split lines. By default it gives the most lines one width."""
    if not any(line.strip() for line in lines):
        raise ValueError("it is empty.")
    splits = {}
    for separator in [sep] if sep else _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        splits[separator] = as_rows(reader, skipped)
    return max(splits.items(), key=lambda split: _agreement(*split))


def _agreement(separator: str, rows: Rows) -> int:
    """Count the rows of the commonest width, or give 0 if this cannot be the separator."""
    written = [row for row in rows if any(row)]
    wide = [row for row in written if len(row) > 1]
    if 2 * len(wide) <= len(written):  # most rows must be split
        return 0
    # Spaces separate only numbers, since a label may hold them.
    if separator == " " and not all(_is_number(cell) for cell in wide[-1] if cell):
        return 0
    # One column with decimal commas splits into whole numbers, and has no wide header.
    if separator == "," and all(len(row) == 2 and "".join(row).isdigit() for row in wide):
        return 0
    return max(Counter(map(len, wide)).values())


def find_header(rows: Rows, header: HeaderOption, may_be_from_r: bool = False) -> Header:
    """Find the header among a file's first rows, or take the one that the user names."""
    written = [place for place, row in enumerate(rows) if any(row)]
    if not written:
        raise ValueError("it is empty.")
    if header is None:
        return Header([], 0)
    if may_be_from_r and header in ("infer", 0) and _lacks_row_names([rows[i] for i in written]):
        return Header(["", *rows[written[0]]], written[0] + 1)
    if header != "infer":
        if isinstance(header, str) or header not in range(len(written)):
            raise ValueError(f"header must be None or 0 to {len(written) - 1}, not {header!r}.")
        place = written[header]
        return Header(rows[place], place + 1)
    if max(map(filled, rows)) == 1:
        return _header_of_one_column(rows, written)
    return _header_of_columns(rows, written)


def _lacks_row_names(rows: Rows) -> bool:
    """Tell whether the first row is a header with no cell above the rows' names, as R writes it."""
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


def holds_rows(cell: str, sep: str, width: int) -> bool:
    """Tell whether a quoted cell with line breaks is rows of the table, between stray quotes."""
    lines = [line.split(sep) for line in cell.split("\n")]
    numeric = [line for line in lines if any(_is_number(part.strip()) for part in line)]
    is_prose = f"{sep} " in cell
    if not is_prose and any(len(line) == width and line in numeric for line in lines[1:-1]):
        return True
    # A quote that is a whole cell has the cell's ends beside it.
    bare, ends = cell.strip(" "), (sep, "\n")
    is_wide = cell.count(sep) >= width - 1
    return (
        is_wide
        and bool(numeric)
        and bare.startswith(ends)
        and (bare.endswith(ends) or not is_prose)
    )


def _header_of_one_column(rows: Rows, written: list[int]) -> Header:
    """Take the last word above the first number, or the file's first row if there is no number."""
    numeric = [place for place in written if _is_number(rows[place][0])]
    start = min(numeric, default=1)
    words = [place for place in written if place < start and rows[place][0] not in MISSING]
    if not words:
        return Header([], 0)
    return Header(rows[words[-1]], words[-1] + 1)


def _header_of_columns(rows: Rows, written: list[int]) -> Header:
    """Decide whether the first row of the table's usual width is its header, or data.

    `written` holds the places of the rows that are not empty.
    """
    widths = Counter(filled(rows[place]) for place in written)
    [(width, _)] = widths.most_common(1)
    first = next(place for place in written if filled(rows[place]) >= max(width, 2))
    row = rows[first]
    below = [rows[place] for place in written if place > first]
    cells = [cell for cell in row if cell]
    words = [i for i, cell in enumerate(row) if cell not in MISSING and not _is_number(cell)]

    def doubt(taken: str, other: str) -> str:
        return (
            f"row {first + 1} ({', '.join(cells[:4])}) is taken as {taken}. If it is not, pass "
            f"header={other} (--header {other.lower()})."
        )

    def stands_above_numbers(column: int) -> bool:
        return bool(below) and all(_is_number(cell_at(other, column)) for other in below)

    if any(map(stands_above_numbers, words)):
        return Header(row, first + 1)
    # A column may be named 2024, but hardly 0.25.
    fractions = any(_is_number(cell) and not cell.isdigit() for cell in cells)
    counts_up = cells == [str(place) for place in range(len(cells))]  # as pandas names columns
    if counts_up or (words and not fractions):
        unclear = bool(row[0]) and all(map(_is_number, cells[1:]))
        return Header(row, first + 1, doubt("the header", "None") if unclear else "")

    # That row holds data. The one above may be a header with no cell for the rows' names.
    above = rows[first - 1] if first else []
    if filled(above) == width - 1 and not _is_number(cells[0]):
        return Header(["", *above], first)
    # Otherwise the header is the widest row above, unless all are titles of one cell.
    if any(filled(other) > 1 for other in rows[:first]):
        return Header(max(rows[:first], key=filled), first)
    unclear = bool(words) or not row[0]
    return Header([], first, doubt("data", str(written.index(first))) if unclear else "")
