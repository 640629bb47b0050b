"""How the value of one variable becomes columns: a factor by its contrasts, numbers as they are."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from ...support.messages import listing
from .arguments import Array
from .evaluation import explained
from .factors import Labels, advice_on_dates
from .tree import Node

Prepared = np.ndarray | list[np.ndarray]
"""A factor's code for each row, or the columns of numbers."""


class Part(NamedTuple):
    """One column that a variable brings to a term."""

    name: str
    source: np.ndarray | int
    """For a factor, the value of each level. For numbers, which of their columns it is."""

    def values(self, prepared: Prepared) -> np.ndarray:
        return prepared[self.source] if isinstance(self.source, int) else self.source[prepared]


@dataclass(frozen=True)
class Numbers:
    """One column of numbers, or several, as a spline has."""

    node: Node
    keys: tuple[Hashable, ...]
    """The names of its columns. A single one has None."""
    spans_intercept: bool

    @classmethod
    def fit(cls, node: Node, value: object) -> Self:
        metadata = getattr(value, "__formulaic_metadata__", None)
        spans_intercept = isinstance(value, dict) and bool(metadata and metadata.spans_intercept)
        return cls(node, tuple(_split(value)), spans_intercept)

    @property
    def width(self) -> int:
        return len(self.keys)

    def parts(self, reduced: bool) -> list[Part]:
        name = _name(self.node)
        names = [name if key is None else f"{name}[{key}]" for key in self.keys]
        parts = [Part(name, place) for place, name in enumerate(names)]
        return parts[1:] if reduced else parts

    def prepare(self, value: object, rows: pd.Index) -> Prepared:
        columns = _split(value)
        if tuple(columns) != self.keys:
            raise ValueError(f"The term {self.node.text!r} gives other columns than in the fit.")
        return [self._floats(column, len(rows)) for column in columns.values()]

    def _floats(self, value: object, rows: int) -> np.ndarray:
        column = _column(self.node, value, rows)
        kind = column.dtype.kind
        if kind in "mM":
            raise ValueError(advice_on_dates(self.node.text))
        with explained(self.node):
            if kind == "c":
                raise TypeError("its values are complex")
            if isinstance(column, pd.Series):
                return column.to_numpy(float, na_value=np.nan)
            return np.asarray(column, float)


@dataclass(frozen=True)
class Factor:
    """Labels, with their levels in order."""

    node: Node
    levels: pd.Index
    contrasts: Contrasts
    spans_intercept: bool

    @classmethod
    def fit(cls, node: Node, labels: Labels) -> Self:
        with explained(node):
            if labels.levels is None:
                levels = pd.Series(labels.data).astype("category").cat.categories
            else:
                levels = pd.CategoricalDtype(list(labels.levels)).categories
            return cls(node, levels, _contrasts(labels.contrasts), bool(labels.spans_intercept))

    @property
    def width(self) -> int:
        return max(1, len(self.levels) - 1)

    def parts(self, reduced: bool) -> list[Part]:
        levels = list(self.levels)
        left_out = 1 if reduced else 0
        if len(levels) <= left_out:
            return []
        with explained(self.node):
            coding = self.contrasts.get_coding_matrix(levels, reduced_rank=reduced)
            form = self.contrasts.get_factor_format(levels, reduced_rank=reduced)
            names = [form.format(name=_name(self.node), field=key) for key in coding.columns]
            return list(map(Part, names, coding.to_numpy(float).T))

    def prepare(self, value: object, rows: pd.Index) -> Prepared:
        data = _column(self.node, value.data if isinstance(value, Labels) else value, len(rows))
        with explained(self.node):
            labels = pd.Index(data)
            codes = self.levels.get_indexer(labels)
        missing = labels.isna()
        if missing.any():
            row = rows[int(missing.argmax())]
            raise ValueError(f"The term {self.node.text!r} has no value in row {row}.")
        if (codes < 0).any():
            raise ValueError(
                f"The term {self.node.text!r} meets levels that it does not know: "
                f"{listing(labels[codes < 0].unique())}. It knows {listing(self.levels)}."
            )
        return codes


Variable = Numbers | Factor


def fit_variable(node: Node, value: object) -> Variable:
    """Make a factor of text and of whatever stands in `C()`, and numbers of all else."""
    if isinstance(value, Labels):
        return Factor.fit(node, value)
    if isinstance(value, pd.Series) and value.dtype.kind == "O":
        return Factor.fit(node, Labels(value))
    if isinstance(value, np.ndarray) and pd.api.types.infer_dtype(np.asarray(value)) == "string":
        return Factor.fit(node, Labels(value))
    return Numbers.fit(node, value)


def _name(node: Node) -> str:
    """Name a variable. A column called Intercept is quoted, to tell it from the constant term."""
    return "`Intercept`" if node.text == "Intercept" else node.text


def _split(value: object) -> Mapping[Hashable, object]:
    """Split a value into its columns by their keys. A single column has the key None."""
    if isinstance(value, dict | pd.DataFrame):
        return dict(value.items())
    if isinstance(value, np.ndarray) and value.ndim == 2:
        metadata = getattr(value, "__formulaic_metadata__", None)
        keys = (metadata and metadata.column_names) or range(value.shape[1])
        return dict(zip(keys, np.asarray(value).T, strict=True))
    return {None: value}


def _column(node: Node, value: object, rows: int) -> Array:
    """Return a value as an array or a series, or refuse it unless it has one entry for each row."""
    if isinstance(value, list) and all(map(np.isscalar, value)):
        value = np.array(value)
    elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        value = pd.Series(value)
    if not isinstance(value, Array | list | tuple):
        raise ValueError(f"The term {node.text!r} is one value, not a column.")
    if not isinstance(value, Array) or value.shape != (rows,):
        raise ValueError(f"The term {node.text!r} must give one value for each row.")
    return value


def _contrasts(given: object) -> Contrasts:
    if given is None:
        return TreatmentContrasts()
    if isinstance(given, type) and issubclass(given, Contrasts):
        return given()
    return given if isinstance(given, Contrasts) else CustomContrasts(given)
