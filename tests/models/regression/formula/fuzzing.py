"""Build untrusted formulas, and watch what they call."""

import contextlib
import functools
import re
import time
import warnings
from unittest import mock

from cb_models.regression.formula import functions
from cb_models.regression.formula.evaluation import Evaluator
from cb_models.regression.formula.tree import Attribute, Call
from cb_models.regression.specification import Specification

from ....support import ROOT
from . import formulas

TABLE = formulas.table(24)
NAMES = [
    *(name for name in functions.FUNCTIONS if not name.startswith("np.")),
    *functions.FUNCTIONS,
    *(f".{name}" for name in functions.METHODS for _ in range(3)),
    *(f".str.{name}" for name in functions.TEXT_METHODS),
    *(f".dt.{name}" for name in functions.DATE_METHODS),
]
"""What a hostile formula calls, with the transforms and methods more often than NumPy's many."""


@functools.cache
def documented():
    """The words in the manual's tables of known functions."""
    page = (ROOT / "docs" / "formulas.md").read_text(encoding="utf-8")
    section = page.partition("## Known functions")[2].partition("\n## ")[0]
    rows = (line for line in section.splitlines() if line.startswith("|"))
    return set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", " ".join(rows)))))


def _word(node):
    named = node.function if isinstance(node, Call) else node
    return named.name


def build_untrusted(formula):
    """Return the CPU seconds, whether it was built, and the calls that the manual does not list."""
    apply, unknown = Evaluator._apply, []

    def watching(evaluator, node, function, *rest):
        def noting(*arguments, **keywords):
            is_ufunc = type(function).__name__ == "ufunc"
            is_named = isinstance(node, Call | Attribute)
            if is_named and not is_ufunc and _word(node) not in documented():
                unknown.append(node.text)
                raise NotImplementedError
            return function(*arguments, **keywords)

        return apply(evaluator, node, noting, *rest)

    start, is_built = time.process_time(), False
    with (
        mock.patch.object(Evaluator, "_apply", watching),
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(ValueError),
    ):
        built = Specification(formula, "cb", allow_collinear=True).build(TABLE, trusted=False)
        is_built = True
        built.model.designs(TABLE.iloc[[5, 2]])
    return time.process_time() - start, is_built, unknown
