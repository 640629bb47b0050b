"""Where a table's separator and header are, from its first lines."""

import csv
from collections import Counter
from collections.abc import Collection, Container, Iterable
from typing import NamedTuple

from .cells import MISSING, NUMBER, unmarked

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
