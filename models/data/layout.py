"""Where a table's separator and header are, from its first lines."""

import csv
from collections import Counter
from collections.abc import Collection, Container, Iterable
from typing import Any, NamedTuple

from .cells import MISSING, NUMBER, unmarked

Rows = list[list[str]]


class Header(NamedTuple):
    names: list[str]
    """Empty for a bare matrix."""
    start: int
    """The number of rows above the data."""
    doubt: str = ""
    """What to tell the user where the first row could be read either way."""


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def filled(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell), default=0)


def rows_to_inspect(header: Any, skipped: Collection[int]) -> int:
    """How many of a file's first rows reach well past its header."""
    return 100 + len(skipped) + (header if isinstance(header, int) and header > 0 else 0)


def as_rows(records: Iterable[Iterable[object]], skipped: Container[int]) -> Rows:
    """Each cell as bare text. A skipped row is empty, so that the others keep their numbers."""
    return [
        [] if place in skipped else [unmarked(str(cell)).strip() for cell in record]
        for place, record in enumerate(records)
    ]


def split(lines: list[str], sep: str | None, skipped: Container[int]) -> tuple[str, Rows]:
    """The separator, as given or that which gives most lines one width, and the split lines."""
    if not any(line.strip() for line in lines):
        raise ValueError("it is empty.")
    splits = {}
    for separator in [sep] if sep else "\t;|, ":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        splits[separator] = as_rows(reader, skipped)
    return max(splits.items(), key=lambda split: _agreement(*split))


def _agreement(separator: str, rows: Rows) -> int:
    written = [row for row in rows if any(row)]
    wide = [row for row in written if len(row) > 1]
    if 2 * len(wide) <= len(written):
        return 0
    if separator == " " and not all(_is_number(cell) for cell in wide[-1] if cell):
        return 0
    # One column with decimal commas splits into whole numbers, and has no wide header.
    if separator == "," and all(len(row) == 2 and "".join(row).isdigit() for row in wide):
        return 0
    return max(Counter(map(len, wide)).values())


def find_header(rows: Rows, header: Any) -> Header:
    """`header` is "infer", None, or as in pandas a count of the rows above it, less empty ones."""
    written = [place for place, row in enumerate(rows) if any(row)]
    if not written:
        raise ValueError("it is empty.")
    if header is None:
        return Header([], 0)
    if header != "infer":
        if header not in range(len(written)):
            raise ValueError(f"header must be None or 0 to {len(written) - 1}, not {header!r}.")
        return Header(rows[written[header]], written[header] + 1)
    if max(map(filled, rows)) == 1:
        values = [place for place in written if _is_number(rows[place][0])]
        named = [i for i in written if i < min(values, default=1) and rows[i][0] not in MISSING]
        return Header(rows[named[-1]], named[-1] + 1) if named else Header([], 0)
    return _header_of_columns(rows, written)


def _header_of_columns(rows: Rows, written: list[int]) -> Header:
    width = Counter(filled(rows[place]) for place in written).most_common(1)[0][0]
    first = next(place for place in written if filled(rows[place]) >= max(width, 2))
    row, below = rows[first], [rows[place] for place in written if place > first]
    cells = [cell for cell in row if cell]
    words = [i for i, cell in enumerate(row) if cell not in MISSING and not _is_number(cell)]

    def doubt(taken: str, other: str) -> str:
        return (
            f"row {first + 1} ({', '.join(cells[:4])}) is taken as {taken}. If it is not, pass "
            f"header={other} (--header {other.lower()})."
        )

    if any(below and all(_is_number("".join(r[i : i + 1])) for r in below) for i in words):
        return Header(row, first + 1)  # a word above a column of numbers
    fractions = any(_is_number(cell) and not cell.isdigit() for cell in cells)
    counts_up = cells == [str(place) for place in range(len(cells))]  # as pandas names columns
    if counts_up or (words and not fractions):
        unclear = bool(row[0]) and all(map(_is_number, cells[1:]))
        return Header(row, first + 1, doubt("the header", "None") if unclear else "")
    # That row holds data. The one above may be a header with no cell for the rows' names.
    above = rows[first - 1] if first else []
    if filled(above) == width - 1 and not _is_number(cells[0]):
        return Header(["", *above], first)
    if any(filled(row) > 1 for row in rows[:first]):
        return Header(max(rows[:first], key=filled), first)
    unclear = bool(words) or not row[0]
    return Header([], first, doubt("data", str(written.index(first))) if unclear else "")
