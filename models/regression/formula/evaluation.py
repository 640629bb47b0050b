"""Evaluating a variable's tree on a table. Each call is checked just before it is made."""

import ast
import builtins
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.checks import complete, numbers
from ...data.factors import codes
from ...data.tables import column_name, find_column
from .functions import (
    ARITHMETIC,
    BASIS,
    COLLECTIONS,
    COMPARISONS,
    FUNCTIONS,
    LABELLING,
    LOGIC,
    MODULES,
    NUMBERS,
    OPERATORS,
    Signature,
    check_shapes,
    is_known_attribute,
    method_signature,
    unknown_function,
)
from .tree import (
    Attribute,
    Budget,
    Call,
    Column,
    Constant,
    Cost,
    Name,
    Node,
    Operation,
    dotted_name,
    needs_trust,
)

_LARGEST_INTEGER = np.iinfo(np.int64).max
"""NumPy would hold a larger integer as a Python object, so it becomes a float."""


class ColumnUse(NamedTuple):
    """One way to read a column: as floats, or in its own type."""

    column: str
    as_number: bool

    def read(self, table: pd.DataFrame) -> pd.Series:
        """Read the column, and refuse values that are missing or infinite."""
        column = complete(find_column(table, self.column))
        if isinstance(column.dtype, pd.CategoricalDtype) and not self.as_number:
            return column.cat.remove_unused_categories()
        if not (self.as_number or pd.api.types.is_numeric_dtype(column)):
            return column.astype(object) if pd.api.types.is_string_dtype(column) else column
        values = pd.Series(numbers(column), column.index, float, self.column)
        infinite = np.isinf(values)
        if infinite.any():
            row = values.index[infinite.argmax()]
            raise ValueError(f"Column {self.column!r}, row {row}: the value is infinite.")
        if self.as_number:
            return values
        return column.astype(np.int64) if column.dtype.kind in "iu" else column


class Columns(dict[ColumnUse, pd.Series]):
    """Each column is read on first use. Rows are numbered from 0, whatever the table's index."""

    def __init__(self, table: pd.DataFrame, levels: Mapping[str, pd.Index]) -> None:
        self.table = table
        self.levels = levels

    def __missing__(self, use: ColumnUse) -> pd.Series:
        column = use.read(self.table)
        if not use.as_number and use.column in self.levels:
            # Labels take the fit's type and order, so that "7" finds the level 7.
            levels = self.levels[use.column]
            column = pd.Series(levels[codes(column, levels)])
        self[use] = column.reset_index(drop=True)
        return self[use]

    def take(self, rows: np.ndarray) -> "Columns":
        """Keep some rows of the columns that have been read."""
        some = Columns(pd.DataFrame(index=self.table.index[rows]), {})
        for use, column in self.items():
            some[use] = column.iloc[rows].reset_index(drop=True)
        return some


class Mode(Enum):
    """How the names below a node are read."""

    FLOATS = auto()
    """Numeric columns become floats, so that their arithmetic never overflows."""
    EXACT = auto()
    """Columns keep their type: levels are named after their values, and & needs booleans."""
    SETTING = auto()
    """No name is a column, as in the contrasts of `C(g, Sum)`."""


@dataclass
class FitState:
    """What the nodes learned from the fitted table, and reuse for new rows."""

    trusted: bool
    uses: dict[Node, ColumnUse] = field(default_factory=dict)
    """The nodes that are columns."""
    frozen: dict[Node, object] = field(default_factory=dict)
    """The nodes that gave a single value, such as `x.mean()`."""
    transforms: dict[Node, dict[str, object]] = field(default_factory=dict)
    """The centres, scales and knots of transforms."""

    def sources(self, node: Node) -> frozenset[str]:
        """Return the columns from which each row of a node is computed."""
        if node in self.uses:
            return frozenset([self.uses[node].column])
        children = () if node in self.frozen else node.children
        return frozenset().union(*map(self.sources, children))


@contextmanager
def naming_errors(node: Node) -> Iterator[None]:
    """Name the node in whatever error another library raises for it."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        message = f"The term {node.text!r} cannot be applied to the data: {cause}."
        raise ValueError(message) from error


class Evaluator:
    """Evaluates nodes on one table. With a budget, that is the fitted table, and fills `state`."""

    def __init__(self, columns: Columns, state: FitState, budget: Budget | None = None) -> None:
        self.columns = columns
        self.state = state
        self.budget = budget

    def value(self, node: Node, mode: Mode = Mode.FLOATS, numeric: bool = False) -> object:
        """Evaluate a node. With `numeric`, a column of text is read as numbers."""
        if node in self.state.frozen:
            return self.state.frozen[node]
        if self.budget is not None and mode is not Mode.SETTING:
            self._note_column(node, mode, numeric, self.budget)
        if node in self.state.uses:
            return self.columns[self.state.uses[node]]
        if isinstance(node, Operation):
            value = self._operation(node, mode)
        elif isinstance(node, Call):
            value = self._call(node, mode)
        elif isinstance(node, Constant):
            value = node.value
        else:
            value = self._named(node, mode)
        if self.budget is not None and _is_single(value):
            with naming_errors(node):
                value = self.state.frozen[node] = _plain(value)
        return value

    def _note_column(self, node: Node, mode: Mode, numeric: bool, budget: Budget) -> None:
        """Remember how a node is read, if it is a column."""
        if (name := self._column_name(node)) is None:
            return
        dtype = find_column(self.columns.table, name).dtype
        if isinstance(node, Column):
            as_number = numeric or dtype.kind in "iuf"
        elif pd.api.types.is_numeric_dtype(dtype):
            as_number = mode is Mode.FLOATS
        else:
            as_number = numeric and dtype.kind == "O"
        use = self.state.uses[node] = ColumnUse(name, as_number)
        budget.spend(Cost.RESULT if use in self.columns else Cost.READING)

    def _column_name(self, node: Node) -> str | None:
        """Return a node's column, if any. A column hides a function of its name, unless called."""
        match node:
            case Column():
                return node.text
            case Call(name="Q", arguments=(Constant() as name,)):
                return str(name.value)
            case Name() if node.name not in FUNCTIONS:
                return node.name
        dotted = dotted_name(node)
        is_column = dotted is not None and column_name(self.columns.table, dotted) is not None
        return dotted if is_column else None

    def _library_name(self, node: Node) -> str | None:
        """Return the name of a member of a module, such as `np.log`, and None for other nodes."""
        root = node
        while isinstance(root, Attribute) and root not in self.state.uses:
            root = root.owner
        is_module = isinstance(root, Name) and root.name in MODULES
        return dotted_name(node) if is_module else None

    def _require_trust(self, node: Node) -> None:
        if not self.state.trusted:
            raise needs_trust(f"holds {node.text!r}, which is not among the known transforms")

    def _named(self, node: Node, mode: Mode) -> object:
        """Find a name that is no column, or an attribute."""
        name = node.name if isinstance(node, Name) else self._library_name(node)
        if name in FUNCTIONS:
            return FUNCTIONS[name].function
        if name in NUMBERS:
            return NUMBERS[name]
        if name is not None:
            self._require_trust(node)
            root, *path = name.split(".")
            with naming_errors(node):
                start = MODULES.get(root) or getattr(builtins, root)
                return functools.reduce(getattr, path, start)
        assert isinstance(node, Attribute)
        owner = self.value(node.owner, mode)
        is_known = is_known_attribute(owner, node.name)
        return self._apply(
            node, lambda: getattr(owner, node.name), Signature() if is_known else None
        )

    def _operation(self, node: Operation, mode: Mode) -> object:
        kind = node.operator
        if kind in LOGIC or kind is ast.Invert:
            mode = _exact(mode)
        operands = [self.value(one, mode, numeric=kind in ARITHMETIC) for one in node.operands]
        if kind in (ast.Add, ast.Sub) and _is_comparison(node.operands[0]):
            # To NumPy, True + True is True.
            operands[0] = self._apply(node, *OPERATORS[ast.Mult], [1, operands[0]])
        return self._apply(node, *OPERATORS[kind], [operands] if kind in COLLECTIONS else operands)

    def _call(self, node: Call, mode: Mode) -> object:
        name = node.name or self._library_name(node.function)
        function, signature = self._function(node, name, mode)
        first = later = mode
        if name in LABELLING:
            first, later = _exact(mode), Mode.SETTING
        is_transform = node.name not in (None, "I", *LABELLING)
        numeric = is_transform or isinstance(function, np.ufunc)
        arguments = [self.value(one, first, numeric) for one in node.arguments[:1]]
        arguments += [self.value(one, later, numeric) for one in node.arguments[1:]]
        keywords = {key: self.value(one, later) for key, one in node.keywords.items()}
        return self._apply(node, function, signature, arguments, keywords)

    def _function(
        self, node: Call, name: str | None, mode: Mode
    ) -> tuple[Callable[..., object], Signature | None]:
        """Find what a node calls, with its signature if it is known."""
        if name in FUNCTIONS:
            function, signature, has_state = FUNCTIONS[name]
            if has_state:
                learned = self.state.transforms.setdefault(node, {})
                function = functools.partial(function, _state=learned)
            return function, signature
        if node.name is not None and mode is not Mode.SETTING:
            self._require_trust(node)
            raise unknown_function(node.name)
        if name is None and isinstance(node.function, Attribute):
            method = node.function.name
            owner = self.value(node.function.owner, _exact(mode) if method == "astype" else mode)
            return _method(owner, method), method_signature(owner, method)
        self._require_trust(node.function)
        return _method(self.value(node.function, mode), "__call__"), None

    def _apply(
        self,
        node: Node,
        function: Callable[..., object],
        signature: Signature | None,
        arguments: Sequence[object] = (),
        keywords: Mapping[str, object] = {},
    ) -> object:
        """Every function that a formula reaches is called here, once its arguments have passed."""
        if signature is None:
            self._require_trust(node)
        else:
            signature.check(node.text, arguments, keywords, self.state.trusted)
        with naming_errors(node):
            if signature is not None:
                check_shapes([*arguments, *keywords.values()])
            value = function(*arguments, **keywords)
        if self.budget is not None:
            self.budget.spend(Cost.RESULT, _width(value))
        return value


def _method(owner: object, name: str) -> Callable[..., object]:
    """Look the method up only when it is called, which is after the checks."""
    return lambda *arguments, **keywords: getattr(owner, name)(*arguments, **keywords)


def _exact(mode: Mode) -> Mode:
    return Mode.EXACT if mode is Mode.FLOATS else mode


def _is_comparison(node: Node) -> bool:
    return isinstance(node, Operation) and node.operator in COMPARISONS


def _is_single(value: object) -> bool:
    # formulaic wraps a basis in a proxy, which pandas takes for a number.
    return pd.api.types.is_scalar(value) and not isinstance(value, np.ndarray | dict)


def _plain(value: object) -> object:
    """Turn a NumPy number into a Python one, and a huge integer into a float."""
    if isinstance(value, np.number) and not isinstance(value, np.timedelta64):
        value = value.item()
    return float(value) if isinstance(value, int) and abs(value) > _LARGEST_INTEGER else value


def _width(value: object) -> int:
    """Count the columns in a result. A hundred constants are about as much work as one."""
    if isinstance(value, list | range):
        return 1 + len(value) // 100
    if BASIS.accepts(value) and isinstance(value, dict):
        return len(value)
    return value.shape[-1] if isinstance(value, np.ndarray) and value.ndim > 1 else 1
