"""The value of a variable's tree. Each call is checked at the moment that it is made."""

import builtins
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
import pandas as pd

from ...data.tables import column_name, find_column
from . import functions, operators
from .arguments import BASIS, Signature
from .columns import Columns, Use
from .functions import FUNCTIONS, LABELLING, MODULES, NUMBERS
from .limits import Budget, Cost, needs_trust
from .tree import Attribute, Call, Column, Constant, Name, Node, Operation, dotted_name

_LARGEST_WHOLE = np.iinfo(np.int64).max
"""NumPy would hold a larger whole number as a Python object, so it becomes a float."""


class Mode(Enum):
    """How the names below a node are read."""

    FLOATS = auto()
    """Columns of numbers become floats, so that their arithmetic never wraps round."""
    EXACT = auto()
    """Columns keep their type: levels are named after their values, and & needs truth values."""
    SETTING = auto()
    """No name is a column, as in the contrasts of `C(g, Sum)`."""


@dataclass
class Memory:
    """What the nodes took from the fit's table, and apply to every other."""

    trusted: bool
    uses: dict[Node, Use] = field(default_factory=dict)
    """The nodes that are columns."""
    frozen: dict[Node, object] = field(default_factory=dict)
    """Those that gave one value, such as `x.mean()`."""
    states: dict[Node, dict[str, object]] = field(default_factory=dict)
    """The centres, scales and knots of transforms."""

    def sources(self, node: Node) -> frozenset[str]:
        """Find the columns whose values in a row the node's value there is computed from."""
        if node in self.uses:
            return frozenset([self.uses[node].column])
        children = () if node in self.frozen else node.children
        return frozenset().union(*map(self.sources, children))


@contextmanager
def explained(node: Node) -> Iterator[None]:
    """Name the node in whatever error another library raises for it."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        message = f"The term {node.text!r} cannot be applied to the data: {cause}."
        raise ValueError(message) from error


class Evaluator:
    """It computes nodes on one table. Only for the fit's has it a budget, and fills the memory."""

    def __init__(self, columns: Columns, memory: Memory, budget: Budget | None = None) -> None:
        self.columns = columns
        self.memory = memory
        self.budget = budget

    def value(self, node: Node, mode: Mode = Mode.FLOATS, amount: bool = False) -> object:
        """Compute a node. Where it is an `amount`, a column of text is read as numbers."""
        if node in self.memory.frozen:
            return self.memory.frozen[node]
        if self.budget is not None and mode is not Mode.SETTING:
            self._note_column(node, mode, amount, self.budget)
        if node in self.memory.uses:
            return self.columns[self.memory.uses[node]]
        if isinstance(node, Operation):
            value = self._operation(node, mode)
        elif isinstance(node, Call):
            value = self._call(node, mode)
        elif isinstance(node, Constant):
            value = node.value
        else:
            value = self._named(node, mode)
        if self.budget is not None and _is_single(value):
            with explained(node):
                value = self.memory.frozen[node] = _plain(value)
        return value

    def _note_column(self, node: Node, mode: Mode, amount: bool, budget: Budget) -> None:
        """Remember how a node is read, if it is a column."""
        if (name := self._column_name(node)) is None:
            return
        dtype = find_column(self.columns.table, name).dtype
        if isinstance(node, Column):
            as_number = amount or dtype.kind in "iuf"
        elif pd.api.types.is_numeric_dtype(dtype):
            as_number = mode is Mode.FLOATS
        else:
            as_number = amount and dtype.kind == "O"
        use = self.memory.uses[node] = Use(name, as_number)
        budget.spend(Cost.RESULT if use in self.columns else Cost.READING)

    def _column_name(self, node: Node) -> str | None:
        """Name a node's column. It comes before a function of its name, unless that is called."""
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
        while isinstance(root, Attribute) and root not in self.memory.uses:
            root = root.owner
        is_module = isinstance(root, Name) and root.name in MODULES
        return dotted_name(node) if is_module else None

    def _require_trust(self, node: Node) -> None:
        if not self.memory.trusted:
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
            with explained(node):
                start = MODULES.get(root) or getattr(builtins, root)
                return functools.reduce(getattr, path, start)
        assert isinstance(node, Attribute)
        owner = self.value(node.owner, mode)
        is_known = functions.is_known_attribute(owner, node.name)
        return self._apply(
            node, lambda: getattr(owner, node.name), Signature() if is_known else None
        )

    def _operation(self, node: Operation, mode: Mode) -> object:
        symbol = node.operator
        operands = []
        if symbol in operators.LOGIC:
            mode = _exact(mode)
        for operand in node.operands:
            operands.append(self.value(operand, mode, amount=symbol in operators.ARITHMETIC))
        if symbol in ("+", "-") and _is_comparison(node.operands[0]):
            # To NumPy, True + True is True.
            operands[0] = self._apply(node, *operators.OPERATORS["*"], [1, operands[0]])
        if symbol in operators.COLLECTIONS:
            operands = [operands]
        function, signature = operators.OPERATORS[symbol]
        return self._apply(node, function, signature, operands)

    def _call(self, node: Call, mode: Mode) -> object:
        name = node.name or self._library_name(node.function)
        function, signature = self._function(node, name, mode)
        first = later = mode
        if name in LABELLING:
            first, later = _exact(mode), Mode.SETTING
        is_transform = node.name not in (None, "I", *LABELLING)
        amount = is_transform or isinstance(function, np.ufunc)
        arguments = [self.value(one, first, amount) for one in node.arguments[:1]]
        arguments += [self.value(one, later, amount) for one in node.arguments[1:]]
        keywords = {key: self.value(one, later) for key, one in node.keywords.items()}
        return self._apply(node, function, signature, arguments, keywords)

    def _function(
        self, node: Call, name: str | None, mode: Mode
    ) -> tuple[Callable[..., object], Signature | None]:
        """Find what a node calls, with its signature if it is known."""
        if name in FUNCTIONS:
            function, signature, has_state = FUNCTIONS[name]
            if has_state:
                state = self.memory.states.setdefault(node, {})
                function = functools.partial(function, _state=state)
            return function, signature
        if node.name is not None and mode is not Mode.SETTING:
            self._require_trust(node)
            raise functions.no_function(node.name)
        if name is None and isinstance(node.function, Attribute):
            method = node.function.name
            owner = self.value(node.function.owner, _exact(mode) if method == "astype" else mode)
            return _method(owner, method), functions.method_signature(owner, method)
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
            signature.check(node.text, arguments, keywords, self.memory.trusted)
        with explained(node):
            if signature is not None:
                operators.check_shapes([*arguments, *keywords.values()])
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
    return isinstance(node, Operation) and node.operator in operators.COMPARISONS


def _is_single(value: object) -> bool:
    # formulaic wraps a basis in a proxy, which pandas takes for a number.
    return pd.api.types.is_scalar(value) and not isinstance(value, np.ndarray | dict)


def _plain(value: object) -> object:
    """Turn a NumPy number into Python's own, and a huge whole number into a float."""
    if isinstance(value, np.number) and not isinstance(value, np.timedelta64):
        value = value.item()
    return float(value) if isinstance(value, int) and abs(value) > _LARGEST_WHOLE else value


def _width(value: object) -> int:
    """Count the columns in a result. A hundred constants are about as much work as one."""
    if isinstance(value, list | range):
        return 1 + len(value) // 100
    if BASIS.accepts(value) and isinstance(value, dict):
        return len(value)
    return value.shape[-1] if isinstance(value, np.ndarray) and value.ndim > 1 else 1
