"""From a table's text to its values. A column becomes numbers only where that has one reading."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A"]
NUMBER = r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|[Ii]nf)"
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


def stripped(column: pd.Series) -> pd.Series:
    text = column.astype(object).fillna("").astype(str).str.strip()
    return text.mask(text.isin(MISSING))


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:{re.escape(mark)}\d{{3}})+"


def _numerals(text: pd.Series) -> pd.Series:
    cells = text.dropna()
    return cells[~cells.str.startswith(_QUOTED)].str.replace("−", "-")


class Notation(NamedTuple):
    """How a file writes its numbers."""

    decimals: str
    """The marks that are decimal marks beyond doubt, even before three digits."""
    thousands: str | None

    @classmethod
    def of(cls, columns: list[pd.Series], decimal: str | None, thousands: str | None) -> Self:
        """As the user says, or else as numbers such as 0,25 show, which have one reading."""
        if decimal or thousands:
            return cls(decimal or ("," if thousands == "." else "."), thousands)
        shown = set()
        for cells in map(_numerals, columns):
            if cells.str.fullmatch(NUMBER).all():
                shown |= {mark for mark in ".," if _shows(cells, mark)}
        return cls("," if shown == {","} else ".", None)

    def numbers(self, text: pd.Series) -> pd.Series | None:
        cells = _numerals(text)
        if self.thousands:
            grouped = cells.str.fullmatch(_grouped(self.thousands) + r"(?:[.,]\d*)?")
            cells = cells.mask(grouped, cells.str.replace(self.thousands, ""))
        if not cells.str.fullmatch(NUMBER).all():
            return None
        marks = [mark for mark in ".," if cells.str.contains(mark, regex=False).any()]
        if len(marks) > 1 or any(m != self.decimals and not _shows(cells, m) for m in marks):
            return None  # 1,200 may be either of two numbers; a check on use names the cell
        whole = not marks and cells.str.fullmatch(r"[-+]?\d{1,18}").all()
        values = cells.str.replace(",", ".").astype(np.int64 if whole else float)
        return values.reindex(text.index)


def _shows(cells: pd.Series, mark: str) -> bool:
    marked = cells[cells.str.contains(mark, regex=False)]
    return not marked.str.fullmatch(_grouped(mark)).all()


def whole_as_integers(column: pd.Series) -> pd.Series:
    whole = column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.astype(np.int64) if whole else column


def values(text: pd.Series, notation: Notation, label: bool) -> pd.Series:
    """Numbers, truth values or text. A `label` stays text unless its numbers spell the same."""
    numbers = notation.numbers(text)
    if numbers is None:
        truth = text.str.lower().map(_TRUTH)
        plain = truth.notna().all() and (not label or truth.nunique() == text.nunique())
        return truth.astype(bool) if plain else text.str.replace(_QUOTED, "")
    numbers = whole_as_integers(numbers)
    if label:
        spelt = text.str.removesuffix(".0") == numbers.astype(str).str.removesuffix(".0")
        keep = not spelt.all() or bool(merged_spellings(text, numbers))
    else:  # no quantity is written as 007, though a month may be 07
        keep = bool(text.dropna().str.fullmatch(r"0\d\d+").any())
    return text.str.replace(_QUOTED, "") if keep else numbers


def merged_spellings(text: pd.Series, numbers: pd.Series) -> list[str]:
    """Two cells that differ as text and agree as numbers, such as 1.1 and 1.10, if any do."""
    distinct = numbers[~text.duplicated()].dropna()
    twice = distinct[distinct.duplicated()]
    return list(text[distinct.index[distinct == twice.iloc[0]]][:2]) if len(twice) else []


def doubtful_points(column: pd.Series) -> pd.Series:
    """Text such as 1.200, in a column where no other cell shows what the point means."""
    text = column.map(lambda cell: cell if isinstance(cell, str) else "").astype(str)
    return text.str.contains(".", regex=False) & (not _shows(text, "."))


def look_like_dates(column: pd.Series) -> pd.Series:
    return column.astype(str).str.lower().str.fullmatch(_DATE)


def look_like_numbers(column: pd.Series) -> pd.Series:
    """Cells such as 25%, 1,200 or $5, which are seldom meant as labels."""
    text = column.astype(str).str.lower()
    return text.str.fullmatch(_QUANTITY) & ~text.str.fullmatch(_DATE)
