"""The formulas that were misread by the releases that wrote format 1.

Those releases worked on a formula's text, so their slips are repeated here on the text.
"""

import ast
import re
from dataclasses import replace

import pandas as pd
import xarray as xr

from ...support.messages import warn_of_data
from ..formula.parser import QUOTED
from ..model.specification import Specification

_NESTING = 10
"""A pattern can match brackets only to a fixed depth."""


def _in_brackets(depth: int) -> str:
    inner = f"|{_in_brackets(depth - 1)}" if depth else ""
    return rf"\((?:[^()]{inner})*+\)"


_BRACKETS = _in_brackets(_NESTING)
_CALL = rf"(?<![\w.])[\w.]+{_BRACKETS}"
_CODE = re.compile(rf"{_CALL}|\{{[^{{}}]*\}}")
_CROSSED_GP = re.compile(
    rf"\bgp\s*\((?P<first>(?:[^(),]|{_BRACKETS})*+,)?(?P<last>(?:[^(),]|{_BRACKETS})*+)\)"
    rf"(?P<factors>(?:\s*:\s*(?:{_CALL}|[\w.]+))+)"
)


def as_it_was_read(
    written: Specification, table: pd.DataFrame, posterior: xr.Dataset, trusted: bool
) -> Specification:
    """Respell the formulas to say what was fitted, and warn if that changes them."""
    dispersion = written.dispersion and _respelt(written.dispersion)
    read = replace(written, formula=_respelt(written.formula), dispersion=dispersion)
    read = _with_whole_dot(read, table, posterior, trusted)
    if read != written:
        of_dispersion = f" with the dispersion {dispersion!r}" if dispersion else ""
        warn_of_data(
            f"An earlier release misread {written.formula!r}, and fitted "
            f"{read.formula!r}{of_dispersion}. It opens as that. Fit it again."
        )
    return read


def _respelt(formula: str) -> str:
    # Names in backticks may hold anything, so plain ones stand in for them meanwhile.
    quoted = {name: f"_quoted{n}_" for n, name in enumerate(re.findall(QUOTED, formula))}
    code = re.sub(QUOTED, lambda name: quoted[name[0]], formula)
    code = _CROSSED_GP.sub(_on_the_product, code)
    code = _CODE.sub(_without_lost_brackets, code)
    names = {plain: name for name, plain in quoted.items()}
    return re.sub(r"_quoted\d+_", lambda plain: names.get(plain[0], plain[0]), code)


def _on_the_product(term: re.Match) -> str:
    """Respell gp(x):log(z), which was read as a process on x·log z."""
    factors = re.findall(rf"{_CALL}|[\w.]+", term["factors"])
    product = " * ".join([f"({term['last'].strip()})", *factors])
    return f"gp({term['first'] or ''}{product})"


def _without_lost_brackets(code: re.Match) -> str:
    """Drop the brackets of I((x - 5)^2), which seemed needless since Python's ^ binds loosely."""
    try:
        printed = ast.unparse(ast.parse(code[0]))
    except (SyntaxError, RecursionError):
        return code[0]
    is_misread = "^" in printed and printed.count("(") < code[0].count("(")
    return printed if is_misread else code[0]


def _with_whole_dot(
    specification: Specification, table: pd.DataFrame, posterior: xr.Dataset, trusted: bool
) -> Specification:
    """Add the columns of a computed response, which a dot stood for too."""
    if not re.search(r"(?<![\w.])\.(?![\w.])", specification.formula):
        return specification
    without_priors = replace(specification, priors={})  # one may name a lost column
    names = without_priors.build(table, trusted=trusted).model.labels()["term"]
    lost = [f"`{x}`" for x in posterior["term"].values if x not in names and x in table]
    return replace(specification, formula=" + ".join([specification.formula, *lost]))
