"""From a formula's text to its tree.

Between the terms the notation is R's, which the functions here parse. Inside a call or braces it is
Python's, with `backticks` around names and R's `x^2`; `ast` parses that. Nothing is ever compiled.
"""

import ast
import itertools
import keyword
import re
import sys
import unicodedata
from dataclasses import replace
from typing import NamedTuple

from ...support.state import ignoring
from .tree import (
    MAX_BRACKETS,
    MAX_LENGTH,
    Attribute,
    Bar,
    Call,
    Column,
    Constant,
    Dot,
    Name,
    Node,
    Number,
    Operation,
    Product,
    Sum,
    Summand,
    too_deep,
)

QUOTED = r"`[^`]*`"
_LETTER = r"(?>\w|[^\x00-\x7f\s])"
"""A character of a name. `\\w` alone would miss accents, and the vowels of many scripts."""

_SHOWN = 30
"""The characters that a message shows on each side of an error."""
_ADVICE = "A name with spaces or signs goes in `backticks`, and arithmetic in I(...)."

_WORD = rf"(?:{_LETTER}|\.)+"
_CALL = rf"(?![\d.])(?:{QUOTED}|{_LETTER}++)(?:\.{_LETTER}++)*+(?:\s*\(|\[)"
"""The start of a term that is computed, such as `log(x)` or `x.round()`."""
_PRODUCTS = (r"\*(?!\*)|/|%in%", ":")
"""The operators, from the loosest. Powers bind more tightly still."""
_GROUP = r"(?:[^:/|()`]|\([^()]*\))+"
"""No arithmetic can follow a bar, so a name may have spaces and signs without backticks."""
_MAX_GROUP_COLUMNS = 20
"""Far more than any design nests. Each column makes a grouping with all those before it."""

_NAME = rf"{QUOTED}|(?!\d){_LETTER}++"
_NUMBER = r"0[xXoObB]\w+|(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?"
_STRING = r"""[rR]?(?:'(?:\\[^\r\n]|[^'\\\r\n])*+'|"(?:\\[^\r\n]|[^"\\\r\n])*+")"""
_SYMBOL = r"[=!<>]=|<<|>>|//|\*\*|[-+*/%@&|^~<>=.,:()\[\]{}]"
_POWER = r"\^(?=\s*+(?:-\s*+)?[\d.]|\s*+\([-+*/.\d\s]++\))"
"""A `^` before a number is a power, as in R. Any other is Python's exclusive or."""
_TOKEN = re.compile(
    rf"((?P<lambda>lambda\b[\w\s,]{{0,100}}+:)|{_STRING}|{_NUMBER}|(?P<name>{_NAME})"
    rf"|(?P<power>{_POWER})|{_SYMBOL})\s*"
)
_CONSTANTS = {"True": True, "False": False, "None": None}
_KEYWORDS = {"and", "or", "not", "if", "in", "is", "for"}
_ODD_ESCAPE = SyntaxWarning if sys.version_info >= (3, 12) else DeprecationWarning
"""How Python warns of a string such as "\\d"."""


class _Scanner:
    """A cursor that passes over a formula's text once, from left to right."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ValueError(f"A formula must be text, such as 'y ~ x', not {text!r}.")
        if len(text) > MAX_LENGTH:
            raise ValueError(
                f"The formula has over {MAX_LENGTH:,} characters. For all columns, write a dot."
            )
        self.text = text
        self.position = 0
        self._brackets = 0
        self.take("")

    def sees(self, pattern: str) -> str:
        """Return the text ahead that matches the pattern, or an empty string."""
        match = re.compile(pattern).match(self.text, self.position)
        return match[0] if match else ""

    def take(self, pattern: str) -> str:
        """Return what `sees` does, and move past it and any spaces."""
        found = self.sees(pattern)
        self.position += len(found)
        self.position += len(self.sees(r"\s*"))
        return found

    def expect(self, pattern: str, what: str) -> str:
        if not (found := self.take(pattern)):
            raise self.error(f"{what} is missing")
        return found

    @property
    def ended(self) -> bool:
        return self.position == len(self.text)

    def since(self, start: int) -> str:
        return self.text[start : self.position].rstrip()

    def nest(self, levels: int) -> None:
        """Count a bracket that opens (1) or closes (−1)."""
        self._brackets += levels
        if self._brackets > MAX_BRACKETS:
            raise self.error(f"it is nested over {MAX_BRACKETS} deep", "Write it more simply.")

    def error(self, cause: str, advice: str = _ADVICE) -> ValueError:
        """Make the error for the text at the cursor."""
        before = self.text[: self.position].rstrip()[-_SHOWN:]
        after = self.text[self.position :][:_SHOWN]
        place = f"between {before!r} and {after!r}" if after else f"at its end, after {before!r}"
        return ValueError(f"The formula cannot be read: {cause}, {place}. {advice}")


class Formula(NamedTuple):
    response: Node | None
    """None if the left side only names the response."""
    response_name: str
    """The left side as written, without any backticks around it."""
    predictor: Sum


def parse_formula(text: str, only_named: bool = False) -> Formula:
    """Read `y ~ x`. With `only_named`, the left side is any text, and may be empty."""
    scanner = _Scanner(text)
    left = None
    malformed = ValueError(f"The formula must look like 'y ~ x + z', not {text!r}.")
    if only_named:
        scanner.take(rf"(?:{QUOTED}|[^~`])*")
    elif scanner.ended or scanner.sees("~"):
        raise malformed
    else:
        left = _sum(scanner)
    name = scanner.since(0).strip().strip("`")
    if not scanner.take("~"):
        raise malformed if scanner.ended else _leftover(scanner)
    response = None if left is None else _response(left)
    return Formula(response, name, _last_side(scanner, malformed))


def parse_predictor(text: str, option: str) -> Sum:
    """Read the `~ z` of an option such as `dispersion`. The tilde may be left out."""
    scanner = _Scanner(text)
    scanner.take("~")
    return _last_side(scanner, ValueError(f"{option} must look like '~ z', not {text!r}."))


def _response(side: Sum) -> Node:
    *before, (added, last) = side.summands
    if not added or any(one.added or one.node.text != "1" for one in before):  # `0 + y` is y
        raise ValueError(
            "The formula must have one response, left of the ~. "
            f"For arithmetic, write I({side.text})."
        )
    return last


def _last_side(scanner: _Scanner, malformed: ValueError) -> Sum:
    side = _sum(scanner)
    if not scanner.ended:
        raise malformed if scanner.sees("~") else _leftover(scanner)
    return side


def _leftover(scanner: _Scanner) -> ValueError:
    """Make the error for text that follows a complete sum."""
    if scanner.sees(r"\|"):
        return scanner.error("it has a stray |", "Write a group's effects as (1 | site).")
    return scanner.error("a bracket is not opened" if scanner.sees(r"\)") else "a + is missing")


def _sum(scanner: _Scanner) -> Sum:
    start = scanner.position
    summands: list[Summand] = []
    while (signs := scanner.take(r"[-+][-+\s]*")) or not summands:
        added = signs.count("-") % 2 == 0
        node = _product(scanner)
        if isinstance(node, Number) and node.text == "0":
            added = not added  # + 0 means − 1
            node = Number("1")
        summands.append(Summand(added, node))
    return Sum(scanner.since(start), tuple(summands))


def _product(scanner: _Scanner, level: int = 0) -> Node:
    if level == len(_PRODUCTS):
        return _power(scanner)
    start = scanner.position
    node = _product(scanner, level + 1)
    while symbol := scanner.take(_PRODUCTS[level]):
        right = _product(scanner, level + 1)
        node = Product(scanner.since(start), symbol, node, right)
    return node


def _power(scanner: _Scanner) -> Node:
    start = scanner.position
    node = _atom(scanner)
    if symbol := scanner.take(r"\*\*|\^"):
        exponent = _atom(scanner)
        node = Product(scanner.since(start), symbol, node, exponent)
    return node


def _atom(scanner: _Scanner) -> Node:
    if scanner.sees(_CALL) or scanner.sees(r"\{"):
        return _python(scanner)
    if quoted := scanner.take(QUOTED):
        return Column(quoted[1:-1])
    if word := scanner.take(_WORD):
        if word == ".":
            return Dot(word)
        return Number(word) if re.fullmatch(r"[0-9]*\.?[0-9]*", word) else Column(word)
    return _in_brackets(scanner)


def _in_brackets(scanner: _Scanner) -> Node:
    start = scanner.position
    opening = scanner.expect(r"[(\[]", "a term")
    closing = ")" if opening == "(" else "]"
    scanner.nest(1)
    inner = Sum("", ()) if scanner.sees(r"\|") else _sum(scanner)
    bar = scanner.take(r"\|\|?")
    groupings = _groupings(scanner) if bar else ()
    scanner.expect("\\" + closing, f"a + or {closing}")
    scanner.nest(-1)
    if bar:
        return Bar(scanner.since(start), inner, groupings, correlated=bar == "|")
    (added, first), *others = inner.summands
    return first if added and not others else inner


def _groupings(scanner: _Scanner) -> tuple[tuple[str, ...], ...]:
    """Read what follows a bar: `a/b` is a and a:b, and `a:b` has a level for each pair."""
    nested = [[_group_column(scanner)]]
    while symbol := scanner.take("[:/]"):
        if symbol == "/":
            nested.append([])
        nested[-1].append(_group_column(scanner))
        if sum(map(len, nested)) > _MAX_GROUP_COLUMNS:
            raise scanner.error(f"a group has over {_MAX_GROUP_COLUMNS} columns", "Use fewer.")
    return tuple(map(tuple, itertools.accumulate(nested)))


def _group_column(scanner: _Scanner) -> str:
    in_call = scanner.take(r"(?:C|factor)\(")
    name = scanner.take(QUOTED)[1:-1] or scanner.expect(_GROUP, "a group's column").strip()
    if in_call:
        scanner.expect(r"\)", "a )")
    return name


class _Token(NamedTuple):
    text: str
    start: int
    python: str
    """What `ast` gets in its place: `_` for any name, `**` for R's `^`, and `:=` for `=`."""


def _python(scanner: _Scanner) -> Node:
    """Parse a call or `{…}`, and name it as `ast.unparse` prints it.

    Each token gets a line of its own, so a node's line numbers lead back to its tokens. No name
    passes through Python's parser, so a name may hold any character and still means only itself.
    """
    tokens = _tokens(scanner)
    source = "\n".join(token.python for token in tokens[1:])
    try:
        with ignoring(_ODD_ESCAPE):
            tree = ast.parse(source, mode="eval").body
        _separate_keywords(tree)
        node = _Converter(scanner, tokens).convert(tree)
        return replace(node, text=ast.unparse(_Speller(tokens).visit(tree)))
    except (RecursionError, MemoryError):  # the parser reports a full stack as a MemoryError
        raise too_deep(scanner.since(tokens[1].start)) from None
    except SyntaxError as error:
        scanner.position = tokens[min(error.lineno or 1, len(tokens) - 1)].start
        if words := [token.text for token in tokens if token.text in _KEYWORDS]:
            advice = "On columns, write &, | and ~, np.where(test, yes, no), or x.isin([...])."
            raise scanner.error(f"Python's {words[0]!r} is not supported", advice) from None
        raise scanner.error("this is not valid Python") from None


def _separate_keywords(tree: ast.expr) -> None:
    """Keywords are parsed as `name := value`, so that as in R they may precede other arguments."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call):
            for named in [one for one in call.args if isinstance(one, ast.NamedExpr)]:
                call.args.remove(named)
                call.keywords.append(ast.copy_location(ast.keyword("_", named.value), named))


def _tokens(scanner: _Scanner) -> list[_Token]:
    """Read to the end of a call or of `{…}`, and put that in brackets. Token n is on line n."""
    bracket = _Token("", scanner.position, "(")
    tokens = [bracket, bracket]
    in_braces = bool(scanner.take(r"\{"))
    depth = 0
    while True:
        start = scanner.position
        if not depth and in_braces and scanner.take(r"\}"):
            break
        may_end = not (depth or in_braces) and tokens[-1].text not in ("", ".")
        if may_end and not scanner.sees(r"[.(\[]"):
            break
        found = _TOKEN.match(scanner.text, start)
        if found is None:
            raise scanner.error("a value, an operator or a bracket is missing")
        if found["lambda"]:
            raise scanner.error("lambda is not supported", "Write arithmetic, as in I(x**2).")
        text = found[1]
        python = "_" if found["name"] else "**" if found["power"] else ":=" if text == "=" else text
        step = (text in ("(", "[", "{")) - (text in (")", "]", "}"))
        scanner.nest(step)
        depth += step
        if depth < 0:
            raise scanner.error("a bracket is not opened")
        scanner.position = found.end()
        tokens.append(_Token(text, start, python))
    return [*tokens, _Token("", start, ")")]


class _Converter(NamedTuple):
    """It turns Python's tree into ours, and refuses any syntax that it does not list."""

    scanner: _Scanner
    tokens: list[_Token]

    def convert(self, node: ast.expr) -> Node:
        first, last = self.tokens[node.lineno], self.tokens[node.end_lineno or 0]
        text = self.scanner.text[first.start : last.start + len(last.text)]
        match node:
            case ast.Name() if text in _CONSTANTS:
                return Constant(text, _CONSTANTS[text])
            case ast.Name():
                return Name(text, text.strip("`"))
            case ast.Constant(int() | float() | str() as value):
                return Constant(text, value)
            case ast.Attribute(owner):
                return Attribute(text, self.convert(owner), last.text)
            case ast.Call(function, arguments, named) if all(one.arg for one in named):
                keywords = {self.tokens[one.lineno].text: self.convert(one.value) for one in named}
                if len(keywords) < len(named):
                    raise self.scanner.error("a keyword is given twice", "Remove one.")
                return Call(text, self.convert(function), self._all(*arguments), keywords)
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return Operation(text, type(operator), self._all(left, right))
            case ast.Compare():
                raise self.scanner.error("comparisons are chained", "Write (a < x) & (x < b).")
            case ast.UnaryOp(sign, operand):
                return Operation(text, type(sign), self._all(operand))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return Operation(text, type(node), self._all(*items))
            case ast.Dict(keys, values) if all(keys):
                lists = (Operation(text, ast.List, self._all(*one)) for one in (keys, values))
                return Operation(text, ast.Dict, tuple(lists))
            case ast.Subscript(owner, index):
                return Operation(text, ast.Subscript, self._all(owner, index))
            case ast.Slice(lower, upper, step):
                return Operation(text, ast.Slice, self._all(lower, upper, step))
        raise self.scanner.error(f"{text[:_SHOWN]!r} is not supported")

    def _all(self, *nodes: ast.expr | None) -> tuple[Node, ...]:
        return tuple([self.convert(node) if node else Constant("", None) for node in nodes])


class _Speller(ast.NodeTransformer):
    """It puts the names and R's `^` back into Python's tree, for `ast.unparse` to print.

    Saved fits and users' priors refer to terms by that text, so it must never change.
    """

    def __init__(self, tokens: list[_Token]) -> None:
        self.tokens = tokens
        self.with_caret: set[ast.AST] = set()  # the nodes that print a ^ outside all brackets

    def visit_Name(self, node: ast.Name) -> ast.expr:
        written = self.tokens[node.lineno].text
        name = written.strip("`")
        if written in _CONSTANTS or (name.isidentifier() and not keyword.iskeyword(name)):
            return ast.Name(unicodedata.normalize("NFKC", name))
        return ast.Name(f"`{name}`")

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        name = unicodedata.normalize("NFKC", self.tokens[node.end_lineno or 0].text)
        return ast.Attribute(self.visit(node.value), name)

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        return ast.keyword(self.tokens[node.lineno].text, self.visit(node.value))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        node.operand = self.visit(node.operand)
        return self._keeping_brackets(node, node) if node.operand in self.with_caret else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        between = self.tokens[(node.left.end_lineno or 0) + 1 : node.right.lineno]
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        if isinstance(node.op, ast.Pow) and any(token.text == "^" for token in between):
            # The base needs brackets wherever a function would, and the exponent as after a sign.
            base = ast.unparse(ast.Call(node.left, [], [])).removesuffix("()")
            exponent = ast.unparse(ast.UnaryOp(ast.UAdd(), node.right)).removeprefix("+")
            return self._keeping_brackets(ast.Name(f"{base} ^ {exponent}"), node)
        if isinstance(node.op, ast.Pow) and isinstance(node.right, ast.UnaryOp):
            return node  # `ast.unparse` puts such an exponent in brackets
        if isinstance(node.op, ast.BitOr) or self.with_caret.isdisjoint([node.left, node.right]):
            return node
        return self._keeping_brackets(node, node)

    def _keeping_brackets(self, node: ast.expr, original: ast.expr) -> ast.expr:
        """Keep the brackets written around a `^` wherever an exclusive or would need them."""
        before, after = (
            self.tokens[original.lineno - 1],
            self.tokens[(original.end_lineno or 0) + 1],
        )
        if (before.text, after.text) != ("(", ")"):
            self.with_caret.add(node)
            return node
        left, _, right = ast.unparse(node).partition(" ^ ")
        return ast.BinOp(ast.Name(left), ast.BitXor(), ast.Name(right))
