"""From a table's text to its values. A column becomes numbers only where that has one reading."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

ROW = "row"
"""The name of the index of a table from a file, which holds each row's number there."""
MISSING = frozenset(["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A"])
NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|[Ii]nf)")
_WHOLE = re.compile(r"[-+]?\d{1,18}")  # as many digits as int64 always holds
_PADDED = re.compile(r"0\d\d+")
_QUOTED = "\ue000"  # a private character, which carries a cell's quotes through the parser
_TRUTH = {"true": True, "false": False}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[-. ]+{_MONTH}[- ]\d+|{_MONTH} \d\d?,? \d{{4}}"
_DATE = rf"(?:{_DAY})(?:[ t]\d\d?:\d\d.*)?"
_QUANTITY = "[-+−(]?[$€£]? ?[-+−]?[.,]?\\d[\\d.,'’ \u00a0\u202f]*(?:e[-+]?\\d+)?[%$€£)]?-?"


def mark_quoted(text: str) -> str:
    """R writes a missing value as NA, and a level of that name as "NA". pandas sees no quotes."""
    words = "|".join(map(re.escape, filter(None, MISSING)))
    return re.sub(f'"(?<!"")({words})"(?!")', f'"{_QUOTED}\\1"', text)


def unmarked(cell: str) -> str:
    return cell.replace(_QUOTED, "")


def is_stored_number(cell: object) -> bool:
    """Whether a cell is a number already, as a workbook's are, and so has no marks to read."""
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def tidied(cell: object) -> Any:
    """A cell as NaN if it is missing, as its stored number, or as text without outer spaces."""
    if not isinstance(cell, str) and is_stored_number(cell):
        return cell
    text = str(cell).strip()
    return np.nan if text in MISSING else text


class Column(NamedTuple):
    """A column with each distinct cell once, in a plain list.

    pandas' methods for text cost more to start than a short column takes to read.
    """

    cells: list[Any]
    places: np.ndarray
    """Each row's place among the cells, and −1 where it is missing."""
    numerals: list[str]
    """The text that must be numbers if the column is. A quoted "NA" may be a gap among them."""

    @classmethod
    def of(cls, rows: np.ndarray) -> Self:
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
        """From a value for each distinct cell to one for each row."""
        return (values if self.is_complete else np.append(values, np.nan))[self.places]


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+"


def _shows(numerals: list[str], mark: str) -> bool:
    """Whether some numeral has this mark where it cannot stand between thousands."""
    if mark not in "".join(numerals):  # much faster than the search below
        return False
    grouped = re.compile(_grouped(mark))
    return any(mark in numeral and not grouped.fullmatch(numeral) for numeral in numerals)


class Notation(NamedTuple):
    """How a file writes its numbers."""

    decimals: str
    """The marks that are decimal marks beyond doubt, even before three digits."""
    thousands: str | None

    @classmethod
    def of(cls, columns: Iterable[Column], decimal: str | None, thousands: str | None) -> Self:
        """As the user says, or else as numbers such as 0,25 show, which have one reading."""
        if decimal or thousands:
            return cls(decimal or ("," if thousands == "." else "."), thousands)
        shown: set[str] = set()
        for numerals in (column.numerals for column in columns):
            marks = {mark for mark in {".", ","} - shown if _shows(numerals, mark)}
            if marks and all(map(NUMBER.fullmatch, numerals)):
                shown |= marks
        return cls("," if shown == {","} else ".", None)

    def numbers(self, column: Column) -> np.ndarray | None:
        """The number in each distinct cell, or None unless all have exactly one reading."""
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
        if len(marks) > 1 or any(m != self.decimals and not _shows(numerals, m) for m in marks):
            return None  # 1,200 may be either of two numbers; a check on use names the cell
        return np.array([float(numeral.replace(",", ".")) for numeral in numerals])


def _number_in(cell: Any, read: Iterator[float]) -> float:
    """`read` gives the numerals' values in turn."""
    if not isinstance(cell, str):
        return cell
    return np.nan if cell.startswith(_QUOTED) else next(read)


def whole_as_integers(numbers: np.ndarray) -> np.ndarray:
    exact = numbers.dtype.kind == "f" and (abs(numbers) < 2**53).all()
    return numbers.astype(np.int64) if exact and (numbers % 1 == 0).all() else numbers


def values(column: Column, notation: Notation, label: bool) -> np.ndarray:
    """Numbers, truth values or text. A `label` stays text unless its numbers spell the same."""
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
    """Whether a column that can be read as numbers would lose something by it."""
    if not label:  # no quantity is written as 007, though a month may be 07
        return any(map(_PADDED.fullmatch, column.numerals))
    if not column.is_complete:  # beside a gap, the label 7 would become 7.0
        return True
    typed = [spelling.removesuffix(".0") for spelling in column.spellings()]
    spelt = [str(number).removesuffix(".0") for number in numbers.tolist()]
    return typed != spelt or len(set(typed)) < len(typed)


def merged_spellings(column: Column, numbers: np.ndarray) -> list[str]:
    """Two cells that differ as text and agree as the rows' numbers, such as 1.1 and 1.10."""
    if len(pd.unique(numbers[column.places >= 0])) == len(column.cells):
        return []
    distinct = np.full(len(column.cells) + 1, np.nan, object)
    distinct[column.places] = numbers
    first: dict[float, str] = {}
    for number, spelling in zip(distinct[:-1], column.spellings(), strict=True):
        if first.setdefault(number, spelling) != spelling:
            return [first[number], spelling]
    return []


def doubtful_points(column: pd.Series) -> pd.Series:
    """Text such as 1.200, in a column where no other cell shows what the point means."""
    text = column.map(lambda cell: cell if isinstance(cell, str) else "").astype(str)
    return text.str.contains(".", regex=False) & (not _shows(text.tolist(), "."))


def look_like_dates(column: pd.Series) -> pd.Series:
    return column.astype(str).str.lower().str.fullmatch(_DATE)


def look_like_numbers(column: pd.Series) -> pd.Series:
    """Cells such as 25%, 1,200 or $5, which are seldom meant as labels."""
    text = column.astype(str).str.lower()
    return text.str.fullmatch(_QUANTITY) & ~text.str.fullmatch(_DATE)
