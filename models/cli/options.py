"""Flags that several commands share. One that is left out takes the Python interface's default."""

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from ..support.choices import BACKENDS
from ..support.files import user_path

if TYPE_CHECKING:
    import pandas as pd

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
"""What `add_subparsers` returns. argparse has no public name for it; only mypy reads this one."""


def command(commands: Commands, name: str, run: Callable[..., None]) -> argparse.ArgumentParser:
    """Add a command that calls `run` with its flags, and whose help is that function's docstring.

    A flag that the user leaves out is not passed at all, so that the function's default holds.
    """
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, argument_default=argparse.SUPPRESS
    )
    parser.set_defaults(run=run)
    return parser


def _size(text: str) -> tuple[int, int]:
    """Parse a height and a width, such as 48x64. One number gives a square."""
    sides = text.lower().split("x")
    if len(sides) > 2 or not all(side.isdigit() and int(side) for side in sides):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 64 or 48x64")
    return int(sides[0]), int(sides[-1])


def add_reading(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `load_data` takes."""
    group = parser.add_argument_group("reading DATA")
    group.add_argument("--data-dir", metavar="DIR", help="of the named sets (~/.cache/cb-ppl)")
    group.add_argument("--resize", type=_size, metavar="HxW", help="bring images to one size")
    group.add_argument("--levels", type=int, metavar="K", help="the values lie on K even levels")
    group.add_argument(
        "--percent", action=argparse.BooleanOptionalAction, help="the values run to 100"
    )
    group.add_argument("--name-column", metavar="NAME", help="the column that names a table's rows")
    group.add_argument("--label-column", metavar="NAME", help="the column with the rows' classes")
    add_table(parser)


def _header(text: str) -> int | None:
    if not text.isdigit() and text.lower() != "none":
        raise argparse.ArgumentTypeError(f"{text!r} is not a row's number from 0, or 'none'")
    return int(text) if text.isdigit() else None


def _rows(text: str) -> int | list[int]:
    """Parse a count of rows or, where there is a comma, a list of them."""
    numbers = text.removesuffix(",").split(",")
    if not all(number.strip().isdecimal() for number in numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count such as 3, or rows such as 1,2")
    return list(map(int, numbers)) if "," in text else int(text)


def add_table(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `read_table` takes."""
    group = parser.add_argument_group(
        "reading a table, where it is ambiguous",
        "To skip notes under the header, list their rows from 0, as in '--skiprows 1,2'. A single "
        "row needs a comma too: '--skiprows=1,'. For a GEO series matrix, give --skiprows the "
        "number of lines above ID_REF, and --skipfooter 1.",
    )
    group.add_argument("--sep", metavar="C", help="the character between cells, or 'tab'")
    group.add_argument("--decimal", choices=[".", ","], metavar="C", help="the decimal mark")
    group.add_argument("--thousands", metavar="C", help="the mark between groups of three digits")
    group.add_argument(
        "--header", type=_header, metavar="N", help="its row, from 0 among those kept; or 'none'"
    )
    group.add_argument(
        "--skiprows", type=_rows, metavar="N", help="skip the first N rows, or those listed"
    )
    group.add_argument(
        "--skipfooter", type=int, metavar="N", help="skip the last N rows; 0 keeps a Total row"
    )
    group.add_argument("--encoding", metavar="NAME", help="of a text file (utf-8)")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook (the first)")


def add_inference(parser: argparse.ArgumentParser, methods: Sequence[str], default: str) -> None:
    """Add the flags of inference. `default` only describes the default method, in the help."""
    group = parser.add_argument_group("inference")
    group.add_argument("--method", choices=methods, type=str.lower, help=f"default: {default}")
    group.add_argument(
        "--backend",
        choices=BACKENDS,
        type=str.lower,
        help="default: the first installed",
    )
    helps = {
        "seed": "of all random numbers",
        "chains": "of NUTS",
        "warmup": "iterations of NUTS that are discarded",
        "draws": "kept from each chain",
        "steps": "of SVI",
    }
    for flag, text in helps.items():
        group.add_argument(f"--{flag}", type=int, metavar="N", help=text)


def add_out(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--out", type=user_path, metavar="DIR", required=required, help="for the results"
    )


def show(table: "pd.DataFrame") -> None:
    """Print a table, with five significant digits except for ESS and R-hat."""
    formatters = {
        "ess": "{:.0f}".format,
        "r_hat": "{:.3f}".format,
    }
    print(table.to_string(float_format="{:.5g}".format, formatters=formatters))
